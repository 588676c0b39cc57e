"""Sending pairs out for review, and taking the votes back."""

from collections.abc import Sequence
from pathlib import Path

from evalkit.api.studies import Results, analyse, store_path, write
from evalkit.disk import write_text
from evalkit.errors import InputError
from evalkit.report.pages import review_page
from evalkit.review.votes import Pairing, import_votes, in_random_order, pairings
from evalkit.runs.summary import Analysis
from evalkit.store import Store


def _pairings(analysis: Analysis) -> list[Pairing]:
    return in_random_order(pairing for findings in analysis.sets.values() for pairing in pairings(findings))


def write_page(study: str, out: Path, limit: int) -> tuple[Path, int]:
    analysis = analyse(study, Store(store_path(out)))
    if not (chosen := _pairings(analysis)[:limit]):
        raise InputError("There is nothing to review: no two arms have finished, differing answers to one prompt.")
    write_text(path := out / "reports" / analysis.run.study.spec.name / "review.html", review_page(chosen))
    return path, len(chosen)


def import_files(study: str, out: Path, files: Sequence[Path]) -> tuple[Results, int, list[str]]:
    with Store.writable(store_path(out)) as store:
        analysis = analyse(study, store)
        added, refusals = import_votes(files, _pairings(analysis), store)
        return write(analysis, out), added, refusals
