"""Matching a file's replies, or a published folder's, to a set's prompts."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from itertools import product

from evalkit.calls import Recorded, Reply
from evalkit.errors import InputError, some
from evalkit.models.file.backend import File
from evalkit.models.file.published import PublishedArm, PublishedSet
from evalkit.readers.replies import ReplyRow
from evalkit.replies.asked import PromptIndex, is_asked
from evalkit.study.prompts import Item
from evalkit.study.spec import Study

log = logging.getLogger(__name__)


def published_replies(arm: PublishedArm, study: Study, set_name: str) -> dict[str, list[Reply]]:
    """Each item's replies, from the published set that asked exactly the same."""
    entry, items = study.spec.sets[set_name], study.sets[set_name].items

    def published_ids(published: PublishedSet) -> dict[str, str | None]:
        return {item.id: published.find(item.id, item.system, [turn.message for turn in item.turns]) for item in items}

    def fit(published: PublishedSet) -> tuple[int, bool, bool]:
        """A study can ask the same prompts in several sets, with other settings."""
        alike = (published.settings, published.system) == (entry.settings.model_dump(), entry.system)
        return sum(map(bool, published_ids(published).values())), alike, published.name == set_name

    source = max(arm.sets, key=fit)
    ids = published_ids(source)
    if others := [item_id for item_id, found in ids.items() if not found]:
        raise InputError(
            f"{arm.folder} was not asked {some(others)} of the set '{set_name}', or not in the same words. "
            f"Use its prompts, {arm.folder / source.prompts_file}, or leave this arm out of the set with 'arms'."
        )
    return {item_id: arm.replies(source, found) for item_id, found in ids.items() if found}


def recorded_replies(file: File, set_name: str, items: Sequence[Item]) -> dict[str, list[Recorded]]:
    """Each item's replies, found by its id or, in rows without one, by its prompt."""
    rows = file.rows
    if any(reply.row.label("set") == set_name for reply in rows):
        rows = [reply for reply in rows if reply.row.label("set") in (set_name, None)]
    found = _by_id(rows, set_name, items)
    _add_by_prompt(found, rows, items)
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
    replies = {item_id: [found[item_id, turn] for turn in numbers] for item_id, numbers in turns.items()}
    if all(replies[item.id][-1].text.strip() == item.turns[-1].reference for item in items):
        log.warning(f"Every reply in {file.spec.target} is the reference itself. Is it a file of gold answers?")
    return {item_id: [Recorded(reply.whole, reply.finish) for reply in given] for item_id, given in replies.items()}


# By item and turn.
Found = dict[tuple[str, int], ReplyRow]


def _by_id(rows: Sequence[ReplyRow], set_name: str, items: Sequence[Item]) -> Found:
    by_id = {item.id: item for item in items}
    found: Found = {}
    for reply in rows:
        if item_id := reply.row.id():
            if reply.row.label("prompt") and item_id in by_id and not is_asked(reply.row, by_id[item_id]):
                raise reply.row.error(
                    f"its prompt is not that of '{item_id}' in the set '{set_name}'. Correct the ids, or the prompts."
                )
            _add(found, item_id, reply)
    zero = found.get(("0", 1))
    if zero and not zero.row.label("prompt") and "0" not in by_id and items[0].id == "1":
        raise zero.row.error(
            f"these ids count from 0, but those of the set '{set_name}' count from 1. "
            "Give both files the same ids, or give each reply its 'prompt' and no id."
        )
    return found


def _add_by_prompt(found: Found, rows: Sequence[ReplyRow], items: Sequence[Item]) -> None:
    index = PromptIndex(items)
    groups = defaultdict(list)
    for reply in rows:
        if reply.row.id():
            continue
        if not reply.row.label("prompt"):
            raise reply.row.error("give the reply the 'id' of its prompt.")
        groups[index.owners(reply.row), reply.turn].append(reply)
    for (owners, _), replies in groups.items():
        # The repeats of one prompt have a reply each, or else share the only one.
        pairs = zip(owners, replies, strict=True) if len(owners) == len(replies) else product(owners, replies)
        for owner, reply in pairs:
            _add(found, owner, reply)


def _add(found: Found, item_id: str, reply: ReplyRow) -> None:
    if (item_id, reply.turn) in found:
        raise reply.row.error(f"a second reply to '{item_id}', turn {reply.turn}. Keep one, or add a 'turn'.")
    found[item_id, reply.turn] = reply
