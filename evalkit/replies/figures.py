"""A set's figures that need no judge. A prompt, or a whole conversation, is always the unit."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import median

from evalkit.detectors import FLAGS
from evalkit.detectors.spelling import checkable_words
from evalkit.replies.matching import dropped_history, not_matched
from evalkit.replies.record import ArmTurn, SetReplies
from evalkit.runner.missing import counted
from evalkit.serialise import INLINE
from evalkit.stats.figures import Difference, Values, differences, mean_of, rounded, unit_means
from evalkit.stats.intervals import Estimate, ratio
from evalkit.stats.pairs import MIN_TESTABLE, outcome_of
from evalkit.stats.tallies import Pair, PairResult, Played, compare_sets
from evalkit.study import authors
from evalkit.study.spec import Settings
from evalkit.text import digest

RATES = (*FLAGS, "collapses", "in_language", "facts")
COMMONEST_WORDS = 10


@dataclass(frozen=True)
class Counts:
    replies: int
    missing: int
    in_language: int | None
    language_checked: int
    language_undetermined: int
    collapses: int
    broken: int


@dataclass(frozen=True)
class Facts:
    passed: int
    n: int
    # Replies on which a pattern took too long.
    undecided: int


@dataclass(frozen=True)
class Rate:
    estimate: Estimate = field(metadata=INLINE)
    # The replies that it should cover, and how many of those it does not.
    replies_due: int
    unknown: int


@dataclass(frozen=True)
class UnknownWords:
    rate: Estimate = field(metadata=INLINE)
    commonest: dict[str, int]


@dataclass(frozen=True)
class ArmFigures(Counts):
    flags: dict[str, int]
    facts: Facts
    rates: dict[str, Rate]
    median_length: float | None
    unknown_words: dict[str, UnknownWords]
    by_category: dict[str, Counts]
    by_lang: dict[str, Counts]
    by_turn: dict[str, Counts]
    by_kind: dict[str, Counts]
    dropped_history: int


@dataclass(frozen=True)
class PromptSource:
    source: str
    version: str | None
    hash: str
    written_by: str


@dataclass(frozen=True)
class ReplyFigures:
    unit: str
    n: int
    repeats: int
    turns: int
    descriptive: bool
    prompts: PromptSource
    settings: Settings
    not_matched: dict[str, list[str]]
    arms: dict[str, ArmFigures]
    missing_causes: dict[str, dict[str, int]]
    differences: list[Difference]


def reply_figures(replies: SetReplies, unknown_words: Mapping[str, Sequence[str]]) -> ReplyFigures:
    spec, prompts = replies.study.spec.sets[replies.name], replies.study.sets[replies.name]
    turns = max(len(item.turns) for item in prompts.items)
    n = len(set(replies.units.values()))
    rates = {arm: {name: _rate_values(replies.turns[arm], name) for name in RATES} for arm in replies.arms}
    written_by = prompts.written_by or (authors.BUILT_IN if prompts.version else authors.OWN)
    return ReplyFigures(
        unit="conversation" if turns > 1 else "prompt",
        n=n,
        repeats=len(prompts.items) - n,
        turns=turns,
        descriptive=n < MIN_TESTABLE,
        prompts=PromptSource(spec.prompts, prompts.version, digest(prompts.items, spec.system)[:8], written_by),
        settings=spec.settings,
        not_matched=not_matched(replies),
        arms={arm: _arm(replies, arm, rates[arm], unknown_words) for arm in replies.arms},
        missing_causes={"replies": counted(replies.missing())},
        differences=differences("rate", 1, rates, replies.pairs),
    )


def flag_pairs(sets: Sequence[SetReplies]) -> dict[str, list[PairResult]]:
    """By set. Each unit goes to the arm with fewer broken replies in it."""

    def played(replies: SetReplies, pair: Pair) -> list[Played]:
        ours, theirs = (_rate_values(replies.turns[arm], "broken") for arm in pair)
        return [
            Played(outcome_of(theirs[unit] - ours[unit]) if unit in ours and unit in theirs else None)
            for unit in dict.fromkeys(replies.units.values())
        ]

    return compare_sets({replies.name: {pair: played(replies, pair) for pair in replies.pairs} for replies in sets})


def _arm(replies: SetReplies, arm: str, rates: dict[str, Values], unknown: Mapping[str, Sequence[str]]) -> ArmFigures:
    turns = replies.turns[arm]
    splits = replies.splits[arm]
    lengths = [len(turn.reply.text) for turn in turns if turn.reply]
    decided = sum("facts" in turn.marks for turn in turns)
    with_facts = sum(bool(turn.reply and turn.asked.expect) for turn in turns)
    return ArmFigures(
        **vars(_counts(turns)),
        flags={flag: _count(turns, flag) for flag in FLAGS},
        facts=Facts(_count(turns, "facts"), decided, with_facts - decided),
        rates={name: _rate(turns, name, values) for name, values in rates.items()},
        median_length=median(lengths) if lengths else None,
        unknown_words={lang: _unknown_words(turns, lang, set(words)) for lang, words in unknown.items()},
        by_category={name: _counts(group) for name, group in splits.by_category.items()},
        by_lang={name: _counts(group) for name, group in splits.by_lang.items()},
        by_turn={name: _counts(group) for name, group in splits.by_turn.items()},
        by_kind={name: _counts(group) for name, group in splits.by_kind.items()},
        dropped_history=dropped_history(replies, arm),
    )


def _count(turns: Sequence[ArmTurn], mark: str) -> int:
    return sum(turn.marks.get(mark, False) for turn in turns)


def _counts(turns: Sequence[ArmTurn]) -> Counts:
    answered = sum(turn.reply is not None for turn in turns)
    checked = sum("in_language" in turn.marks for turn in turns)
    return Counts(
        replies=answered,
        missing=len(turns) - answered,
        in_language=_count(turns, "in_language") if checked else None,
        language_checked=checked,
        language_undetermined=_count(turns, "undetermined"),
        collapses=_count(turns, "collapses"),
        broken=_count(turns, "broken"),
    )


def _rate_values(turns: Sequence[ArmTurn], name: str) -> Values:
    return unit_means((turn.unit, turn.marks[name]) for turn in turns if name in turn.marks)


def _rate(turns: Sequence[ArmTurn], name: str, values: Values) -> Rate:
    due = turns
    if name == "facts":
        due = [turn for turn in turns if turn.asked.expect]
    elif name in ("in_language", "wrong_language"):
        due = [turn for turn in turns if turn.asked.lang]
    return Rate(mean_of(values.values()), len(due), sum(name not in turn.marks for turn in due))


def _unknown_words(turns: Sequence[ArmTurn], lang: str, unknown: set[str]) -> UnknownWords:
    """Over the replies that are in the dictionary's language."""
    written: dict[str, list[str]] = defaultdict(list)
    for turn in turns:
        if turn.reply and turn.asked.lang == lang and turn.marks.get("in_language", True):
            written[turn.unit] += checkable_words(turn.reply.text)
    strange = [[word for word in words if word in unknown] for words in written.values()]
    rate = rounded(ratio([len(words) for words in strange], [len(words) for words in written.values()], positive=True))
    commonest = Counter(word for words in strange for word in words).most_common(COMMONEST_WORDS)
    return UnknownWords(replace(rate, high=rate.high and min(1, rate.high)), dict(commonest))
