"""One arm's replies to one prompt or conversation."""

from dataclasses import dataclass, field
from functools import cached_property

from evalkit.calls import PLANNED, Reply, Result
from evalkit.detectors import Inspection, inspect
from evalkit.judging.cases import Answer, Case, Question
from evalkit.judging.masking import Mask
from evalkit.stages.record import Keys
from evalkit.study.prompts import Item
from evalkit.study.spec import Study


@dataclass
class Transcript:
    item: Item
    keys: Keys = field(default_factory=list)
    replies: list[Reply] = field(default_factory=list)

    def add(self, key: str, result: Result | None) -> bool:
        """Whether the conversation can go on."""
        self.keys.append(key)
        if isinstance(result, Reply):
            self.replies.append(result)
        return isinstance(result, Reply)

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

    def facts(self, index: int) -> bool | None:
        """Whether a reply has what its turn expects. One that gives the question back has not answered it."""
        if (expect := self.item.turns[index].expect) is None:
            return None
        return expect.met_by(self.replies[index].text) and "echo" not in self.inspections[index].flags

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
