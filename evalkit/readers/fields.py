"""Fields that files of prompts and of replies share."""

import ast
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from evalkit.language.codes import language_code
from evalkit.readers.columns import Row, as_text

ID_NAMES = ["question_id", "uid", "prompt_id", "qid", "uuid", "idx"]
LANG_NAMES = ["language"]
MESSAGES_NAMES = ["conversations", "conversation"]
_SHAREGPT_ROLES = {"human": "user", "gpt": "assistant", "chatgpt": "assistant", "model": "assistant"}
_OPENS_AS_DATA = re.compile(r"\s*[\[{]")


def unpacked(cell: Any) -> Any:
    """A table's cell holds a list or an object as JSON or, from pandas, as Python. Anything else stays as it is."""
    if isinstance(cell, str) and _OPENS_AS_DATA.match(cell):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return parse(cell.strip())
    return cell


def as_messages(cell: Any) -> list[Any] | None:
    match listed := unpacked(cell):
        case [{"role": _, "content": _} | {"from": _, "value": _}, *_]:
            return list(listed)
    return None


def messages(row: Row, listed: list[Any]) -> Iterator[tuple[str, str]]:
    """Each role and text, from OpenAI's style or ShareGPT's."""
    for message in listed:
        match message:
            case {"role": str(role), "content": content} | {"from": str(role), "value": content}:
                role = role.strip().lower()
                yield _SHAREGPT_ROLES.get(role, role), content_text(row, content)
            case _:
                raise row.error("each message needs a 'role' and a 'content', or a 'from' and a 'value'.")


def said_by(role: str, row: Row, listed: list[Any]) -> list[str]:
    return [text for speaker, text in messages(row, listed) if speaker == role]


def content_text(row: Row, content: Any) -> str:
    match content:
        case str() | int() | float():
            return as_text(content)
        case {"answer": inner} | {"content": inner} | {"text": inner}:
            return content_text(row, inner)
        case list():
            return "".join(content_text(row, part) for part in content)
    raise row.error("a message holds something other than text.")


def row_language(row: Row) -> str | None:
    written = row.label("lang")
    try:
        return language_code(written) if written else None
    except ValueError as error:
        raise row.error(f"{error}.") from None
