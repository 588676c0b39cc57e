"""What a run gives back."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evalkit.errors import InputError
from evalkit.render.markdown import markdown_text
from evalkit.report import layout_of
from evalkit.runner.runner import Runner
from evalkit.runs.folder import OutFolder, cached_run
from evalkit.runs.record import Run
from evalkit.runs.summary import StoredRun, Summary
from evalkit.serialise import plain
from evalkit.stats.tallies import PairResult
from evalkit.text import printable

if TYPE_CHECKING:
    from pandas import DataFrame

_SERVER_MESSAGES_SHOWN = 3

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class Results:
    stored: StoredRun
    report: Path

    @classmethod
    def written(cls, stored: StoredRun, out: OutFolder) -> Results:
        return cls(stored, layout_of(stored).write(out))

    @property
    def figures(self) -> Summary:
        return self.stored.summary

    @cached_property
    def summary(self) -> dict[str, Any]:
        return dict(plain(self.figures))

    @property
    def complete(self) -> bool:
        return self.figures.complete

    @property
    def verdict(self) -> list[str]:
        return layout_of(self.stored).verdict()

    @property
    def gate_verdicts(self) -> dict[str, str]:
        """By candidate: pass, fail or inconclusive. Empty unless this is a gate."""
        return {one.arm: one.verdict for one in self.figures.gate.candidates} if self.figures.gate else {}

    def __repr__(self) -> str:
        """What the terminal shows."""
        return "\n\n".join(
            filter(None, [layout_of(self.stored).first_screen().plain(), printable(f"Report: {self.report}")])
        )

    def _repr_markdown_(self) -> str:
        """What a notebook shows."""
        screen = layout_of(self.stored).first_screen()
        return f"{screen.with_plot_inline().source}\n\n{markdown_text(f'Report: {self.report}')}"

    @cached_property
    def outputs(self) -> DataFrame:
        return _frame(self.stored.output_rows())

    @cached_property
    def scores(self) -> DataFrame:
        return _frame(row for judged in self.stored.judgements.values() for row in judged.score_rows())

    @cached_property
    def verdicts(self) -> DataFrame:
        return _frame(row for judged in self.stored.judgements.values() for row in judged.verdict_rows())

    @cached_property
    def pairs(self) -> DataFrame:
        return _pairs_frame({name: figures.judged.pairs for name, figures in self.figures.sets.items()})

    @cached_property
    def reference_pairs(self) -> DataFrame:
        return _pairs_frame({name: figures.references.pairs for name, figures in self.figures.sets.items()})

    @cached_property
    def suites(self) -> DataFrame:
        return _frame(
            {"task": task, "arm": arm, "metric": metric, **vars(estimate)}
            for task, by_arm in self.figures.suites.by_task.items()
            for arm, metrics in by_arm.items()
            for metric, estimate in metrics.items()
        )


def _frame(rows: Iterable[dict[str, Any]]) -> DataFrame:
    from pandas import DataFrame

    return DataFrame(list(rows))


def _pairs_frame(by_set: Mapping[str, Iterable[PairResult]]) -> DataFrame:
    return _frame(
        {"set": name} | {key: value for key, value in plain(pair).items() if not isinstance(value, dict | list)}
        for name, pairs in by_set.items()
        for pair in pairs
    )


def finish(record: Run, runner: Runner, folder: OutFolder) -> Results:
    """Results are written whatever stopped the run."""
    record.save(runner.store)
    results = Results.written(cached_run(record, runner.store), folder)
    if isinstance(runner.stop, InputError):
        raise runner.stop
    for problem in results.figures.problems:
        log.warning(printable(problem))
    said = [cause.server_said for cause in (runner.stop, *runner.failures.values()) if cause and cause.server_said]
    for words in list(dict.fromkeys(said))[:_SERVER_MESSAGES_SHOWN]:
        log.warning(f"The server said: {printable(words)}")
    return results
