"""The prompts and conversations to be written, from outline.toml."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

from evalkit.language.codes import language_name
from evalkit.study import builtin
from evalkit.study.prompts import read_prompts

_EXAMPLES = 3


@dataclass(frozen=True)
class Step:
    """One message of the user's. `asks` has a place for the language's name."""

    asks: str
    reply_lang: str
    # Built-in English messages of this kind. A small model follows examples better than instructions.
    examples: tuple[str, ...]
    # Only a conversation's turns have one.
    kind: str | None

    def wanted(self, lang: str) -> str:
        return self.asks.format(language=language_name(lang))


@dataclass(frozen=True)
class Slot:
    id: str
    category: str
    topic: str
    lang: str
    steps: tuple[Step, ...]


def outline(lang: str, prompts: int, conversations: int) -> dict[str, list[Slot]]:
    """By set. A larger set starts with all of a smaller one, so what is stored is used again."""
    plan = tomllib.loads(Path(__file__).with_name("outline.toml").read_text("utf-8"))
    topics = plan["topics"]
    # For English, there is nothing to translate or to switch to.
    entries = [entry for entry in plan["single"] if lang != "en" or "English" not in entry["asks"]]
    singles, chats = (read_prompts(builtin.prompt_sets()[f"en/{name}"]) for name in ("single", "chat"))

    def step(entry: dict[str, str], examples: list[str]) -> Step:
        # The built-in ones of these kinds ask for French and the like.
        shown = () if "English" in entry["asks"] else (*examples[:_EXAMPLES],)
        kind = entry["in_english"] if lang == "en" and "in_english" in entry else entry.get("kind")
        return Step(entry["asks"], entry.get("lang", lang), shown, kind)

    sets: dict[str, list[Slot]] = {"single": [], "chat": []}
    for number in range(prompts):
        entry, topic = entries[number % len(entries)], topics[number % len(topics)]
        category = entry["category"]
        only = step(entry, [item.turns[0].message for item in singles if item.category == category])
        sets["single"].append(
            Slot(f"{lang}-{category}-{number // len(entries) + 1:02}", category, topic, lang, (only,))
        )
    # The first built-in conversation has its turns in the outline's order.
    steps = tuple(step(entry, [turn.message]) for entry, turn in zip(plan["chat"], chats[0].turns, strict=True))
    for number in range(conversations):
        topic = topics[number % len(topics)]
        sets["chat"].append(Slot(f"{lang}-chat-{number + 1:02}", topic, topic, lang, steps))
    return sets
