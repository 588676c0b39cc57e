"""Wins, ties and losses between two arms, from a judge or from people, and what follows from them."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from evalkit.stats.figures import mean_of, rounded
from evalkit.stats.intervals import ALPHA, Estimate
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

Pair = tuple[str, str]
# From this share of pairs with a cut reply on, the result on the others is given too.
MANY_CUT = 0.1
# A lead that chance alone gives less often than this is worth telling, though it is no proof.
_LEAD = 0.25


@dataclass(frozen=True)
class Played:
    """One unit, from a's side."""

    outcome: float | None
    flipped: bool = False
    # a's length minus b's, in characters.
    extra_length: float | None = None
    cut: bool = False


@dataclass(frozen=True)
class Tally:
    wins: int
    ties: int
    losses: int
    missing: int
    order_flips: int
    win_rate: float | None
    low: float | None
    high: float | None
    n: int
    p: float | None

    @property
    def rate(self) -> Estimate:
        return Estimate(self.win_rate, self.low, self.high, self.n)


@dataclass(frozen=True)
class _Names:
    a: str
    b: str


@dataclass(frozen=True)
class PairResult(Tally, _Names):
    longer_won: Estimate
    length_controlled: Estimate | None
    cut: int
    uncut: Tally | None
    # With the missing verdicts against the leader, and corrected over all of the study's tests.
    p_adjusted: float | None
    descriptive: bool
    winner: str | None
    hangs_on_missing: bool
    smallest_detectable: float | None
    n_for_new_study: int | None

    @property
    def leader(self) -> str | None:
        """The arm that is clearly ahead, proven or not."""
        if self.p is None or self.p > _LEAD:
            return None
        return self.a if self.wins > self.losses else self.b

    def lead_holds_in(self, part: Tally) -> bool:
        """Whether that part of the units proves the winner's lead by itself."""
        leader = self.a if part.wins > part.losses else self.b
        return leader == self.winner and cautious_sign_test(part.wins, part.losses, part.missing) <= ALPHA


@dataclass(frozen=True)
class Rating:
    arm: str
    rating: float | None
    low: float | None
    high: float | None
    n: int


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


def tally(played: Sequence[Played]) -> Tally:
    outcomes = [unit.outcome for unit in played if unit.outcome is not None]
    rate, wins, losses = mean_of(outcomes), outcomes.count(WIN), outcomes.count(LOSS)
    return Tally(
        wins=wins,
        ties=outcomes.count(TIE),
        losses=losses,
        missing=len(played) - len(outcomes),
        order_flips=sum(unit.flipped for unit in played),
        win_rate=rate.mean,
        low=rate.low,
        high=rate.high,
        n=rate.n,
        p=sign_test(wins, losses) if outcomes else None,
    )


def compare(played: Mapping[Pair, Sequence[Played]]) -> list[PairResult]:
    return compare_sets({"": played})[""]


def compare_sets(played: Mapping[str, Mapping[Pair, Sequence[Played]]]) -> dict[str, list[PairResult]]:
    """One test for each pair on each set, corrected over all of them: any one could name a false winner."""
    tallies = {(name, pair): tally(units) for name, by_pair in played.items() for pair, units in by_pair.items()}
    p_values = {test: cautious_sign_test(t.wins, t.losses, t.missing) for test, t in tallies.items()}
    # A set that is too small to name any winner takes nothing from the others.
    tested = [test for test, found in tallies.items() if found.n + found.missing >= MIN_TESTABLE]
    p_values |= dict(zip(tested, holm([p_values[test] for test in tested]), strict=True))
    alpha = ALPHA / max(1, len(tested))
    return {
        name: [
            _result(pair, units, tallies[name, pair], p_values[name, pair], alpha) for pair, units in by_pair.items()
        ]
        for name, by_pair in played.items()
    }


def _result(pair: Pair, played: Sequence[Played], found: Tally, p_adjusted: float, alpha: float) -> PairResult:
    (a, b), wins, losses = pair, found.wins, found.losses
    significant = p_adjusted <= ALPHA
    could_be_significant = sign_test(max(wins, losses) + found.missing, min(wins, losses)) <= alpha
    needed = units_needed(PLANNED_SHARE, found.ties / found.n, alpha) if wins or losses else 0
    cut = sum(unit.cut for unit in played)
    return PairResult(
        a=a,
        b=b,
        **vars(found),
        longer_won=longer_won(played),
        length_controlled=_at_equal_length(played),
        cut=cut,
        uncut=tally([unit for unit in played if not unit.cut]) if cut >= MANY_CUT * len(played) else None,
        p_adjusted=p_adjusted if found.n else None,
        descriptive=found.n < MIN_TESTABLE,
        winner=(a if wins > losses else b) if significant else None,
        hangs_on_missing=found.missing > 0 and could_be_significant and not significant,
        smallest_detectable=smallest_detectable(wins + losses, alpha),
        n_for_new_study=needed if MIN_TESTABLE <= found.n < needed and not significant else None,
    )


def _at_equal_length(played: Sequence[Played]) -> Estimate | None:
    measured = [(u.outcome, u.extra_length) for u in played if u.outcome is not None and u.extra_length is not None]
    controlled = length_controlled([outcome for outcome, _ in measured], [extra for _, extra in measured])
    return controlled and rounded(controlled)


def longer_won(played: Sequence[Played]) -> Estimate:
    return mean_of(
        [(u.outcome == WIN) == (u.extra_length > 0) for u in played if u.outcome in (WIN, LOSS) and u.extra_length]
    )


def ratings(games: Sequence[Game]) -> list[Rating]:
    """The strongest first."""
    strengths = {arm: rounded(estimate) for arm, estimate in bradley_terry(games).items()} if games else {}
    rated = [Rating(arm, found.mean, found.low, found.high, found.n) for arm, found in strengths.items()]
    return sorted(rated, key=lambda entry: -(entry.rating or 0))
