"""Putting runs into a model card, and keeping every other byte of it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote

import orjson

from evalkit.disk import reading, to_json, write_text
from evalkit.errors import InputError, suggest
from evalkit.render.markdown import words_in_sight
from evalkit.report import layout_of
from evalkit.report.card_section import Entry, card_section
from evalkit.report.gate import GateLayout
from evalkit.report.metadata import model_index_results
from evalkit.report.model_index import with_results
from evalkit.report.study import StudyLayout
from evalkit.runs.summary import StoredRun
from evalkit.serialise import plain

WORDS_IN_SIGHT = 500
_STUDIES, _GATE = "evalkit", "evalkit-gate"
_FRONT_MATTER = re.compile(r"\A(\ufeff?\s*---[ \t]*\r?\n)(.*?)(^---[ \t]*\r?$)", re.S | re.M)
_NAMES = re.compile(r"^<!-- evalkit:studies (.*) -->", re.M)
_OWN_HEADING = re.compile(r"^#{1,6} +evaluation\b.*\n\s*", re.I | re.M)


def _read(path: Path) -> str:
    if path.suffix.lower() != ".md":
        raise InputError(f"{path} is not a model card: its name must end in .md.")
    with reading(path):
        card = path.read_bytes().decode() if path.exists() else ""
    if "\r" in card and "\n" not in card:
        raise InputError(f"{path} has old Mac line ends (CR alone). Save it with LF or CRLF.")
    return card


def studies_in(path: Path) -> list[str]:
    """The names of those that the card has now."""
    found = _NAMES.search(_read(path))
    return list(map(unquote, found[1].split())) if found else []


def update_card(path: Path, runs: Sequence[StoredRun], arm: str | None) -> bool:
    """Whether the card changed."""
    card = old = _read(path)
    newline = "\r\n" if "\r\n" in old else "\n"
    layouts = list(map(layout_of, runs))
    studies = [layout for layout in layouts if isinstance(layout, StudyLayout)]
    gates = "\n".join(layout.card_section() for layout in layouts if isinstance(layout, GateLayout))
    models = {name: found.model for run in reversed(runs) for name, found in run.summary.arms.items()}
    if arm is not None and arm not in models:
        raise InputError(f"There is no arm '{arm}'. {suggest(arm, models)}")
    if studies:
        room = WORDS_IN_SIGHT - words_in_sight(gates or _between(card, _GATE)) - words_in_sight("## Evaluation")
        entries = [Entry(one, arm if arm in one.summary.arms else None, _evidence(path, one)) for one in studies]
        names = " ".join(quote(one.summary.name) for one in studies)
        section = f"<!-- evalkit:studies {names} -->\n\n{card_section(entries, room).source}\n"
        card = _with_section(card, _STUDIES, section, newline, path)
        name = models[arm].partition(":")[2].rstrip("/").rpartition("/")[2] if arm else studies[0].summary.name
        results = [result for one in studies for result in model_index_results(one.summary, arm, len(studies) > 1)]
        card = _with_metadata(card, name, results, newline, path)
    if gates:
        card = _with_section(card, _GATE, gates, newline, path)
    if card != old:
        write_text(path, card)
    return card != old


def _evidence(card: Path, layout: StudyLayout) -> str | None:
    """The folder beside the card in which this very run is published."""
    sets = orjson.loads(to_json(plain(layout.summary.sets)))
    for path in sorted([*card.parent.glob("*/summary.json"), *card.parent.glob("*/*/summary.json")]):
        with suppress(OSError, ValueError, LookupError, TypeError):
            found = orjson.loads(path.read_bytes()) if path.with_name("report.md").exists() else {}
            if (found["name"], found["sets"]) == (layout.summary.name, sets):
                return path.parent.relative_to(card.parent).as_posix()
    return None


def _between(card: str, marker: str) -> str:
    return card.partition(f"<!-- {marker}:start -->")[2].partition(f"<!-- {marker}:end -->")[0]


def _with_section(card: str, marker: str, section: str, newline: str, path: Path) -> str:
    opening, closing = f"<!-- {marker}:start -->", f"<!-- {marker}:end -->"
    starts, ends = ([*re.finditer(rf"^\ufeff?[ \t]*{text}", card, re.M)] for text in (opening, closing))
    if not starts and not ends:
        return _with_section(
            _with_markers(card, f"{opening}{newline}{closing}", newline), marker, section, newline, path
        )
    if not (len(starts) == len(ends) == 1 and starts[0].start() < ends[0].start()):
        raise InputError(f"{path} must hold {opening} once and then {closing} once, or neither. It was left as it is.")
    before = card[: starts[0].start()]
    if marker == _STUDIES and not _is_under_a_heading(before):
        section = f"## Evaluation\n\n{section}"
    return card[: starts[0].end()] + f"\n{section}\n".replace("\n", newline) + card[ends[0].start() :]


def _prose(card: str) -> str:
    """With the metadata and the code blocks blotted out, since their comments look like headings."""
    return re.sub(f"{_FRONT_MATTER.pattern}|^```.*?^```", lambda found: "x" * len(found[0]), card, flags=re.S | re.M)


def _is_under_a_heading(before: str) -> bool:
    """Of the author's, other than the card's title."""
    headings = re.findall(r"^#{1,6} .*\n?\s*", _prose(before), re.M)
    last = headings[-1] if headings else ""
    return bool(_OWN_HEADING.match(last)) or (last.startswith("##") and before.endswith(last))


def _with_markers(card: str, markers: str, newline: str) -> str:
    """After the studies, or under the author's own heading for them, or else at the end."""
    place = re.search(rf"^<!-- {_STUDIES}:end -->.*\n?", card, re.M) or _OWN_HEADING.search(_prose(card))
    before, after = (card[: place.end()], card[place.end() :]) if place else (card, "")
    gap = "" if not before or before.endswith(newline * 2) else newline if before.endswith("\n") else newline * 2
    return before + gap + markers + newline + (newline + after if after else "")


def _with_metadata(card: str, name: str, results: list[dict[str, object]], newline: str, path: Path) -> str:
    if found := _FRONT_MATTER.match(card):
        return found[1] + with_results(found[2], name, results, newline, path) + card[found.start(3) :]
    mark = "\ufeff" if card.startswith("\ufeff") else ""
    front = with_results("", name, results, newline, path)
    return f"{mark}---{newline}{front}---{newline}{card.removeprefix(mark)}" if front else card
