"""Wins, ties and losses between two arms, from a judge or from recorded votes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from evalkit.stats.intervals import ALPHA, Estimate, bounded_mean
from evalkit.stats.pairs import (
    LOSS,
    MIN_TESTABLE,
    TIE,
    WIN,
    holm,
    length_controlled,
    sign_test,
    smallest_detectable,
    units_to_settle,
)
from evalkit.stats.ratings import Game, bradley_terry

Json = dict[str, Any]
# From this share of pairs with a cut reply on, the result on the others is given too.
MANY_CUT = 0.1


@dataclass(frozen=True)
class Played:
    """One unit, from a's side."""

    outcome: float | None
    flipped: bool = False
    # a's length minus b's, in characters.
    extra_length: float | None = None
    cut: bool = False


def figure(estimate: Estimate) -> Json:
    """Rounded, so that the last bits of a library's arithmetic cannot change a file."""
    return {name: round(value, 10) if isinstance(value, float) else value for name, value in vars(estimate).items()}


def tally(played: Sequence[Played]) -> Json:
    outcomes = [unit.outcome for unit in played if unit.outcome is not None]
    rate = figure(bounded_mean(outcomes))
    wins, losses = outcomes.count(WIN), outcomes.count(LOSS)
    return {
        "wins": wins,
        "ties": outcomes.count(TIE),
        "losses": losses,
        "missing": len(played) - len(outcomes),
        "order_flips": sum(unit.flipped for unit in played),
        "win_rate": rate.pop("mean"),
        **rate,
        "p": sign_test(wins, losses) if outcomes else None,
    }


def compare(played_by_pair: Mapping[tuple[str, str], Sequence[Played]]) -> list[Json]:
    """One test for each pair, corrected over all of them."""
    pairs = [{"a": a, "b": b, **tally(played), **_lengths(played)} for (a, b), played in played_by_pair.items()]
    alpha = ALPHA / max(1, len(pairs))
    for pair, adjusted in zip(pairs, holm([1 if pair["p"] is None else pair["p"] for pair in pairs]), strict=True):
        wins, ties, losses = pair["wins"], pair["ties"], pair["losses"]
        significant = adjusted <= ALPHA
        pair |= {
            "p_adjusted": adjusted if pair["n"] else None,
            "descriptive": pair["n"] < MIN_TESTABLE,
            "winner": (pair["a"] if wins > losses else pair["b"]) if significant else None,
            "smallest_detectable": smallest_detectable(wins + losses, alpha),
            "n_to_settle": None
            if significant or pair["n"] < MIN_TESTABLE
            else units_to_settle(wins, ties, losses, alpha),
        }
    return pairs


def _lengths(played: Sequence[Played]) -> Json:
    measured = [(u.outcome, u.extra_length) for u in played if u.outcome is not None and u.extra_length is not None]
    controlled = length_controlled([outcome for outcome, _ in measured], [extra for _, extra in measured])
    cut = sum(unit.cut for unit in played)
    return {
        "longer_won": longer_won(played),
        "length_controlled": controlled and figure(controlled),
        "cut": cut,
        "uncut": tally([unit for unit in played if not unit.cut]) if cut >= MANY_CUT * len(played) else None,
    }


def longer_won(played: Sequence[Played]) -> Json:
    decided = [
        (u.outcome == WIN) == (u.extra_length > 0) for u in played if u.outcome in (WIN, LOSS) and u.extra_length
    ]
    return figure(bounded_mean(decided))


def ratings(games: Sequence[Game]) -> list[Json]:
    rated = {arm: figure(estimate) for arm, estimate in bradley_terry(games).items()} if games else {}
    rows = [{"arm": arm, "rating": estimate.pop("mean"), **estimate} for arm, estimate in rated.items()]
    return sorted(rows, key=lambda row: -row["rating"])


def paired_difference(a: Mapping[Any, float], b: Mapping[Any, float], span: float) -> Json:
    """a minus b, over the units that both have, for values that lie within `span` of each other."""
    differences = [value - b[unit] for unit, value in a.items() if unit in b]
    return figure(bounded_mean(differences, -span, span)) | signs(differences)


def signs(differences: Sequence[float]) -> Json:
    higher, lower = sum(d > 1e-9 for d in differences), sum(d < -1e-9 for d in differences)
    return {"higher": higher, "lower": lower, "p": sign_test(higher, lower) if differences else None}
