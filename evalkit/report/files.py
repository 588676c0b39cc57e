"""Writing a run's results and report."""

import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from evalkit.disk import write_json, write_jsonl, write_text
from evalkit.errors import InputError
from evalkit.render import numbers
from evalkit.render.markdown import Verbatim, render
from evalkit.report import examples, plots, run_tables, tables
from evalkit.report.caveats import caveats
from evalkit.report.pages import replies_page
from evalkit.report.verdict import judge_standing, verdict
from evalkit.runs.summary import Analysis
from evalkit.stats.tallies import Json

# File systems allow 255 bytes, and a file's name grows while it is being written.
_LONGEST_NAME = 235
_NOTES = {True: "", False: " (judge not trusted)", None: " (provisional)"}


def markdown(template: str, summary: Json, **values: Any) -> str:
    judge = summary["judge"]
    return render(
        template,
        s=summary,
        tables=tables,
        run_tables=run_tables,
        numbers=numbers,
        verdict=verdict(summary),
        caveats=caveats(summary),
        standing=judge_standing(judge),
        note=_note(judge),
        **values,
    )


def _note(judge: Json) -> str:
    return _NOTES[judge["trusted"]] if judge["models"] else ""


def check_writable(name: str, out: Path) -> None:
    """Before any work is done, and not after it."""
    if name.casefold() in ("store.jsonl", "store.lock"):
        raise InputError(f"'{name}' is the name of one of evalkit's own files. Give the study another 'name'.")
    if len(name.encode()) > _LONGEST_NAME:
        raise InputError(f"The study's name is too long for a file. Give it a 'name' of {_LONGEST_NAME} bytes at most.")
    if (report := out / "reports" / f"{name}.md").is_dir():
        raise InputError(f"{report} is a folder, where the report must go. Give the study another 'name'.")
    for folder in (out / "results" / name, out / "reports" / name):
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise InputError(f"Cannot write in {folder}: {error.strerror}. Change the 'name' or --out.") from None
        with suppress(OSError):
            folder.rmdir()


def write_results(analysis: Analysis, out: Path) -> Path:
    """Gives the report's path."""
    summary = analysis.summary
    name = summary["name"]
    results, reports = out / "results" / name, out / "reports"
    write_jsonl(results / "outputs.jsonl", analysis.outputs())
    write_jsonl(results / "scores.jsonl", analysis.scores())
    write_json(results / "summary.json", summary | {"verdict": verdict(summary), "caveats": caveats(summary)})
    if summary["gate"]:
        write_json(results / "MANIFEST.json", _manifest(summary))

    def beside(file: str, content: str | None) -> Verbatim | None:
        path = reports / name / file
        if content is None:
            path.unlink(missing_ok=True)
            return None
        write_text(path, content)
        return Verbatim(quote(f"{name}/{file}"))

    values: dict[str, Any] = {"page": beside("replies.html", replies_page(analysis) if analysis.sets else None)}
    if summary["gate"]:
        values["plot"] = beside("kl.svg", plots.size_against_kl(summary["gate"]))
    else:
        # Plots are numbered, because a set's name may not be a file's.
        values["plots"] = {
            set_name: {
                "forest": beside(f"differences-{number}.svg", plots.forest(figures, _note(summary["judge"]))),
                "by_turn": beside(f"turns-{number}.svg", plots.by_turn(figures, _note(summary["judge"]))),
            }
            for number, (set_name, figures) in enumerate(summary["sets"].items(), 1)
        }
    template = "gate.md" if summary["gate"] else "report.md"
    write_text(
        path := reports / f"{name}.md", markdown(template, summary, examples=examples, sets=analysis.sets, **values)
    )
    return path


def _manifest(summary: Json) -> Json:
    gate = summary["gate"]
    kept = ("model", "bytes", "files", "replies", "counts", "verdict", "passed", "reasons", "kl", "same_top_token")
    first_set = next(iter(summary["sets"].values()), None)

    def entry(model: Json) -> Json:
        trusted = first_set and summary["judge"]["trusted"]
        scores = {"scores": first_set["arms"][model["arm"]]["scores"]} if first_set and trusted else {}
        return {key: model[key] for key in kept if key in model} | scores

    return {
        "evalkit": summary["version"],
        "limits": gate["limits"],
        "reference": entry(gate["reference"]),
        "candidates": [entry(candidate) for candidate in gate["candidates"]],
    }
