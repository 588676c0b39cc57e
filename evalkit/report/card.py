"""Putting a run into a model card, and keeping every other byte of it."""

import re
from pathlib import Path

from evalkit.disk import reading, write_text
from evalkit.errors import InputError, suggest
from evalkit.report.layout import Layout
from evalkit.report.model_index import with_results

_FRONT_MATTER = re.compile(r"\A(\ufeff?\s*---[ \t]*\r?\n)(.*?)(^---[ \t]*\r?$)", re.S | re.M)


def update_card(path: Path, layout: Layout, arm: str | None) -> bool:
    """Whether the card changed."""
    summary = layout.summary
    if path.suffix.lower() != ".md":
        raise InputError(f"{path} is not a model card: its name must end in .md.")
    if arm is not None and arm not in summary.arms:
        raise InputError(f"There is no arm '{arm}'. {suggest(arm, summary.arms)}")
    with reading(path):
        old = path.read_bytes().decode() if path.exists() else ""
    newline = "\r\n" if "\r\n" in old else "\n"
    card = _with_section(old, layout.card_marker, layout.card_section().replace("\n", newline), newline, path)
    if (results := layout.card_metadata(arm)) is not None:
        name = summary.arms[arm].model.partition(":")[2].rstrip("/").rpartition("/")[2] if arm else summary.name
        card = _with_metadata(card, name, results, newline, path)
    if card != old:
        write_text(path, card)
    return card != old


def _with_section(card: str, marker: str, section: str, newline: str, path: Path) -> str:
    opening, closing = f"<!-- {marker}:start -->", f"<!-- {marker}:end -->"
    starts, ends = ([*re.finditer(rf"^\ufeff?[ \t]*{text}", card, re.M)] for text in (opening, closing))
    if not starts and not ends:
        gap = "" if not card or card.endswith(newline * 2) else newline if card.endswith("\n") else newline * 2
        return f"{card}{gap}{opening}{newline}{section}{newline}{closing}{newline}"
    if not (len(starts) == len(ends) == 1 and starts[0].start() < ends[0].start()):
        raise InputError(f"{path} must hold {opening} once and then {closing} once, or neither. It was left as it is.")
    return f"{card[: starts[0].end()]}{newline}{section}{newline}{card[ends[0].start() :]}"


def _with_metadata(card: str, name: str, results: list[dict[str, object]], newline: str, path: Path) -> str:
    if found := _FRONT_MATTER.match(card):
        return found[1] + with_results(found[2], name, results, newline, path) + card[found.start(3) :]
    mark = "\ufeff" if card.startswith("\ufeff") else ""
    front = with_results("", name, results, newline, path)
    return f"{mark}---{newline}{front}---{newline}{card.removeprefix(mark)}" if front else card
