"""The text from which a language can be learnt. It never includes the replies that are being checked."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from evalkit.detectors.findings import Code
from evalkit.detectors.identifier import MIN_LETTERS, in_scripts, is_plain_english, segments, size
from evalkit.language.codes import scripts_of

if TYPE_CHECKING:
    from evalkit.detectors.learning import Learnt

# In letters: the least that is worth learning from, and the most that is used of each kind of text.
MIN_LESSON = 1000
MAX_LESSON = 100_000


@dataclass(frozen=True)
class Lesson:
    lang: str
    samples: tuple[str, ...] = ()
    references: tuple[str, ...] = ()
    # These may be in another language than the replies that they ask for.
    prompts: tuple[str, ...] = ()

    @cached_property
    def scripts(self) -> tuple[str, ...]:
        """Those of the code, unless the user's own texts show that the language is written otherwise."""
        scripts = scripts_of(self.lang)
        sampled = [w for w in _sentences(self.samples or self.references) if not is_plain_english(w, self.lang)]
        fitting = sum(in_scripts(words, scripts) for words in sampled)
        return () if _is_enough(sampled) and fitting < len(sampled) / 2 else scripts

    @cached_property
    def learnt(self) -> Learnt | None:
        """None if there is too little text."""
        return _learn(self) if self.samples or self.references or self.prompts else None

    @property
    def has_enough_samples(self) -> bool:
        return _is_enough(self.usable(self.samples))

    def usable(self, texts: Iterable[str]) -> list[str]:
        return [w for w in _sentences(texts) if in_scripts(w, self.scripts) and not is_plain_english(w, self.lang)]


@lru_cache(maxsize=64)
def _learn(lesson: Lesson) -> Learnt | None:
    # numpy is slow to import, and most commands never get here.
    from evalkit.detectors.learning import in_no_known_language, learn

    trusted = lesson.usable(lesson.samples) + lesson.usable(lesson.references)
    prompts = in_no_known_language(lesson.lang, lesson.usable(lesson.prompts))
    sentences = list(dict.fromkeys(trusted + prompts))
    return learn(lesson.lang, sentences) if _is_enough(sentences) else None


def _is_enough(sentences: list[str]) -> bool:
    return len(sentences) > 1 and sum(map(size, sentences)) >= MIN_LESSON


def _sentences(texts: Iterable[str]) -> list[str]:
    """Each once, so that a template counts for little."""
    found: dict[str, None] = {}
    letters = 0
    for text in texts:
        for segment in segments(Code(text)):
            if segment.size >= MIN_LETTERS // 2 and segment.words not in found:
                found[segment.words] = None
                letters += segment.size
            if letters >= MAX_LESSON:
                return list(found)
    return list(found)
