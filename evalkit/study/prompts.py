"""Prompts and conversations. A single-turn prompt is a conversation of one turn."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import regex

from evalkit.detectors.facts import Expect
from evalkit.ordering import take_turns
from evalkit.readers.columns import Columns, Row, as_text, to_row
from evalkit.readers.fields import ID_NAMES, LANG_NAMES, content_text, messages, row_language
from evalkit.readers.prompt_layouts import BORROWED, adapt_prompt
from evalkit.readers.rows import read_rows
from evalkit.text import fold

_TURN_FIELDS = {
    "prompt": ["instruction", "question", "text", "content"],
    "lang": LANG_NAMES,
    "context": [],
    "reference": ["ideal"],
    "expect": [],
}
# As a borrowed name, so that a user's column `kid` or `find` is not taken for a misspelling.
_KIND = {"kind": ["kind"]}
_TURN = Columns(_TURN_FIELDS, main=["prompt"], borrowed=_KIND)
_ITEM = Columns(
    {
        **_TURN_FIELDS,
        "id": ID_NAMES,
        "category": [],
        "system": [],
        "turn": [],
        "turns": [],
        "messages": [],
        "input": [],
    },
    main=["prompt", "turns", "messages", "input"],
    borrowed=BORROWED | _KIND,
)


@dataclass(frozen=True)
class Turn:
    prompt: str
    # The language that the reply should be in.
    lang: str | None = None
    context: str | None = None
    reference: str | None = None
    expect: Expect | None = None
    # Its part in a conversation, such as "recall".
    kind: str | None = None

    # For `digest`: a set without kinds keeps the hash that reports have printed for it.
    ADDED_LATER: ClassVar[tuple[str, ...]] = ("kind",)

    @property
    def message(self) -> str:
        return f"{self.context}\n\n{self.prompt}" if self.context else self.prompt


@dataclass(frozen=True)
class Item:
    id: str
    turns: tuple[Turn, ...]
    category: str | None = None
    system: str | None = None


def read_prompts(path: Path, lang: str | None = None) -> tuple[Item, ...]:
    items: dict[str, Item] = {}
    first_seen: dict[str, str] = {}
    categories: dict[str, str] = {}
    kinds: dict[str, str] = {}
    for position, row in enumerate(read_rows(path, _ITEM, _adapt), 1):
        item = _item(row, row.id() or str(position), row_language(row) or lang)
        turns = tuple(replace(turn, kind=_first_spelling(turn.kind, kinds)) for turn in item.turns)
        item = replace(item, turns=turns, category=_first_spelling(item.category, categories))
        # A table can give a conversation a row for each turn.
        turn = row.count("turn") or 1
        if turn > 1:
            if item.id not in items or len(items[item.id].turns) != turn - 1:
                raise row.error(f"turn {turn} of '{item.id}' must come after its turn {turn - 1}, with the same id.")
            items[item.id] = replace(items[item.id], turns=items[item.id].turns + item.turns)
            continue
        if item.id in items:
            raise row.error(f"the id '{item.id}' is used already ({first_seen[item.id]}). Give each prompt its own.")
        items[item.id] = item
        first_seen[item.id] = row.where
    return tuple(items.values())


def balanced(items: Sequence[Item], limit: int | None) -> tuple[Item, ...]:
    """Categories take turns, so a larger limit keeps every item of a smaller one."""
    groups = defaultdict(list)
    for item in items:
        groups[item.category or item.turns[0].lang].append(item)
    chosen = {item.id for item in take_turns(groups.values())[:limit]}
    return tuple(item for item in items if item.id in chosen)


def units(items: Sequence[Item]) -> dict[str, str]:
    """For each item, the id of the first that asks the same. Repeats add no evidence, so they count as one."""
    first: dict[tuple[str, ...], str] = {}
    found = {}
    for item in items:
        asked = [item.system or "", *(turn.message for turn in item.turns)]
        key = tuple(" ".join(fold(text).split()) for text in asked)
        found[item.id] = first.setdefault(key, item.id)
    return found


def has_kinds(items: Sequence[Item]) -> bool:
    return any(turn.kind for item in items for turn in item.turns)


def without_kinds(items: Sequence[Item]) -> tuple[Item, ...]:
    return tuple(replace(item, turns=tuple(replace(turn, kind=None) for turn in item.turns)) for item in items)


def _adapt(row: Row) -> Row:
    """Unless the row is one turn of a conversation, its `kind` is a column of the user's own."""
    row = adapt_prompt(row)
    return row if "turn" in row.fields and _kind(row) else row.without("kind")


def _first_spelling(name: str | None, seen: dict[str, str]) -> str | None:
    """The names "Facts" and "facts" are one, spelt as it first was."""
    return name and seen.setdefault(fold(name).rstrip("."), name)


def _item(row: Row, item_id: str, lang: str | None) -> Item:
    fields = row.fields
    forms = [name for name in ("prompt", "turns", "messages") if fields.get(name) not in (None, "", [])]
    if len(forms) > 1:
        raise row.error(f"'{item_id}' has both '{forms[0]}' and '{forms[1]}'. Keep one.")
    system = row.label("system")
    if forms in ([], ["prompt"]):
        turns = [_turn(row, item_id, lang)]
    elif not isinstance(fields[forms[0]], list):
        raise row.error(f"'{forms[0]}' must be a list.")
    else:
        if forms == ["messages"]:
            stated, entries = _from_messages(row)
            system = stated or system
        else:
            entries = fields["turns"]
        turns = [_turn(entry, item_id, lang) for entry in _turn_rows(row, entries)]
    return Item(item_id, tuple(turns), row.label("category"), system)


def _from_messages(row: Row) -> tuple[str | None, list[dict[str, str]]]:
    """Each arm keeps its own history, so a recorded assistant message is the reference for the turn before it."""
    system = None
    entries: list[dict[str, str]] = []
    for role, content in messages(row, row.fields["messages"]):
        if role == "user":
            entries.append({"prompt": content})
        elif role == "assistant" and entries and "reference" not in entries[-1]:
            entries[-1]["reference"] = content
        elif role in ("system", "developer") and not entries and system is None:
            system = content
        else:
            raise row.error(f"a '{role}' message cannot stand here. The order is system, then user and assistant.")
    return system, entries or [{}]


def _turn_rows(row: Row, entries: list[Any]) -> Iterator[Row]:
    """A conversation's own context belongs to its first turn, and its reference and facts to its last."""
    references = row.fields.get("reference")
    per_turn = isinstance(references, list) and len(references) == len(entries)
    for index, entry in enumerate(entries):
        turn = to_row(f"{row.where}, turn {index + 1}", entry, _TURN)
        names = []
        if index == 0:
            names.append("context")
        if index == len(entries) - 1:
            names += ["reference", "expect"]
        inherited = {name: row.fields[name] for name in names if name in row.fields}
        if per_turn:
            inherited["reference"] = row.fields["reference"][index]
        yield replace(turn, fields=inherited | turn.fields)


def _turn(row: Row, item_id: str, lang: str | None) -> Turn:
    prompt = row.label("prompt")
    if not prompt:
        raise row.error(f"the prompt of '{item_id}' is empty or missing. Give it a 'prompt', or remove the row.")
    reference = row.fields.get("reference")
    if isinstance(reference, list):
        reference = "\n".join(content_text(row, part) for part in reference)
    else:
        reference = row.label("reference")
    return Turn(prompt, row_language(row) or lang, row.label("context"), reference or None, _expect(row), _kind(row))


def _kind(row: Row) -> str | None:
    """A list or an object names no kind: it is the user's own data."""
    return None if isinstance(row.fields.get("kind"), dict | list) else row.label("kind")


def _expect(row: Row) -> Expect | None:
    written = row.fields.get("expect")
    if written in (None, "", [], {}):
        return None
    checks = written if isinstance(written, dict) else {"contains": written}
    if unknown := checks.keys() - {"contains", "not_contains", "pattern"}:
        raise row.error(f"'expect' has the unknown key '{min(unknown)}'. It takes contains, not_contains and pattern.")

    def strings(name: str) -> tuple[str, ...]:
        value = checks.get(name)
        if value is None:
            return ()
        listed = value if isinstance(value, list) else [value]
        return tuple(content_text(row, part).strip() for part in listed)

    pattern = None if checks.get("pattern") is None else as_text(checks["pattern"])
    try:
        regex.compile(pattern or "")
    except regex.error as error:
        raise row.error(f"'pattern' is not a regular expression: {error}.") from None
    return Expect(strings("contains"), strings("not_contains"), pattern)
