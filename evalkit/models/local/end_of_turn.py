"""Learning from a chat template how a reply ends, where the model's config does not say."""

import re
from dataclasses import dataclass

from evalkit.calls import Message
from evalkit.errors import InputError
from evalkit.models.local.template import ChatFormat
from evalkit.models.thinking import CHANNEL, END_RESPONSE

_ANSWER, _NEXT = "evalkit0answer", "evalkit0next"
_TURNS = (Message("user", "Hello"), Message("assistant", _ANSWER), Message("user", _NEXT))
_TAG = re.compile(r"<[^<>\s]+>|\[[^\[\]\s]+\]")
# Anything shorter would also cut ordinary text.
_SHORTEST = 3


@dataclass(frozen=True)
class EndOfTurn:
    # As text, since a tokenizer that was never given the marker spells it in several tokens.
    text: str
    # False if the template also writes a token that the config does stop at, or only opens the user's turn.
    export_runs_on: bool


def unlisted_end(chat: ChatFormat, stop: tuple[str, ...]) -> EndOfTurn | None:
    """The template's end of turn, unless the model's config or the user's `stop` already ends a reply there."""
    if chat.plain or not chat.source:
        return None
    try:
        at_end = _after_answer(chat, _TURNS[:2])
        # Between turns, Harmony writes the <|end|> that also closes its analysis.
        between = at_end if CHANNEL in chat.source else _after_answer(chat, _TURNS)
    except InputError:
        return None
    marker = _first_marker(chat, between)
    vocabulary = chat.vocabulary
    known = [vocabulary.piece(token).decode(errors="replace") for token in vocabulary.stop_ids if token >= 0]
    known = [text.strip() for text in (*known, *stop) if text.strip()]
    if len(marker) < _SHORTEST or marker.strip().startswith(tuple(known)):
        return None
    if CHANNEL in chat.source and marker == "<|end|>":
        return None
    closes_a_reply = at_end.strip().startswith(marker.strip())
    return EndOfTurn(marker, closes_a_reply and not any(text in between for text in known))


def _after_answer(chat: ChatFormat, turns: tuple[Message, ...]) -> str:
    written = chat.apply(turns, generation_prompt=turns[-1].role == "user")
    return written.partition(_ANSWER)[2].partition(_NEXT)[0].removeprefix(END_RESPONSE)


def _first_marker(chat: ChatFormat, written: str) -> str:
    text = written.lstrip()
    if token := chat.controls.match(text) or _TAG.match(text):
        return token[0]
    # Words such as "User:" or "###" count only with the line breaks that the template puts around them.
    line, newline, _ = chat.controls.split(text)[0].partition("\n")
    if not line:
        return ""
    before = "\n" if "\n" in written.removesuffix(text) else ""
    return before + (line + newline if newline else line.rstrip())
