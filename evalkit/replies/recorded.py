"""Matching a file's replies to a set's prompts."""

from collections import defaultdict
from collections.abc import Sequence

from evalkit.calls import Recorded
from evalkit.errors import InputError, some
from evalkit.models.file.backend import File
from evalkit.study.prompts import Item
from evalkit.text import normalise


def recorded_replies(file: File, set_name: str, items: Sequence[Item]) -> dict[str, list[Recorded]]:
    """Each item's replies, found by its id or, in rows without one, by its prompt."""
    rows = file.rows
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
            f"{file.spec.target} has no reply to {some(lacking)} of the set '{set_name}'. "
            "Add them, or leave this arm out of the set with 'arms'."
        )
    return {item_id: [found[item_id, turn] for turn in numbers] for item_id, numbers in turns.items()}


def _is_asked(prompt: str, item: Item) -> bool:
    """A file may hold a prompt with its context or its template around it."""
    return any(_tidy(turn.prompt) in _tidy(prompt) for turn in item.turns)


def _tidy(prompt: str) -> str:
    return " ".join(normalise(prompt).split())
