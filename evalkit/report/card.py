"""Putting a run into a model card, and keeping every other byte of it."""

import re
from collections.abc import Iterator
from pathlib import Path

from evalkit.disk import reading, write_text
from evalkit.errors import InputError, suggest
from evalkit.report.files import markdown
from evalkit.report.model_index import OURS, with_results
from evalkit.stats.tallies import MAX_MISSING, Json, mostly_there

_FRONT_MATTER = re.compile(r"\A(\ufeff?\s*---[ \t]*\r?\n)(.*?)(^---[ \t]*\r?$)", re.S | re.M)


def update_card(path: Path, summary: Json, arm: str | None) -> bool:
    """Whether the card changed."""
    if path.suffix.lower() != ".md":
        raise InputError(f"{path} is not a model card: its name must end in .md.")
    if arm is not None and arm not in summary["arms"]:
        raise InputError(f"There is no arm '{arm}'. {suggest(arm, summary['arms'])}")
    with reading(path):
        old = path.read_bytes().decode() if path.exists() else ""
    newline = "\r\n" if "\r\n" in old else "\n"
    marker = "evalkit-gate" if summary["gate"] else "evalkit"
    section = markdown("card.md", summary, judged=summary["judge"]["trusted"] is not False)
    card = _with_section(old, marker, section.replace("\n", newline), newline, path)
    if not summary["gate"]:
        name = (
            summary["arms"][arm]["model"].partition(":")[2].rstrip("/").rpartition("/")[2] if arm else summary["name"]
        )
        # Metadata has no room for a caveat, and it is what leaderboards and scripts read.
        results = list(_results(summary, arm)) if summary["complete"] else []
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


def _with_metadata(card: str, name: str, results: list[Json], newline: str, path: Path) -> str:
    if found := _FRONT_MATTER.match(card):
        return found[1] + with_results(found[2], name, results, newline, path) + card[found.start(3) :]
    mark = "\ufeff" * card.startswith("\ufeff")
    front = with_results("", name, results, newline, path)
    return f"{mark}---{newline}{front}---{newline}{card.removeprefix(mark)}" if front else card


def _results(summary: Json, own_arm: str | None) -> Iterator[Json]:
    """Unless the card's own arm is named, each figure says whose it is."""
    by_dataset = {
        name: {arm: dict(_set_metrics(own, summary)) for arm, own in figures["arms"].items()}
        for name, figures in summary["sets"].items()
    }
    for task, by_arm in summary["suites"].items():
        by_dataset[task] = {
            arm: {metric: figure["mean"] for metric, figure in own.items()} for arm, own in by_arm.items()
        }
    for dataset, by_arm in by_dataset.items():
        metrics = [
            {"type": metric, "name": metric if own_arm else f"{metric} ({arm})", "value": round(value, 4)}
            for arm, own in by_arm.items()
            for metric, value in own.items()
            if value is not None and own_arm in (None, arm)
        ]
        if metrics:
            identifier = re.sub(r"[^A-Za-z0-9_.-]+", "-", dataset).strip("-.") or "custom"
            yield {
                "task": {"type": "text-generation"},
                "dataset": {"name": dataset, "type": identifier, "config": OURS},
                "metrics": metrics,
            }


def _set_metrics(arm: Json, summary: Json) -> Iterator[tuple[str, float | None]]:
    for name in ("in_language", "collapses", "facts"):
        rate = arm["rates"][name]
        if rate["unknown"] <= MAX_MISSING * rate["replies_due"]:
            yield f"{name}_rate", rate["mean"]
    for criterion, figure in arm["scores"].items() if summary["judge"]["trusted"] else ():
        if mostly_there(figure):
            yield criterion, figure["mean"]
