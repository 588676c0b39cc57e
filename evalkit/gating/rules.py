"""When a candidate fails, and when it cannot be passed. docs/gate.md has the same rules as a table."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from evalkit.gating.record import Limits
from evalkit.stats.figures import mostly_there
from evalkit.stats.intervals import ALPHA, Estimate, bounded_mean
from evalkit.stats.pairs import LOSS, TIE, WIN, cautious_sign_test
from evalkit.stats.tallies import Tally

GATED_FLAGS = ("corrupt", "loop", "wrong_language", "empty")
MAX_FLIPS = 0.3


@dataclass(frozen=True)
class Objection:
    verdict: Literal["fail", "inconclusive"]
    reason: str


@dataclass(frozen=True)
class FlagChange:
    gained: int
    lost: int
    p_adjusted: float


def decide(objections: Sequence[Objection], was_judged: bool, has_kl: bool = True) -> tuple[str, list[str]]:
    """The verdict and its reasons."""
    for verdict in ("fail", "inconclusive"):
        if reasons := [objection.reason for objection in objections if objection.verdict == verdict]:
            return verdict, reasons
    grounds = ["within KL limits"] if has_kl else ["same prompts and stops", "no rise in flags", "KL not measured"]
    return "pass", [*grounds, "no measurable damage"] if was_judged else grounds


def on_kl(by_corpus: Mapping[str, Estimate | None], limits: Limits) -> Iterator[Objection]:
    for name, kl in by_corpus.items():
        if kl is None or kl.low is None or kl.high is None:
            yield Objection("inconclusive", f"too little text to measure KL on {name}")
        elif kl.low > limits.kl:
            yield Objection("fail", f"KL on {name} is {kl.mean:.3g}, above the limit of {limits.kl:g}")
        elif kl.high >= limits.kl:
            reason = f"KL on {name} could be either side of {limits.kl:g} ({kl.low:.3g} to {kl.high:.3g})"
            yield Objection("inconclusive", reason)


def on_flags(changes: Mapping[str, FlagChange]) -> Iterator[Objection]:
    for flag, change in changes.items():
        if change.gained <= change.lost:
            continue
        rise = f"more {flag} replies than the reference ({change.gained} gained, {change.lost} lost)"
        if change.p_adjusted <= ALPHA:
            yield Objection("fail", rise)
        else:
            yield Objection("inconclusive", f"{rise}, too few to rule out chance")


def on_judge(judged: Tally, trusted: bool | None, limits: Limits) -> Iterator[Objection]:
    floor = 0.5 - limits.margin
    at_worst = (
        bounded_mean([WIN] * judged.wins + [TIE] * judged.ties + [LOSS] * (judged.losses + judged.missing)).low or 0
    )
    if not trusted:
        how = "failed its controls" if trusted is False else "could not be tested enough"
        yield Objection("inconclusive", f"the judge {how}")
    elif judged.win_rate is None or not mostly_there(judged.missing, judged.n + judged.missing):
        yield Objection("inconclusive", f"the judge gave no verdict on {judged.missing} prompts")
    elif judged.win_rate < floor and cautious_sign_test(judged.wins, judged.losses, judged.missing) <= ALPHA:
        yield Objection("fail", f"the judge prefers the reference (win rate {judged.win_rate:.0%})")
    elif judged.order_flips > MAX_FLIPS * judged.n:
        # A flip counts as a tie, so a judge that cannot tell would pass everything.
        yield Objection("inconclusive", f"the judge's verdict flipped with the order on {judged.order_flips} prompts")
    elif at_worst <= floor:
        yield Objection("inconclusive", f"too few prompts to show a win rate above {floor:.0%} (from {at_worst:.0%})")
