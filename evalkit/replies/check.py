"""Flags for any file of replies, a row at a time."""

from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evalkit.detectors import inspect
from evalkit.detectors.findings import evidence
from evalkit.readers.replies import read_replies, row_language

_REMEMBERED_TURNS = 50


def check(path: Path, lang: str | None = None) -> Iterator[dict[str, Any]]:
    """`lang` is for the rows that name none. A conversation's turns must follow one another."""
    earlier: deque[str] = deque(maxlen=_REMEMBERED_TURNS)
    conversation = None
    for reply in read_replies(path):
        row = reply.row
        item_id = row.id() or str(reply.position)
        if conversation != (conversation := (row.label("set"), row.label("arm"), item_id)) or reply.turn == 1:
            earlier.clear()
        context = row.label("context")
        inspection = inspect(
            reply.text,
            row_language(row) or lang,
            cut=reply.finish == "length",
            prompt=f"{context or ''}\n{row.label('prompt') or ''}",
            context=context,
            earlier=earlier,
        )
        earlier.append(reply.text)
        yield {
            "id": item_id,
            **({"arm": arm} if (arm := row.label("arm")) else {}),
            "turn": reply.turn,
            "flags": inspection.flags,
            "language": inspection.language.found,
            "language_share": inspection.language.share,
            "findings": [vars(found) | {"evidence": evidence(reply.text, found)} for found in inspection.findings],
        }
