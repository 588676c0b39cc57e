"""One arm's replies to one prompt or conversation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from evalkit.calls import PLANNED, Failure, Reply, Result
from evalkit.detectors import Inspection
from evalkit.detectors.echoes import stock_replies
from evalkit.detectors.lessons import Lesson
from evalkit.replies.inspecting import Subject
from evalkit.runner.missing import FILTERED, Cause
from evalkit.study.prompts import Item

DROPPED_HISTORY = Cause("the server dropped history", "Raise the server's context, and run again.")


@dataclass(frozen=True)
class Transcript:
    item: Item
    # One for each turn that was reached, with or without a reply.
    keys: tuple[str, ...] = ()
    replies: tuple[Reply, ...] = ()
    # Why there are no more replies, if the conversation was cut short.
    stopped_by: Cause | None = None
    # By language.
    lessons: Mapping[str, Lesson] = field(default_factory=dict, compare=False, repr=False)
    # What the arm replies whatever it is asked. It is known once the whole set is answered.
    stock: frozenset[str] = frozenset()
    # Gives an item's inspections, where a whole set is inspected at once.
    inspected: Callable[[str], list[Inspection]] | None = field(default=None, compare=False, repr=False)

    def then(self, key: str, result: Result | None) -> Transcript:
        """With the next turn's result."""
        replies, cause = self.replies, None
        if not isinstance(result, Reply):
            cause = Cause(result.message if isinstance(result, Failure) else "the run stopped")
        elif result.filtered:
            cause = FILTERED
        elif self.lacks_history(result):
            cause = DROPPED_HISTORY
        else:
            replies += (result,)
        return Transcript(self.item, (*self.keys, key), replies, cause, self.lessons, self.stock, self.inspected)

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

    def subject(self, index: int) -> Subject:
        turn, reply = self.item.turns[index], self.replies[index]
        if reply.finish == PLANNED:
            return Subject("planned")
        earlier = tuple([before.text for before in self.replies[:index]])
        is_stock = bool(self.stock) and reply.text.strip() in self.stock
        return Subject(reply.text, turn.lang, reply.cut, turn.message, turn.context, earlier, turn.reference, is_stock)

    def inspect(self, index: int) -> Inspection:
        return self.subject(index).inspection(self.lessons)

    @cached_property
    def inspections(self) -> list[Inspection]:
        if self.inspected:
            return self.inspected(self.item.id)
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


# By item, and by set, arm and item.
ArmTranscripts = dict[str, Transcript]
Transcripts = dict[str, dict[str, ArmTranscripts]]


def with_stock_replies(by_item: ArmTranscripts) -> ArmTranscripts:
    stock = stock_replies(
        (reply.text, turn.message, turn.reference)
        for transcript in by_item.values()
        for turn, reply in zip(transcript.item.turns, transcript.replies, strict=False)
    )
    return {item_id: replace(transcript, stock=stock) for item_id, transcript in by_item.items()} if stock else by_item
