"""The features' sections, put together as a report, a model card and a page of replies."""

from evalkit.report.gate import GateLayout
from evalkit.report.layout import Layout
from evalkit.report.study import StudyLayout
from evalkit.runs.summary import StoredRun


def layout_of(run: StoredRun) -> Layout:
    return GateLayout(run, run.summary.gate) if run.summary.gate else StudyLayout(run)
