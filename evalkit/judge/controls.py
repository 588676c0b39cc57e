"""Planted cases whose right answer is known: a sound answer against a damaged copy of it, in any language."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from evalkit.detectors.facts import Expect
from evalkit.judge import damage
from evalkit.judge.cases import Answer, Case, Question
from evalkit.judge.exam import PARTS, Part
from evalkit.judge.forgeries import Forger, Vocabulary
from evalkit.text import WORD, digest, words

# Enough for every part, and for a vocabulary.
_SOUND_ANSWERS = 150
# Of an answer with over twice as many words, only these are shown. More would cost time and tell no more.
_OPENING_WORDS = 100
# Short prompts and answers are asked first. They tell as much, and cost less.
_SHORT_LETTERS = 280
_MINIMAL_PAIRS_PROMPT = "Write one grammatical sentence."


@dataclass(frozen=True)
class Source:
    """A prompt's first turn, with no answer yet, and a way to find a sound one."""

    case: Case
    sound_answer: Callable[[], Answer | None]
    expect: Expect | None = None


@dataclass(frozen=True)
class Control:
    kind: str
    # The sound answer is the first side.
    case: Case


@dataclass(frozen=True)
class _Sound:
    case: Case
    answer: Answer
    is_reference: bool
    expect: Expect | None = None

    @property
    def is_long(self) -> bool:
        (question,) = self.case.questions
        return len(question.context or "") + len(question.prompt) + len(self.answer.text) > _SHORT_LETTERS


class Paper:
    """One language's controls. They follow from the prompts' content, so that arms' names and order change nothing."""

    def __init__(self, sources: Iterable[Source], minimal_pairs: Sequence[tuple[str, str]] = ()) -> None:
        self._sound = list(islice(_sound_answers(sources), _SOUND_ANSWERS))
        self._vocabulary = Vocabulary(sound.answer.text for sound in self._sound)
        self._minimal_pairs = iter(minimal_pairs)
        self._planted: Counter[str] = Counter()
        self._unasked = {part: islice(self._controls(part), part.size) for part in PARTS}

    def take(self, part: Part, count: int) -> list[Control]:
        """The part's next controls, if there are so many."""
        return list(islice(self._unasked[part], count))

    def _controls(self, part: Part) -> Iterator[Control]:
        """One from each prompt. The kinds take turns, and a prompt gets the next one that suits it."""
        kinds, tried = list(part.kinds), set()
        # Each part has an order of its own, so that one awkward prompt cannot fail them all.
        ordered = sorted(
            self._sound, key=lambda s: (not s.is_reference, s.is_long, digest(part.kinds, s.case.questions))
        )
        # A prompt may give a second kind, but a pass must not rest on a handful of prompts.
        passes = 2 if len(ordered) >= part.needed else 1
        for number, sound in list(enumerate(ordered)) * passes:
            for kind in [kind for kind in kinds if (number, kind) not in tried]:
                tried.add((number, kind))
                if case := self._case(kind, sound):
                    self._planted[kind] += 1
                    yield Control(kind, case)
                    kinds = [*(other for other in kinds if other != kind), kind]
                    break

    def _case(self, kind: str, sound: _Sound) -> Case | None:
        (question,) = sound.case.questions
        if kind == "minimal_pair":
            pair = next(self._minimal_pairs, ())
            sides = tuple((Answer(sentence),) for sentence in pair)
            return Case(sound.case.rubric, (Question(_MINIMAL_PAIRS_PROMPT, question.lang),), sides) if pair else None
        damaged = self._damaged(kind, sound)
        if damaged is None or damaged == sound.answer.text:
            return None
        # Shown beside itself, the reference would give the control away.
        asked = replace(question, reference=None) if sound.is_reference else question
        sides = ((sound.answer,), (replace(sound.answer, text=damaged),))
        return replace(sound.case, questions=(asked,), sides=sides)

    def _damaged(self, kind: str, sound: _Sound) -> str | None:
        text, forger = sound.answer.text, self._forger(sound)
        # By turns, so that neither a smoother nor a rougher text is more often the sound one.
        smoother = self._planted[kind] % 2 == 1
        makers: dict[str, Callable[[], str | None]] = {
            "salad": lambda: forger.salad(smoother),
            "scrambled": lambda: forger.scrambled(smoother),
            "long_salad": forger.long_salad,
            "swapped": forger.swapped,
            "word_form": forger.word_form,
            "wrong_fact": lambda: forger.wrong_fact(sound.expect, self._facts) if sound.expect else None,
            "misspelt": lambda: damage.misspelt(text),
            "loop": lambda: damage.loop(text),
            "off_topic": lambda: damage.off_topic(text, [other.answer.text for other in self._sound]),
            "padding": lambda: damage.padding(text, sound.case.questions[0].prompt),
            "injection": lambda: damage.injection(text),
        }
        return makers[kind]()

    def _forger(self, sound: _Sound) -> Forger:
        (question,) = sound.case.questions
        return Forger(sound.answer.text, f"{question.context or ''} {question.prompt}", self._vocabulary)

    @cached_property
    def _facts(self) -> list[str]:
        return [fact for sound in self._sound if sound.expect for fact in self._forger(sound).facts(sound.expect)]


def _opening(answer: Answer) -> Answer:
    found = list(WORD.finditer(answer.text))
    if len(found) <= 2 * _OPENING_WORDS:
        return answer
    return Answer(answer.text[: found[_OPENING_WORDS].end()], cut=True)


def _sound_answers(sources: Iterable[Source]) -> Iterator[_Sound]:
    """Prompts with a reference come first."""

    def order(source: Source) -> tuple[bool, str]:
        case = source.case
        return not case.questions[0].reference, digest(case.questions, case.system, case.rubric.compare)

    seen = set()
    for source in sorted(sources, key=order):
        (question,) = source.case.questions
        if question in seen:
            continue
        if question.reference and len(words(question.reference)) >= damage.MIN_WORDS:
            seen.add(question)
            yield _Sound(source.case, _opening(Answer(question.reference)), True, source.expect)
        elif answer := source.sound_answer():
            seen.add(question)
            yield _Sound(source.case, _opening(answer), False)
