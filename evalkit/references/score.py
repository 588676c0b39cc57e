"""How close one reply is to its reference. No number here is fitted to anybody's votes."""

from collections.abc import Collection
from typing import NamedTuple

import regex

from evalkit.stats.chrf import chrf
from evalkit.text import fold

# Covering the reference counts for more than keeping to it, because a good reply may say more.
_BETA = 3
# Not `corrupt`: a reply with one stray letter is still an answer.
_NO_ANSWER = frozenset({"loop", "echo", "same_reply", "empty", "wrong_language"})
_NO_ANSWER_FACTOR = 0.1
_PUNCTUATION = regex.compile(r"\p{P}+")


class Compared(NamedTuple):
    reply: str
    reference: str
    flags: list[str]
    prompt: str

    def size(self) -> int:
        return len(self.reply) + len(self.reference)


def reference_scores(batch: list[Compared]) -> list[float]:
    return [reference_score(*compared) for compared in batch]


def reference_score(reply: str, reference: str, flags: Collection[str], prompt: str = "") -> float:
    """From 0 to 1."""
    # A reference such as "?" has nothing else to compare.
    tidy = _without_punctuation if _without_punctuation(reference).strip() else fold
    reply, reference, prompt = tidy(reply), tidy(reference), tidy(prompt)
    # Anyone can repeat the question's words. But an answer that adds less than was asked may be a choice among them,
    # a summary or a correction, and there they count.
    if len(added := _without(prompt, reference)) > len(prompt):
        reply, reference = _without(prompt, reply), added
    overlap = chrf(reply, reference, _BETA)
    return round(overlap if is_an_answer(flags) else overlap * _NO_ANSWER_FACTOR, 10)


def is_an_answer(flags: Collection[str]) -> bool:
    return _NO_ANSWER.isdisjoint(flags)


def _without(prompt: str, text: str) -> str:
    asked = set(prompt.split())
    return " ".join(word for word in text.split() if word not in asked)


def _without_punctuation(text: str) -> str:
    return _PUNCTUATION.sub("", fold(text))
