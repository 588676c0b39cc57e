"""When a candidate fails, and when it cannot be passed. docs/gate.md has the same rules as a table."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from evalkit.gating.record import Limits
from evalkit.stats.figures import mostly_there
from evalkit.stats.intervals import ALPHA, Estimate, bounded_mean
from evalkit.stats.pairs import LOSS, TIE, WIN, cautious_sign_test
from evalkit.stats.tallies import Tally

# Each with the word for a reply that has it.
GATED_FLAGS = {"corrupt": "corrupt", "loop": "looping", "wrong_language": "wrong-language", "empty": "empty"}
MAX_FLIPS = 0.3
_MORE_PROMPTS = "rerun with more --prompts"
_OTHER_JUDGE = "try another --judge"


@dataclass(frozen=True)
class Objection:
    verdict: Literal["fail", "inconclusive"]
    reason: str
    # The same in a few plain words, and without figures, so that candidates can share it.
    cause: str
    # For an inconclusive one: what would settle it.
    remedy: str = ""
    # For one about KL: the text that it was measured on.
    corpus: str | None = None


INCOMPLETE = Objection("inconclusive", "the run is incomplete", "the run is incomplete", "run it again")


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


def on_mismatch(mismatch: str) -> Objection:
    """What follows the colon is its evidence."""
    return Objection("fail", mismatch, mismatch.partition(": ")[0])


def on_kl(by_corpus: Mapping[str, Estimate | None], limits: Limits) -> Iterator[Objection]:
    for place, (name, kl) in enumerate(by_corpus.items()):
        # --text is in the target language, which comes first. English is always the reference's replies.
        remedy = "rerun with more --text" if place == 0 else "rerun with a higher --max-tokens and no --limit"
        if kl is None or kl.low is None or kl.high is None:
            reason = f"too little text to measure KL on {name}"
            yield Objection("inconclusive", reason, f"too little {name} text to tell", remedy)
        elif kl.low > limits.kl:
            reason = f"KL on {name} is {kl.mean:.3g}, above the limit of {limits.kl:g}"
            yield Objection("fail", reason, f"{name} drifts too far", corpus=name)
        elif kl.high >= limits.kl:
            reason = f"KL on {name} could be either side of {limits.kl:g} ({kl.low:.3g} to {kl.high:.3g})"
            yield Objection("inconclusive", reason, f"{name} may drift too far", remedy)


def on_flags(changes: Mapping[str, FlagChange]) -> Iterator[Objection]:
    for flag, change in changes.items():
        if change.gained <= change.lost:
            continue
        rise = f"more {flag} replies than the reference ({change.gained} gained, {change.lost} lost)"
        more = f"more {GATED_FLAGS[flag]} replies"
        if change.p_adjusted <= ALPHA:
            yield Objection("fail", rise, f"clearly {more}")
        else:
            reason, remedy = f"{rise}, too few to rule out chance", f"read them, or {_MORE_PROMPTS}"
            yield Objection("inconclusive", reason, f"{more}, perhaps by chance", remedy)


def on_judge(judged: Tally, trusted: bool | None, limits: Limits) -> Iterator[Objection]:
    floor = 0.5 - limits.margin
    at_worst = (
        bounded_mean([WIN] * judged.wins + [TIE] * judged.ties + [LOSS] * (judged.losses + judged.missing)).low or 0
    )
    if trusted is None:
        reason = "the judge could not be tested enough"
        yield Objection("inconclusive", reason, reason, _MORE_PROMPTS)
    elif not trusted:
        yield Objection("inconclusive", "the judge failed its controls", "the judge is unreliable", _OTHER_JUDGE)
    elif judged.win_rate is None or not mostly_there(judged.missing, judged.n + judged.missing):
        reason = f"the judge gave no verdict on {judged.missing} prompts"
        yield Objection("inconclusive", reason, "too many verdicts are missing", _OTHER_JUDGE)
    elif judged.win_rate < floor and cautious_sign_test(judged.wins, judged.losses, judged.missing) <= ALPHA:
        cause = "the judge prefers the reference"
        yield Objection("fail", f"{cause} (win rate {judged.win_rate:.0%})", cause)
    elif judged.order_flips > MAX_FLIPS * judged.n:
        # A flip counts as a tie, so a judge that cannot tell would pass everything.
        reason = f"the judge's verdict flipped with the order on {judged.order_flips} prompts"
        yield Objection("inconclusive", reason, "the judge keeps changing its mind", _OTHER_JUDGE)
    elif at_worst <= floor:
        reason = f"too few prompts to show a win rate above {floor:.0%} (from {at_worst:.0%})"
        yield Objection("inconclusive", reason, "too few judged prompts to tell", _MORE_PROMPTS)
