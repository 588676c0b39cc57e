"""Which of a set's prompts a saved reply answers, going by the prompt that was saved with it."""

import re
from collections import defaultdict
from collections.abc import Sequence

from evalkit.errors import some
from evalkit.readers.columns import Row
from evalkit.study.prompts import Item
from evalkit.text import normalise

_SPECIAL_TOKEN = re.compile(r"<\|(?!user\||assistant\|)\w+\|>|</?s>|<bos>|<(?:start|end)_of_turn>|</?think>")
# What common templates put before the user's last message, and after it.
_TEMPLATE = re.compile(
    r".*(?:user\n|<\|user\|>|\[INST\]|### Instruction:|\b(?:Human|User|USER|Question|Q):)(?P<message>.*)"
    r"(?:assistant|\nmodel|<\|assistant\|>|\[/INST\]|### Response:|\b(?:Assistant|ASSISTANT|Answer|A):)",
    re.S,
)


class PromptIndex:
    """Only equal text is a match: a prompt that merely contains ours may be another prompt."""

    def __init__(self, items: Sequence[Item]) -> None:
        self._by_message: dict[str, list[Item]] = defaultdict(list)
        self._by_prompt: dict[str, list[Item]] = defaultdict(list)
        self._by_opening: dict[str, list[Item]] = defaultdict(list)
        for item in items:
            first = item.turns[0]
            self._by_message[_tidy(first.message)].append(item)
            self._by_prompt[_tidy(first.prompt)].append(item)
            for opening in _openings(first.prompt):
                self._by_opening[opening].append(item)

    def owners(self, row: Row) -> tuple[str, ...]:
        """Several only where a set repeats a prompt."""
        items = self._candidates(row)
        if len({(item.system, *(_tidy(turn.message) for turn in item.turns)) for item in items}) > 1:
            raise row.error(f"its prompt fits {some(item.id for item in items)}. Give the reply the 'id' of its own.")
        return tuple(item.id for item in items)

    def _candidates(self, row: Row) -> list[Item]:
        prompt, given, context = row.label("prompt") or "", row.label("input") or "", row.label("context") or ""
        bare = _without_template(prompt)
        for whole in (f"{context} {prompt} {given}", f"{given} {prompt}", f"{prompt} {given}", f"{bare} {given}"):
            if items := self._by_message.get(_tidy(whole)):
                return items
        if context:
            return []
        # The file may lack the set's context, or have no column for an instruction's input.
        items = self._by_prompt.get(_tidy(f"{prompt} {given}")) or self._by_prompt.get(_tidy(f"{bare} {given}"))
        return items or ([] if "input" in row.fields else self._by_opening.get(_tidy(prompt), []))


def is_asked(row: Row, item: Item) -> bool:
    """Whether a row's prompt agrees with its id. It may have a template around it, or lack its input."""
    saved = _tidy(f"{row.label('prompt')} {row.label('input') or ''}")
    for turn in item.turns:
        parts = [_tidy(part) for part in turn.prompt.split("\n\n")]
        if saved in _openings(turn.prompt) or all(part in saved for part in parts):
            return True
    return False


def _openings(prompt: str) -> set[str]:
    """Its first paragraph, its first two, and so on: one of them is an instruction without its input."""
    return {_tidy(prompt[: gap.start()]) for gap in re.finditer("\n\n", prompt)}


def _without_template(prompt: str) -> str:
    found = _TEMPLATE.fullmatch(_SPECIAL_TOKEN.sub("\n", prompt).rstrip())
    return found["message"].replace("### Input:", "") if found else prompt


def _tidy(prompt: str) -> str:
    return " ".join(normalise(prompt).split())
