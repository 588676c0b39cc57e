"""What a judge may see. These types have no field for an arm's name, model, system prompt, timing or reasoning."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

from evalkit.language.codes import language_name
from evalkit.study.rubric import Rubric
from evalkit.text import digest

_OUR_TAGS = re.compile(r"<\s*/?\s*(turn|instructions|context|prompt|reference|answer(_[ab])?)\b", re.I)


@dataclass(frozen=True)
class Question:
    prompt: str
    lang: str | None = None
    context: str | None = None
    reference: str | None = None


@dataclass(frozen=True)
class Answer:
    text: str
    cut: bool = False


@dataclass(frozen=True)
class Case:
    """A prompt or conversation, with one side's answers to score or two sides' to compare."""

    rubric: Rubric
    questions: tuple[Question, ...]
    sides: tuple[tuple[Answer, ...], ...]
    # The instructions that every side was given.
    system: str | None = None
    category: str | None = None

    @property
    def is_pair(self) -> bool:
        return len(self.sides) == 2

    @property
    def swapped(self) -> Case:
        return replace(self, sides=self.sides[::-1])

    @property
    def differing_turns(self) -> tuple[int, ...]:
        return tuple(turn for turn, (a, b) in enumerate(zip(*self.sides, strict=True), 1) if a.text != b.text)

    @property
    def criteria(self) -> list[tuple[str, ...]]:
        return self.rubric.by_turn(len(self.questions), self.category)

    def transcript(self, turns: int | None = None) -> str:
        """The first `turns` turns, quoted verbatim."""
        blocks = self._turn_blocks[:turns]
        if self.system:
            blocks = [self._quote("instructions", self.system), *blocks]
        return "\n\n".join(blocks)

    @cached_property
    def _turn_blocks(self) -> list[str]:
        tags = ("answer_a", "answer_b") if self.is_pair else ("answer",)
        blocks = []
        for turn, (question, *answers) in enumerate(zip(self.questions, *self.sides, strict=True), 1):
            quoted = {"context": question.context, "prompt": question.prompt, "reference": question.reference}
            lines = [self._quote(tag, text) for tag, text in quoted.items() if text]
            if question.lang:
                lines.append(f"Requested language: {language_name(question.lang)}")
            for tag, answer in zip(tags, answers, strict=True):
                lines.append(self._quote(tag, answer.text, ' cut_off="true"' if answer.cut else ""))
            block = "\n".join(lines)
            if len(self.questions) > 1:
                block = self._quote("turn", block, f' number="{turn}"')
            blocks.append(block)
        return blocks

    def _quote(self, tag: str, text: str, attributes: str = "") -> str:
        return f"<{tag}{self._suffix}{attributes}>\n{text}\n</{tag}{self._suffix}>"

    @cached_property
    def _suffix(self) -> str:
        """What our tags' names end in, if the quoted text holds such tags too.

        It is a hash of that text. A text cannot hold its own hash, so it cannot close one of our tags.
        """
        texts = [self.system]
        for question in self.questions:
            texts += [question.prompt, question.context, question.reference]
        # Sorted, so that both orders of a pair get the same suffix.
        texts += sorted(answer.text for side in self.sides for answer in side)
        joined = "\n".join(text for text in texts if text)
        if not _OUR_TAGS.search(joined):
            return ""
        return f"_{digest(joined)[:12]}"
