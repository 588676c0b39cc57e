"""One arm's figures on one set. A prompt, or a whole conversation, is always the unit."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, median

from evalkit.calls import Reply
from evalkit.detectors import FLAGS
from evalkit.detectors.spelling import checkable_words
from evalkit.judge.judgements import SetFindings, TurnScore
from evalkit.replies.transcript import Transcript
from evalkit.stats.intervals import bounded_mean, ratio
from evalkit.stats.tallies import Json, figure
from evalkit.study.prompts import Item, Turn

RATES = (*FLAGS, "collapses", "in_language", "facts")
COMMONEST_WORDS = 10

# By item.
Values = dict[str, float]


@dataclass(frozen=True)
class Observed:
    """One turn. `marks` has each rate that applies to it."""

    item: Item
    # The id of the first item that asks the same.
    unit: str
    number: int
    reply: Reply | None
    marks: dict[str, bool]
    scores: list[TurnScore]

    @property
    def turn(self) -> Turn:
        return self.item.turns[self.number - 1]


def _marks(transcript: Transcript, index: int) -> dict[str, bool]:
    turn, inspection = transcript.item.turns[index], transcript.inspections[index]
    flags = inspection.flags
    marks = {flag: flag in flags for flag in FLAGS} | {"collapses": "loop" in flags or "corrupt" in flags}
    if turn.lang and inspection.language.found != "unchecked":
        marks["undetermined"] = inspection.language.found == "undetermined" and not marks["empty"]
        if not marks["undetermined"]:
            marks["in_language"] = not (marks["wrong_language"] or marks["empty"])
    else:
        del marks["wrong_language"]
    if (facts := transcript.facts[index]) is not None:
        marks["facts"] = facts
    return marks


def observe(findings: SetFindings, arm: str) -> "Observations":
    turns = []
    for item_id, transcript in findings.transcripts[arm].items():
        scores = findings.scores[arm][item_id] if findings.scores else []
        for index in range(len(transcript.item.turns)):
            reply = transcript.replies[index] if index < len(transcript.replies) else None
            marks = _marks(transcript, index) if reply else {}
            scored = [score for score in scores if score.turn == index + 1]
            turns.append(Observed(transcript.item, findings.units[item_id], index + 1, reply, marks, scored))
    return Observations(turns, list(findings.rubric.criteria) if findings.scores else [])


@dataclass
class Observations:
    turns: Sequence[Observed]
    criteria: Sequence[str]

    @cached_property
    def rates(self) -> dict[str, Values]:
        return {name: _by_item((t.unit, t.marks[name]) for t in self.turns if name in t.marks) for name in RATES}

    @cached_property
    def scores(self) -> dict[str, Values]:
        return {name: self._scores(name, only_in_language=False) for name in self.criteria}

    def _scores(self, name: str, only_in_language: bool) -> Values:
        return _by_item(
            (turn.unit, score.score)
            for turn in self.turns
            for score in turn.scores
            if score.criterion == name and score.score is not None and (score.in_language or not only_in_language)
        )

    def _count(self, name: str) -> int:
        return sum(turn.marks.get(name, False) for turn in self.turns)

    def _score_figure(self, name: str) -> Json:
        due = {turn.unit for turn in self.turns for score in turn.scores if score.criterion == name}
        return _on_scale(self.scores[name]) | {"missing": len(due) - len(self.scores[name])}

    def _rate_figure(self, name: str) -> Json:
        due = self.turns
        if name == "facts":
            due = [turn for turn in due if turn.turn.expect]
        elif name in ("in_language", "wrong_language"):
            due = [turn for turn in due if turn.turn.lang]
        unknown = sum(name not in turn.marks for turn in due)
        return figure(bounded_mean(list(self.rates[name].values()))) | {"replies_due": len(due), "unknown": unknown}

    def brief(self) -> Json:
        checked = sum("in_language" in turn.marks for turn in self.turns)
        overall = _by_item(pair for values in self.scores.values() for pair in values.items())
        return {
            "replies": sum(turn.reply is not None for turn in self.turns),
            "missing": sum(turn.reply is None for turn in self.turns),
            "in_language": self._count("in_language") if checked else None,
            "language_checked": checked,
            "language_undetermined": self._count("undetermined"),
            "collapses": self._count("collapses"),
            "scores": {name: self._score_figure(name) for name in self.criteria},
            "mean": _on_scale(overall) if self.criteria else None,
        }

    def full(self, unknown_words: dict[str, list[str]]) -> Json:
        figures = self.brief()
        for name, score in figures["scores"].items():
            score["in_language"] = _on_scale(self._scores(name, only_in_language=True))
        lengths = [len(turn.reply.text) for turn in self.turns if turn.reply]
        return figures | {
            "flags": {flag: self._count(flag) for flag in FLAGS},
            "facts": {
                "passed": self._count("facts"),
                "n": sum("facts" in turn.marks for turn in self.turns),
                "undecided": sum(bool(t.reply and t.turn.expect) and "facts" not in t.marks for t in self.turns),
            },
            "rates": {name: self._rate_figure(name) for name in RATES},
            "median_length": median(lengths) if lengths else None,
            "unknown_words": {lang: self._unknown(lang, set(words)) for lang, words in unknown_words.items()},
            "by_category": self._split(lambda turn: turn.item.category),
            "by_lang": self._split(lambda turn: turn.turn.lang),
            "by_turn": self._split(lambda turn: turn.number) if any(turn.number > 1 for turn in self.turns) else {},
        }

    def _split(self, label: Callable[[Observed], Hashable]) -> dict[str, Json]:
        groups = defaultdict(list)
        for turn in self.turns:
            groups[label(turn)].append(turn)
        return {str(name): Observations(turns, self.criteria).brief() for name, turns in groups.items() if name}

    def _unknown(self, lang: str, unknown: set[str]) -> Json:
        """Over the replies that are in the dictionary's language."""
        written: dict[str, list[str]] = defaultdict(list)
        for turn in self.turns:
            if turn.reply and turn.turn.lang == lang and turn.marks.get("in_language", True):
                written[turn.unit] += checkable_words(turn.reply.text)
        strange = [[word for word in words if word in unknown] for words in written.values()]
        rate = figure(ratio([len(words) for words in strange], [len(words) for words in written.values()], True))
        commonest = Counter(word for words in strange for word in words).most_common(COMMONEST_WORDS)
        return rate | {"high": rate["high"] and min(1, rate["high"]), "commonest": dict(commonest)}


def _by_item(values: Iterable[tuple[str, float]]) -> Values:
    grouped = defaultdict(list)
    for item_id, value in values:
        grouped[item_id].append(value)
    return {item_id: fmean(own) for item_id, own in grouped.items()}


def _on_scale(values: Values) -> Json:
    return figure(bounded_mean(list(values.values()), 1, 5))
