"""One arm's replies to one prompt or conversation."""

from dataclasses import dataclass, field
from functools import cached_property

from evalkit.calls import PLANNED, Failure, Reply, Result
from evalkit.detectors import Inspection, inspect
from evalkit.judge.cases import Answer, Case, Question
from evalkit.judge.masking import Mask
from evalkit.runner.missing import DROPPED_HISTORY, FILTERED, Cause
from evalkit.runs.record import Keys
from evalkit.study.prompts import Item
from evalkit.study.spec import Study


@dataclass
class Transcript:
    item: Item
    keys: Keys = field(default_factory=list)
    replies: list[Reply] = field(default_factory=list)
    # Why there are no more replies, if the conversation was cut short.
    stopped_by: Cause | None = None

    def add(self, key: str, result: Result | None) -> bool:
        """Whether the conversation can go on."""
        self.keys.append(key)
        if not isinstance(result, Reply):
            self.stopped_by = Cause(result.message if isinstance(result, Failure) else "the run stopped")
        elif result.filtered:
            self.stopped_by = FILTERED
        elif self.lacks_history(result):
            self.stopped_by = DROPPED_HISTORY
        else:
            self.replies.append(result)
        return self.stopped_by is None

    def lacks_history(self, result: Result | None) -> bool:
        """Some servers cut a conversation to fit, with no error. Their count of prompt tokens then stops rising."""
        if not (self.replies and isinstance(result, Reply)):
            return False
        return 0 < result.usage.input <= self.replies[-1].usage.input

    @property
    def complete(self) -> bool:
        return len(self.replies) == len(self.item.turns)

    @property
    def length(self) -> int:
        return sum(len(reply.text) for reply in self.replies)

    @property
    def cut(self) -> bool:
        return any(reply.cut for reply in self.replies)

    def inspect(self, index: int) -> Inspection:
        turn, reply = self.item.turns[index], self.replies[index]
        if reply.finish == PLANNED:
            return inspect("planned")
        earlier = [before.text for before in self.replies[:index]]
        return inspect(reply.text, turn.lang, cut=reply.cut, prompt=turn.message, context=turn.context, earlier=earlier)

    @cached_property
    def inspections(self) -> list[Inspection]:
        return [self.inspect(index) for index in range(len(self.replies))]

    @cached_property
    def facts(self) -> list[bool | None]:
        """Whether each reply has what its turn expects. None if it expects nothing, or that could not be told."""
        found: list[bool | None] = []
        for turn, reply, inspection in zip(self.item.turns, self.replies, self.inspections, strict=False):
            if turn.expect is None:
                found.append(None)
            else:
                # A reply that gives the question back has not answered it.
                found.append(False if "echo" in inspection.flags else turn.expect.met_by(reply.text))
        return found

    def masked(self, mask: Mask) -> tuple[Answer, ...]:
        return tuple(Answer(mask(reply.text), reply.cut) for reply in self.replies)


# By set, arm and item.
Transcripts = dict[str, dict[str, dict[str, Transcript]]]


def shared_system(study: Study, set_name: str, item: Item) -> str | None:
    return "\n\n".join(filter(None, [study.spec.sets[set_name].system, item.system])) or None


def empty_case(study: Study, set_name: str, item: Item) -> Case:
    """All that a judge learns about an item, before any answers are put in."""
    questions = tuple(Question(turn.prompt, turn.lang, turn.context, turn.reference) for turn in item.turns)
    return Case(study.sets[set_name].rubric, questions, (), shared_system(study, set_name, item), item.category)
