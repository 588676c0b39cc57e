"""Whether what a model wrote can stand in a set."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher

from evalkit.calls import Reply
from evalkit.detectors import inspect
from evalkit.language.scripts import latin_length
from evalkit.text import fold, words

REPEAT = "a repeat"
_SHORTEST_PROMPT = 10
_ALIKE = 0.8
_LABEL = re.compile(r"\A\W*(message|user|prompt|question)\W*:\**\s*", re.I)
_QUOTED = re.compile(r'["“«]([^"“”«»]*)["”»]')
# A slot left to fill, both sides of a dialogue, or the opening of an answer.
_NO_MESSAGE = re.compile(
    r"\[[^\]\d]{3,40}\]|^\W*(assistant|answer|ai)\W*:|\A(sure|certainly|of course)\b|\Ahere('s| is| are) .*:",
    re.I | re.M,
)
_AS_AN_AI = re.compile(r"\bas an ai\b", re.I)
_FAULTS = {"wrong_language": "the wrong language", "loop": "a loop", "corrupt": "corrupt text", "empty": "no text"}


def tidied(message: str) -> str:
    """Without the label or the quotation marks that models put around a message."""
    message = _LABEL.sub("", message.strip())
    return quoted[1].strip() if (quoted := _QUOTED.fullmatch(message)) else message


def reply_fault(reply: Reply, lang: str) -> str | None:
    if reply.finish != "stop":
        return "cut off by --max-tokens" if reply.cut else "refused"
    if _AS_AN_AI.search(reply.text):
        return "refused"
    return next((_FAULTS[flag] for flag in inspect(reply.text, lang).flags if flag in _FAULTS), None)


def reference_fault(reply: Reply, lang: str, message: str) -> str | None:
    return reply_fault(reply, lang) or (REPEAT if is_repeat(reply.text, [message]) else None)


def message_fault(message: str, instruction: str, seen: Iterable[str]) -> str | None:
    if latin_length(message) < _SHORTEST_PROMPT or _NO_MESSAGE.search(message) or fold(instruction) in fold(message):
        return "not a user's message"
    return REPEAT if is_repeat(message, seen) else None


def is_repeat(message: str, seen: Iterable[str]) -> bool:
    matcher = SequenceMatcher(None, [], words(fold(message)), autojunk=False)
    for other in seen:
        matcher.set_seq1(words(fold(other)))
        if matcher.quick_ratio() >= _ALIKE and matcher.ratio() >= _ALIKE:
            return True
    return False
