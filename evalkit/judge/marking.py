"""Marking the controls that a judge has answered, both during its exam and for a report."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from evalkit.calls import Result
from evalkit.judge.exam import UNSTATED, passes
from evalkit.judge.judgements import Contest, read_contest
from evalkit.judge.record import ControlRecord
from evalkit.runner.missing import UsedResults


@dataclass(frozen=True)
class Marked:
    kind: str
    lang: str
    contest: Contest

    @property
    def passed(self) -> bool | None:
        """None where there is no verdict."""
        return None if self.contest.outcome is None else passes(self.kind, self.contest.outcome)

    def of_judge(self, number: int) -> Marked:
        return replace(self, contest=self.contest.of_judge(number))


def mark(control: ControlRecord, results: UsedResults | Mapping[str, Result]) -> Marked:
    return Marked(control.kind, control.lang or UNSTATED, read_contest(results, control.keys, differing=[1], turns=1))
