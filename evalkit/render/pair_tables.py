"""The tables of one arm against another, whether a judge decided or people did."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from evalkit.render.markdown import Table
from evalkit.render.numbers import NONE, and_missing, interval, number, p_value, record, win_rate
from evalkit.stats.agreement import Agreement
from evalkit.stats.intervals import Estimate
from evalkit.stats.tallies import PairResult, Rating


class TwoSides(Protocol):
    @property
    def a(self) -> str: ...
    @property
    def b(self) -> str: ...


def versus(pair: TwoSides) -> str:
    return f"{pair.a} vs {pair.b}"


def pair_columns(pairs: Sequence[PairResult]) -> dict[str, Sequence[object]]:
    return {
        "Pair": [versus(pair) for pair in pairs],
        "Wins–ties–losses": [record(pair) + and_missing(pair.missing) for pair in pairs],
        "Win rate": [win_rate(pair) for pair in pairs],
        "p": ["too few" if pair.descriptive else p_value(pair.p_adjusted) for pair in pairs],
    }


def pair_checks(pairs: Sequence[PairResult]) -> Table:
    """What else could explain a result. A column with nothing in it is left out."""
    columns = {
        "Smallest detectable split": [_split(pair.smallest_detectable) for pair in pairs],
        "n for a new study": [number(pair.n_for_new_study, ",") for pair in pairs],
        "Longer answer won": [_share(pair.longer_won) for pair in pairs],
        "Win rate at equal length": [interval(pair.length_controlled, ".0%") for pair in pairs],
        "Without cut replies": [record(pair.uncut) if pair.uncut and pair.uncut.n else NONE for pair in pairs],
    }
    filled = {name: cells for name, cells in columns.items() if set(cells) - {NONE}}
    return Table.of_columns({"Pair": [versus(pair) for pair in pairs], **filled} if filled else {})


def _split(share: float | None) -> str:
    return f"{share:.0%}:{1 - share:.0%}" if share else NONE


def _share(estimate: Estimate) -> str:
    return f"{interval(estimate, '.0%')}, n={estimate.n}" if estimate.n else NONE


def ratings(rated: Sequence[Rating]) -> Table:
    rows = [[r.arm, interval(Estimate(r.rating, r.low, r.high, r.n), ".3f"), r.n] for r in rated]
    return Table(["Arm", "Strength (higher is better)", "n"], rows)


def agreements(named: Mapping[str, Agreement]) -> Table:
    rows = [
        [name, number(a.with_ties, ".1%"), a.n, number(a.without_ties, ".1%"), a.n_without_ties, number(a.kappa)]
        for name, a in named.items()
        if a.n
    ]
    return Table(["Agreement", "With ties", "n", "Without ties", "n", "Kappa"], rows)
