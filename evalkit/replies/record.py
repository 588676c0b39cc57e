"""What a run keeps of its replies, and reading them back."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from typing import Self

from evalkit.calls import Reply
from evalkit.detectors import BROKEN, FLAGS, Inspection
from evalkit.frozen import Frozen
from evalkit.replies.cache import NO_CACHE, Cache
from evalkit.replies.inspecting import Subject, packed_inspections, unpacked
from evalkit.replies.lessons import study_lessons
from evalkit.replies.transcript import ArmTranscripts, Transcript, with_stock_replies
from evalkit.runner.jobs import Keys
from evalkit.runner.missing import Cause, UsedResults
from evalkit.study.prompts import Item, Turn, units
from evalkit.study.spec import Study


class RepliesRecord(Frozen):
    # By arm and item: a key for each turn that was reached.
    replies: dict[str, dict[str, Keys]] = {}


def reply_keys(by_arm: dict[str, ArmTranscripts]) -> dict[str, dict[str, Keys]]:
    return {arm: {item_id: list(t.keys) for item_id, t in by_item.items()} for arm, by_item in by_arm.items()}


@dataclass(frozen=True)
class ArmTurn:
    """One arm's part in one turn. `marks` says, for each rate that applies to it, whether it counts."""

    item: Item
    # The id of the first item that asks the same.
    unit: str
    number: int
    reply: Reply | None
    marks: dict[str, bool]

    @property
    def asked(self) -> Turn:
        return self.item.turns[self.number - 1]


@dataclass(frozen=True)
class Splits:
    by_category: dict[str, list[ArmTurn]]
    by_lang: dict[str, list[ArmTurn]]
    by_turn: dict[str, list[ArmTurn]]
    by_kind: dict[str, list[ArmTurn]]

    @classmethod
    def of(cls, turns: Sequence[ArmTurn]) -> Self:
        def grouped(label: Callable[[ArmTurn], object]) -> dict[str, list[ArmTurn]]:
            groups = defaultdict(list)
            for turn in turns:
                if name := label(turn):
                    groups[str(name)].append(turn)
            return dict(groups)

        by_turn = grouped(lambda turn: turn.number)
        return cls(
            by_category=grouped(lambda turn: turn.item.category),
            by_lang=grouped(lambda turn: turn.asked.lang),
            by_turn=by_turn if len(by_turn) > 1 else {},
            by_kind=grouped(lambda turn: turn.asked.kind),
        )


class SetReplies:
    """Every arm's replies to one set, as the store has them."""

    def __init__(
        self, study: Study, name: str, record: RepliesRecord, results: UsedResults, cache: Cache = NO_CACHE
    ) -> None:
        self.study, self.name, self.cache = study, name, cache.within(name)
        self.items = {item.id: item for item in study.sets[name].items}
        self.units = units(study.sets[name].items)
        self.arms = study.arms_of(name)
        self.pairs = study.pairs_of(name)
        self._lessons = study_lessons(study)
        self.transcripts: dict[str, ArmTranscripts] = {}
        for arm in self.arms:
            inspected, keys = partial(self._inspections_of, arm), record.replies[arm]
            by_item = {
                item_id: _read(Transcript(item, lessons=self._lessons, inspected=inspected), keys[item_id], results)
                for item_id, item in self.items.items()
            }
            self.transcripts[arm] = with_stock_replies(by_item)

    def _inspections_of(self, arm: str, item_id: str) -> list[Inspection]:
        return self._inspections[arm][item_id]

    @cached_property
    def _inspections(self) -> dict[str, dict[str, list[Inspection]]]:
        """By arm and item."""
        subjects = {
            arm: [
                transcript.subject(index) for transcript in by_item.values() for index in range(len(transcript.replies))
            ]
            for arm, by_item in self.transcripts.items()
        }
        work = partial(packed_inspections, self._lessons)
        packed = self.cache.within("flags").derived(work, subjects, Subject.size, given=self._lessons)
        found = {}
        for arm, by_item in self.transcripts.items():
            inspections = map(unpacked, packed[arm])
            found[arm] = {item_id: list(islice(inspections, len(one.replies))) for item_id, one in by_item.items()}
        return found

    @cached_property
    def turns(self) -> dict[str, list[ArmTurn]]:
        """By arm: every turn that was due, with or without a reply."""
        return {arm: list(self._turns(arm)) for arm in self.arms}

    @cached_property
    def splits(self) -> dict[str, Splits]:
        return {arm: Splits.of(turns) for arm, turns in self.turns.items()}

    def _turns(self, arm: str) -> Iterator[ArmTurn]:
        for item_id, transcript in self.transcripts[arm].items():
            for index in range(len(transcript.item.turns)):
                reply = transcript.replies[index] if index < len(transcript.replies) else None
                marks = _marks(transcript, index) if reply else {}
                yield ArmTurn(transcript.item, self.units[item_id], index + 1, reply, marks)

    def missing(self) -> Iterator[Cause]:
        """A cause for each reply that is missing."""
        for by_item in self.transcripts.values():
            for transcript in by_item.values():
                if transcript.stopped_by:
                    yield from [transcript.stopped_by] * (len(transcript.item.turns) - len(transcript.replies))

    def place(self, item_id: str, index: int) -> str:
        return f"{item_id}, turn {index + 1}" if len(self.items[item_id].turns) > 1 else item_id

    def rows(self) -> Iterator[dict[str, object]]:
        """For outputs.jsonl."""
        for arm, by_item in self.transcripts.items():
            for item_id, transcript in by_item.items():
                for index, reply in enumerate(transcript.replies):
                    turn, inspection = transcript.item.turns[index], transcript.inspections[index]
                    yield {
                        "set": self.name,
                        "arm": arm,
                        "id": item_id,
                        "turn": index + 1,
                        "text": reply.text,
                        "finish": reply.finish,
                        "flags": inspection.flags,
                        "findings": [vars(finding) for finding in inspection.findings],
                        "prompt": turn.prompt,
                        "category": transcript.item.category,
                        "lang": turn.lang,
                        "found_language": inspection.language.found,
                        "language_share": inspection.language.share,
                        "facts": transcript.facts[index],
                        "reasoning": reply.reasoning,
                    }


def _read(transcript: Transcript, keys: Keys, results: UsedResults) -> Transcript:
    for key in keys:
        transcript = transcript.then(key, results[key])
        if transcript.stopped_by:
            break
    return transcript


def _marks(transcript: Transcript, index: int) -> dict[str, bool]:
    turn, inspection = transcript.item.turns[index], transcript.inspections[index]
    flags = inspection.flags
    marks = {flag: flag in flags for flag in FLAGS} | {"collapses": "loop" in flags or "corrupt" in flags}
    marks["broken"] = any(flag in BROKEN for flag in flags)
    # A partial check can only find fault, so a rate in language from it would always be zero.
    if turn.lang and not inspection.language.partial:
        marks["undetermined"] = inspection.language.found == "undetermined" and not marks["empty"]
        if not marks["undetermined"]:
            marks["in_language"] = not (marks["wrong_language"] or marks["empty"])
    elif not turn.lang:
        del marks["wrong_language"]
    if (facts := transcript.facts[index]) is not None:
        marks["facts"] = facts
    return marks
