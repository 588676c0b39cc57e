"""A reply that copies its prompt, its context, an earlier reply or the reply to another prompt."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from evalkit.detectors.findings import Finding
from evalkit.language.scripts import SENTENCE_ENDS
from evalkit.text import WORD, fold, words

RUN_WORDS = 8
OVER_QUOTING_WORDS = 30
ECHO_WORDS = 5
# Fewer words than this are often a whole, right answer: a name, a label, a greeting.
PHRASE_WORDS = 3
STOCK_PROMPTS = 3
_OPENING = re.compile(rf"[^\n:{SENTENCE_ENDS}]*(.?)", re.S)


@dataclass(frozen=True)
class _Copied:
    """The part of a text that stands in runs of words that a source has too."""

    words: int
    # The number of words in the whole text.
    total: int
    start: int
    end: int


def _copied(text: str, source: str) -> _Copied:
    found = list(WORD.finditer(text))
    text_words = [fold(word[0]) for word in found]
    source_words = words(fold(source))
    source_runs = {tuple(source_words[i : i + RUN_WORDS]) for i in range(len(source_words) - RUN_WORDS + 1)}
    positions: set[int] = set()
    for i in range(len(text_words)):
        if tuple(text_words[i : i + RUN_WORDS]) in source_runs:
            positions.update(range(i, i + RUN_WORDS))
    if not positions:
        return _Copied(0, len(text_words), 0, 0)
    return _Copied(len(positions), len(text_words), found[min(positions)].start(), found[max(positions)].end())


def find_echo(text: str, prompt: str, cut: bool) -> Finding | None:
    """The prompt given back, which would pass for a fluent reply.

    A real answer has a word that the prompt lacks, or leaves out the instruction at the prompt's start or end.
    """
    if len(text) > 3 * len(prompt):
        return None
    reply_words, prompt_words = words(fold(text)), words(fold(prompt))
    if cut:
        # The last word may be incomplete, and the reply can only have echoed the start of the prompt.
        reply_words = reply_words[:-1]
        prompt_words = prompt_words[: max(len(reply_words), RUN_WORDS)]
    said, given = set(reply_words), set(prompt_words)
    if len(given) < ECHO_WORDS:
        return None
    adds_nothing = said <= given
    has_both_ends = prompt_words[0] in said and prompt_words[-1] in said
    if adds_nothing and has_both_ends and len(said) >= 0.85 * len(given):
        return Finding("echo", "repeats the prompt", 0, len(text))
    return None


def find_short_echo(text: str, prompt: str, reference: str | None) -> Finding | None:
    """A few words of the instruction. Words that are picked out of a prompt can also be its answer."""
    if len(text) > len(prompt) + 2:
        return None
    said, given = _phrase(text), _phrase(prompt)
    if len(said.split()) < PHRASE_WORDS or said not in given:
        return None
    if reference:
        # The reference tells whether the answer is to be found in the prompt.
        wanted = _phrase(reference)
        new_words = set(wanted.split()) - set(given.split())
        echoes = said not in wanted and len(new_words) > len(set(wanted.split())) / 2
    else:
        opening = _OPENING.match(prompt)
        assert opening
        # An opening sentence with more after it may be a passage, and a greeting may be returned whole.
        instructs = opening[1] in ("?", ":") or (_phrase(opening[0]) == given and said != given)
        echoes = instructs and _phrase(opening[0]).startswith(said)
    return Finding("echo", "repeats part of the prompt", 0, len(text)) if echoes else None


def _phrase(text: str) -> str:
    """With a blank at each end, so that one phrase is found in another only as whole words."""
    return f" {' '.join(words(fold(text)))} "


def stock_replies(answered: Iterable[tuple[str, str, str | None]]) -> frozenset[str]:
    """Of one arm's replies, each with its prompt and its reference: those that it gives whatever it is asked."""
    asked: dict[str, dict[str, str | None]] = defaultdict(dict)
    for text, prompt, reference in answered:
        asked[text.strip()][prompt] = reference
    stock = set()
    for text, by_prompt in asked.items():
        if not text or len(by_prompt) < STOCK_PROMPTS:
            continue
        references = [_phrase(reference) for reference in by_prompt.values() if reference]
        if len(references) >= STOCK_PROMPTS:
            # Where the references repeat, or hold the reply, it is one of a few labels.
            all_differ = len(set(references)) > 0.8 * len(references)
            is_stock = all_differ and sum(_phrase(text) in wanted for wanted in references) < len(references) / 2
        else:
            is_stock = len(words(text)) >= PHRASE_WORDS
        if is_stock:
            stock.add(text)
    return frozenset(stock)


def find_over_quoting(text: str, context: str) -> Finding | None:
    """Most of the reply is the context, word for word. Quoting the one sentence that answers is fine."""
    copied = _copied(text, context)
    if copied.words >= OVER_QUOTING_WORDS and copied.words > 0.6 * copied.total:
        return Finding("over_quoting", "copies the context", copied.start, copied.end)
    return None


def find_repeated_turn(text: str, earlier: Sequence[str]) -> Finding | None:
    """The same reply again, or nearly. A short one, such as "You're welcome", can be right twice."""
    if not earlier:
        return None
    pieces = set(text.split())
    for number, reply in enumerate(earlier, 1):
        # This quick test rules out most replies.
        if len(pieces & set(reply.split())) < 0.7 * len(pieces):
            continue
        copied = _copied(text, reply)
        if copied.words > 0.9 * copied.total:
            return Finding("repeated_turn", f"repeats turn {number}", copied.start, copied.end)
    return None
