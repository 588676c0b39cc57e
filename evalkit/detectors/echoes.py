"""A reply that copies its prompt, its context or an earlier reply."""

from collections.abc import Sequence

from evalkit.detectors.findings import Finding
from evalkit.text import WORD, fold, words

RUN_WORDS = 8
OVER_QUOTING_WORDS = 30
ECHO_WORDS = 5


def _copied(text: str, source: str) -> tuple[int, int, int, int]:
    """How many words stand in runs that the source has too, of how many, and from where to where."""
    found = list(WORD.finditer(text))
    own, theirs = [fold(word[0]) for word in found], WORD.findall(fold(source))
    runs = {tuple(theirs[i : i + RUN_WORDS]) for i in range(len(theirs) - RUN_WORDS + 1)}
    copied = {i + k for i in range(len(own)) if tuple(own[i : i + RUN_WORDS]) in runs for k in range(RUN_WORDS)}
    return (len(copied), len(own), found[min(copied)].start(), found[max(copied)].end()) if copied else (0, 1, 0, 0)


def find_echo(text: str, prompt: str, cut: bool) -> Finding | None:
    """The prompt given back, which would pass for a fluent reply. An answer adds a word, or drops the instruction."""
    if len(text) > 3 * len(prompt):
        return None
    own, asked = words(fold(text)), words(fold(prompt))
    if cut:
        own, asked = own[:-1], asked[: max(len(own) - 1, RUN_WORDS)]
    said, given = set(own), set(asked)
    if len(given) >= ECHO_WORDS and {asked[0], asked[-1]} <= said <= given and len(said) >= 0.85 * len(given):
        return Finding("echo", "repeats the prompt", 0, len(text))
    return None


def find_over_quoting(text: str, context: str) -> Finding | None:
    """Most of the reply is the context, word for word. Quoting the one sentence that answers is fine."""
    copied, total, start, end = _copied(text, context)
    if copied >= OVER_QUOTING_WORDS and copied > 0.6 * total:
        return Finding("over_quoting", "copies the context", start, end)
    return None


def find_repeated_turn(text: str, earlier: Sequence[str]) -> Finding | None:
    """The same reply again, or nearly. A short one, such as "You're welcome", can be right twice."""
    if not earlier:
        return None
    pieces = text.split()
    for number, reply in enumerate(earlier, 1):
        if len(set(pieces) & set(reply.split())) < 0.7 * len(set(pieces)):
            continue
        copied, total, start, end = _copied(text, reply)
        if copied > 0.9 * total:
            return Finding("repeated_turn", f"repeats turn {number}", start, end)
    return None
