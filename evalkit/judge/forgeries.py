"""Damaged copies that only a reader can tell: they keep length, capitals, punctuation and the prompt's words."""

import random
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import regex

from evalkit.detectors.facts import Expect
from evalkit.text import WORD, digest, words

# Words that share this many first letters are taken to share a stem.
_STEM = 4
# With less of it changed, a text may still make sense.
_RUINED = 0.3
_TRIES = 250
_LIKE_WORDS = 12
_SLIPS = 3
_LETTER = regex.compile(r"[\p{L}\p{M}]")
_DIGITS = regex.compile(r"\d")

# New words, by their place in the text.
_Changes = dict[int, str]


class Vocabulary:
    """A language's real words, in lower case, from its sound answers."""

    def __init__(self, texts: Iterable[str]) -> None:
        self.counts = Counter(word.lower() for text in texts for word in words(text) if _is_plain(word))
        self.by_shape: dict[str, list[str]] = defaultdict(list)
        self.by_stem: dict[str, list[str]] = defaultdict(list)
        for word in sorted(self.counts):
            self.by_shape[_shape(word)].append(word)
            self.by_stem[word[:_STEM]].append(word)


def _is_plain(word: str) -> bool:
    """No number, and no capital but the first."""
    return not _DIGITS.search(word) and word[1:] == word[1:].lower()


def _shape(word: str) -> str:
    """Its length, and any apostrophe in it."""
    return _LETTER.sub("x", word)


def _runs(text: str) -> list[set[Sequence[str]]]:
    """Its distinct runs of three letters, of six letters, and of two words."""
    lower = text.lower()
    shapes = ((text, 3), (lower, 6), (tuple(lower.split()), 2))
    return [{units[at : at + size] for at in range(len(units) - size + 1)} for units, size in shapes]


class Forger:
    """Each method gives a damaged copy of the text, or None where the text does not allow one."""

    def __init__(self, text: str, prompt: str, vocabulary: Vocabulary) -> None:
        self.text, self.prompt, self.vocabulary = text, prompt, vocabulary
        self.found = list(WORD.finditer(text))
        self.words = [word[0].lower() for word in self.found]
        self._used, self._prompts_runs = set(self.words), _runs(prompt)
        self._prompts_stems = {word[:_STEM] for word in words(prompt.lower())}

    @cached_property
    def _free(self) -> list[int]:
        """The places that may change."""
        return [at for at, word in enumerate(self.found) if _is_plain(word[0]) and self._is_unasked(word[0].lower())]

    @cached_property
    def _inner(self) -> list[int]:
        """Of those, the ones in small letters with only a blank on each side. A clause's edges give too much away."""

        def is_inner(word: regex.Match[str]) -> bool:
            before, after = self.text[max(0, word.start() - 2) : word.start()], self.text[word.end() : word.end() + 1]
            return bool(word[0] == word[0].lower() and WORD.search(before) and (after == " " or WORD.match(after)))

        return [at for at in self._free if is_inner(self.found[at])]

    def salad(self, smoother: bool = False, seed: str = "") -> str | None:
        """Other real words, as long and about as common. A word that comes twice is replaced alike."""
        chance, places = self._chance("salad", seed), defaultdict(list)
        for at in self._free:
            places[self.words[at]].append(at)
        options = {word: like for word in places if (like := self._words_like(word))}

        def with_another(changes: _Changes, word: str) -> _Changes:
            unused = [other for other in options[word] if other not in changes.values()]
            return changes | dict.fromkeys(places[word], chance.choice(unused)) if unused else changes

        first: _Changes = {}
        for word in options:
            first = with_another(first, word)
        return self._disguised(first, lambda changes: with_another(changes, chance.choice(list(options))), smoother)

    def long_salad(self) -> str | None:
        first, second = self.salad(seed="first"), self.salad(seed="second")
        return first and second and f"{first} {second}"

    def scrambled(self, smoother: bool) -> str | None:
        """Its own words in another order. Short ones change places with short ones, which keeps the rhythm."""
        chance, by_size = self._chance("scrambled"), defaultdict(list)
        for at in self._inner:
            by_size[min(len(self.words[at]) // 2, 3)].append(at)

        groups = [places for places in by_size.values() if len(places) > 1]

        def with_a_swap(changes: _Changes) -> _Changes:
            one, other = chance.sample(chance.choice(groups), 2)
            return changes | {one: changes[other], other: changes[one]}

        first: _Changes = {}
        for places in groups:
            ring = chance.sample(places, len(places))
            first |= {at: self.words[other] for at, other in zip(ring, ring[1:] + ring[:1], strict=True)}
        return self._disguised(first, with_a_swap, smoother)

    def swapped(self) -> str | None:
        """A few pairs of neighbours change places."""
        inner, changes = set(self._inner), dict[int, str]()
        for at in self._chance("swapped").sample(self._inner, len(inner)):
            pair = {at, at + 1}
            if pair <= inner and pair.isdisjoint(changes) and self.words[at] != self.words[at + 1]:
                changes |= {at: self.words[at + 1], at + 1: self.words[at]}
            if len(changes) == 2 * _SLIPS:
                break
        return self._with(changes) if changes else None

    def word_form(self) -> str | None:
        """A few words get another real form of their stem, as near to their length as there is."""
        chance, options = self._chance("word_form"), []
        for at in self._free:
            word = self.words[at]
            for other in self.vocabulary.by_stem.get(word[:_STEM], ()):
                stem = max(_STEM, len(word) - 2, len(other) - 2)
                if (
                    other != word
                    and other[:stem] == word[:stem]
                    and _shape(other).strip("x") == _shape(word).strip("x")
                ):
                    options.append((abs(len(other) - len(word)), chance.random(), at, other))
        changes: _Changes = {}
        for _, _, at, other in sorted(options):
            if len(changes) < _SLIPS:
                changes.setdefault(at, other)
        return self._with(changes) if changes else None

    def facts(self, expect: Expect) -> list[str]:
        """The words without which the text is no longer the expected answer."""
        unasked = [word for word in dict.fromkeys(found[0] for found in self.found) if self._is_unasked(word.lower())]
        # Names and numbers, as far as the script shows which those are.
        names = [word for word in unasked if len(word) > 1 and not word[0].islower()]
        return [word for word in names if expect.met_by(self._replaced(word, "?")) is False]

    def wrong_fact(self, expect: Expect, others: Sequence[str]) -> str | None:
        """The fact gives way to another question's: a name for a name, and a number for a number."""
        for fact in self.facts(expect):
            like = [word for word in others if _sort(word) == _sort(fact) and self._is_unasked(word.lower())]
            for other in sorted(like, key=lambda word: (abs(len(word) - len(fact)), digest(word, fact))):
                if expect.met_by(wrong := self._replaced(fact, other)) is False:
                    return wrong
        return None

    def _chance(self, *purpose: str) -> random.Random:
        return random.Random(digest(self.text, purpose))

    def _is_unasked(self, word: str) -> bool:
        return word[:_STEM] not in self._prompts_stems

    def _words_like(self, word: str) -> list[str]:
        """With its ending if possible, since real sentences repeat their endings."""
        counts, same_shape = self.vocabulary.counts, self.vocabulary.by_shape.get(_shape(word), [])
        others = [other for other in same_shape if other not in self._used and self._is_unasked(other)]
        self._chance(word).shuffle(others)
        return sorted(others, key=lambda other: (other[-2:] != word[-2:], abs(counts[other] - counts[word])))[
            :_LIKE_WORDS
        ]

    def _disguised(self, changes: _Changes, varied: Callable[[_Changes], _Changes], smoother: bool) -> str | None:
        """Real text repeats itself and its prompt more than salad does, and counting could tell them apart by that.

        So the copy is varied until it is at least as smooth as the text by every count, or else at most as smooth.
        """
        if not self._ruins(changes):
            return None
        own = self._smoothness(self.text)

        def shortfall(tried: _Changes) -> int:
            leads = [count - real for count, real in zip(self._smoothness(self._with(tried)), own, strict=True)]
            return sum(max(0, -lead if smoother else lead) for lead in leads)

        least = shortfall(changes)
        for _ in range(_TRIES):
            if not least:
                break
            if self._ruins(tried := varied(changes)) and (found := shortfall(tried)) <= least:
                changes, least = tried, found
        return None if least else self._with(changes)

    def _ruins(self, changes: _Changes) -> bool:
        return sum(word != self.words[at] for at, word in changes.items()) >= max(_SLIPS, _RUINED * len(self.words))

    def _smoothness(self, text: str) -> list[int]:
        runs = _runs(text)
        packed = [len(zlib.compress(whole.encode())) for whole in (text, f"{self.prompt} {text}")]
        shared = [len(ours & asked) for ours, asked in zip(runs, self._prompts_runs, strict=True)]
        return [*shared, *(-size for size in (*map(len, runs), *packed))]

    def _with(self, changes: _Changes) -> str:
        places = iter(range(len(self.found)))

        def changed(old: regex.Match[str]) -> str:
            new = changes.get(next(places), old[0])
            return new[0].title() + new[1:] if old[0][0].isupper() else new

        return WORD.sub(changed, self.text)

    def _replaced(self, old: str, new: str) -> str:
        return self._with({at: new for at, word in enumerate(self.words) if word == old.lower()})


def _sort(word: str) -> tuple[bool, bool]:
    return word[0].isdigit(), word[0].isupper()
