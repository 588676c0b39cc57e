"""Files of replies: ours, MT-Bench's, Arena-Hard's, AlpacaEval's and OpenAI-style messages."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evalkit.language.codes import language_code
from evalkit.readers.rows import Columns, Row, as_text, read_rows
from evalkit.text import ends_mid_letter

ID_NAMES = ["question_id", "uid", "prompt_id", "qid", "uuid", "idx"]
LANG_NAMES = ["language"]
_REPLIES = Columns(
    {
        "text": ["reply", "response", "output", "answer", "completion", "prediction", "generation", "content"],
        "choices": [],
        "messages": [],
        "id": ID_NAMES,
        "turn": [],
        "lang": LANG_NAMES,
        "prompt": ["instruction", "question"],
        "context": [],
        "finish": ["finish_reason"],
        "arm": [],
        "set": [],
    },
    main=["text", "choices", "messages"],
    # Beside another of these, `answer` is usually the right answer, and not the model's.
    strict=True,
)


@dataclass(frozen=True)
class ReplyRow:
    row: Row
    position: int
    turn: int
    text: str
    finish: str


def read_replies(path: Path) -> Iterator[ReplyRow]:
    for position, row in enumerate(read_rows(path, _REPLIES), 1):
        first_turn = row.count("turn")
        if first_turn == 0:
            raise row.error("'turn' counts 1, 2, 3 and so on.")
        written = (row.label("finish") or "").lower()
        for turn, text in enumerate(_texts(row), first_turn or 1):
            yield ReplyRow(row, position, turn, text, "length" if _was_cut(text, written) else "stop")


def _was_cut(text: str, finish: str) -> bool:
    if finish:
        return finish in ("length", "max_tokens", "context")
    # The file does not say how the reply ended, but half a letter at its end shows that it was cut.
    return ends_mid_letter(text)


def _texts(row: Row) -> list[str]:
    match row.fields:
        case {"text": None}:
            raise row.error("'text' is null. Write \"\" for an empty reply, or make the reply again.")
        case {"text": _}:
            return [row.text("text") or ""]
        case {"choices": [{"turns": list(turns)}, *_]}:
            return [content_text(row, turn) for turn in turns]
        case {"messages": list()}:
            replies = [text for role, text in messages(row) if role == "assistant"]
            if replies:
                return replies
    raise row.error("there is no reply here. Give the row a 'text'.")


def messages(row: Row, name: str = "messages") -> Iterator[tuple[str, str]]:
    for message in row.fields[name]:
        match message:
            case {"role": str(role), "content": content}:
                yield role.strip().lower(), content_text(row, content)
            case _:
                raise row.error("each message needs a 'role' and a 'content'.")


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
