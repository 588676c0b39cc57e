"""Wins, ties and losses between two arms, from a judge or from recorded votes."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from evalkit.stats.intervals import ALPHA, Estimate, bounded_mean
from evalkit.stats.pairs import (
    LOSS,
    MIN_TESTABLE,
    PLANNED_SHARE,
    TIE,
    WIN,
    cautious_sign_test,
    holm,
    length_controlled,
    majority,
    sign_test,
    smallest_detectable,
    units_needed,
)
from evalkit.stats.ratings import Game, bradley_terry

Json = dict[str, Any]
# From this share of pairs with a cut reply on, the result on the others is given too.
MANY_CUT = 0.1
# With a larger share missing, a figure is no ground for a claim.
MAX_MISSING = 0.05


@dataclass(frozen=True)
class Played:
    """One unit, from a's side."""

    outcome: float | None
    flipped: bool = False
    # a's length minus b's, in characters.
    extra_length: float | None = None
    cut: bool = False


def by_unit(played: Iterable[tuple[Hashable, Played]]) -> list[Played]:
    """Repeats of a prompt become one unit, which goes to the side that wins more of them."""
    groups = defaultdict(list)
    for unit, one in played:
        groups[unit].append(one)
    return [repeats[0] if len(repeats) == 1 else _merged(repeats) for repeats in groups.values()]


def _merged(repeats: list[Played]) -> Played:
    outcomes = [one.outcome for one in repeats if one.outcome is not None]
    outcome = majority(outcomes) if len(outcomes) == len(repeats) else None
    lengths = [one.extra_length for one in repeats if one.extra_length is not None]
    flipped = outcome == TIE and any(one.flipped for one in repeats)
    return Played(outcome, flipped, fmean(lengths) if lengths else None, any(one.cut for one in repeats))


def mostly_there(figure: Json) -> bool:
    return bool(figure["missing"] <= MAX_MISSING * (figure["n"] + figure["missing"]))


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
    return compare_sets({"": played_by_pair})[""]


def compare_sets(played: Mapping[str, Mapping[tuple[str, str], Sequence[Played]]]) -> dict[str, list[Json]]:
    """One test for each pair on each set, corrected over all of them: any one could name a false winner."""
    by_set = {
        name: [{"a": a, "b": b, **tally(units), **_lengths(units)} for (a, b), units in by_pair.items()]
        for name, by_pair in played.items()
    }
    pairs = [pair for listed in by_set.values() for pair in listed]
    # A set that is too small to name any winner takes nothing from the others.
    tested = [pair for pair in pairs if pair["n"] + pair["missing"] >= MIN_TESTABLE]
    alpha = ALPHA / max(1, len(tested))
    for pair in pairs:
        pair["p_adjusted"] = cautious_sign_test(pair["wins"], pair["losses"], pair["missing"])
    for pair, adjusted in zip(tested, holm([pair["p_adjusted"] for pair in tested]), strict=True):
        pair["p_adjusted"] = adjusted
    for pair in pairs:
        pair |= _conclusion(pair, alpha)
    return by_set


def _conclusion(pair: Json, alpha: float) -> Json:
    wins, losses, n, missing = pair["wins"], pair["losses"], pair["n"], pair["missing"]
    significant = pair["p_adjusted"] <= ALPHA
    could_be_significant = sign_test(max(wins, losses) + missing, min(wins, losses)) <= alpha
    needed = units_needed(PLANNED_SHARE, pair["ties"] / n, alpha) if wins or losses else 0
    return {
        "p_adjusted": pair["p_adjusted"] if n else None,
        "descriptive": n < MIN_TESTABLE,
        "winner": (pair["a"] if wins > losses else pair["b"]) if significant else None,
        "hangs_on_missing": bool(missing) and could_be_significant and not significant,
        "smallest_detectable": smallest_detectable(wins + losses, alpha),
        "n_for_new_study": needed if MIN_TESTABLE <= n < needed and not significant else None,
    }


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
