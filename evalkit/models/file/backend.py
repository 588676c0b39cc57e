"""Replies that were made elsewhere."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from evalkit.calls import Recorded, Reply, Sampling
from evalkit.errors import InputError, some, suggest
from evalkit.models.base import Backend, Feed, Served
from evalkit.models.thinking import split_reasoning
from evalkit.readers.replies import ReplyRow, read_replies
from evalkit.study.prompts import Item
from evalkit.text import normalise

_UNKNOWN_SETTINGS = "its replies were made elsewhere, with unknown settings"


class File(Backend):
    def fingerprint(self) -> dict[str, Any]:
        # A request holds the reply itself, so editing one row changes one key.
        return {"engine": "file"}

    def serve(self, feed: Feed) -> Served:
        while call := feed.take():
            assert isinstance(call.request, Recorded)
            yield call, self.read(call.request)

    @staticmethod
    def read(recorded: Recorded) -> Reply:
        answer, reasoning = split_reasoning(recorded.text)
        return Reply(answer, recorded.finish, reasoning, unmatched=(_UNKNOWN_SETTINGS,))

    def unmatched(self, sampling: Sampling) -> list[str]:
        return [_UNKNOWN_SETTINGS]

    def replies(self, set_name: str, items: Sequence[Item]) -> dict[str, list[Recorded]]:
        """Each item's replies, found by its id or, in rows without one, by its prompt."""
        rows = self._rows
        if any(reply.row.label("set") == set_name for reply in rows):
            rows = [reply for reply in rows if reply.row.label("set") in (set_name, None)]
        by_id, by_prompt = {item.id: item for item in items}, defaultdict(list)
        for item in items:
            by_prompt[_tidy(item.turns[0].prompt)].append(item.id)
        found: dict[tuple[str, int], Recorded] = {}
        for reply in rows:
            item_id, prompt = reply.row.id(), reply.row.label("prompt")
            if not (item_id or prompt):
                raise reply.row.error("give the reply the 'id' of its prompt.")
            if prompt and item_id in by_id and not _is_asked(prompt, by_id[item_id]):
                raise reply.row.error(
                    f"its prompt is not that of '{item_id}' in the set '{set_name}'. Correct the ids, or the prompts."
                )
            for owner in [item_id] if item_id else by_prompt.get(_tidy(prompt or ""), []):
                if (owner, reply.turn) in found:
                    raise reply.row.error(f"a second reply to '{owner}', turn {reply.turn}. Keep one, or add a 'turn'.")
                found[owner, reply.turn] = Recorded(reply.text, reply.finish)
        turns = {item.id: range(1, len(item.turns) + 1) for item in items}
        lacking = [
            item_id if len(numbers) == 1 else f"{item_id} (turn {turn})"
            for item_id, numbers in turns.items()
            for turn in numbers
            if (item_id, turn) not in found
        ]
        if lacking:
            raise InputError(
                f"{self.spec.target} has no reply to {some(lacking)} of the set '{set_name}'. "
                "Add them, or leave this arm out of the set with 'arms'."
            )
        return {item_id: [found[item_id, turn] for turn in numbers] for item_id, numbers in turns.items()}

    @cached_property
    def _rows(self) -> list[ReplyRow]:
        rows = list(read_replies(self.workspace.path(self.spec.target)))
        arms = sorted({reply.row.label("arm") or "" for reply in rows})
        if self.spec.arm is None:
            if len(arms) > 1:
                raise InputError(f"{self.spec.target} holds the arms {some(arms)}. Choose one with 'arm'.")
            return rows
        if self.spec.arm not in arms:
            raise InputError(f"{self.spec.target} has no arm '{self.spec.arm}'. {suggest(self.spec.arm, arms)}")
        return [reply for reply in rows if reply.row.label("arm") == self.spec.arm]


def _is_asked(prompt: str, item: Item) -> bool:
    """A file may hold a prompt with its context or its template around it."""
    return any(_tidy(turn.prompt) in _tidy(prompt) for turn in item.turns)


def _tidy(prompt: str) -> str:
    return " ".join(normalise(prompt).split())
