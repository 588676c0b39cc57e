"""Paired differences in scores and in rates, as a table and as a plot."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from evalkit.render.charts import Axis
from evalkit.render.markdown import Table, render
from evalkit.render.numbers import interval, p_value
from evalkit.render.pair_tables import versus
from evalkit.stats.figures import Difference, excludes_zero
from evalkit.stats.intervals import Estimate

_STYLES = {"score": "+.2f", "rate": "+.0%"}


@dataclass(frozen=True)
class _Row:
    pair: str
    measure: str
    estimate: Estimate
    text: str
    excludes_zero: bool


@dataclass(frozen=True)
class _Panel:
    title: str
    x: Axis
    rows: list[_Row]
    ticks: dict[float, str]
    height: int


def _worth_showing(differences: Sequence[Difference]) -> list[Difference]:
    """Every score, and the rates that differ on some unit."""
    return [found for found in differences if found.kind == "score" or found.signs.higher or found.signs.lower]


def table(differences: Sequence[Difference]) -> Table:
    rows = [
        [versus(d), d.measure, interval(d.estimate, _STYLES[d.kind]), d.estimate.n, p_value(d.signs.p)]
        for d in _worth_showing(differences)
    ]
    return Table(["Pair", "Measure", "First minus second", "n", "Sign test p"], rows)


def plot(differences: Sequence[Difference], note: str) -> str | None:
    panels = []
    for kind, title, step in (("score", f"Score, in points{note}", 0.5), ("rate", "Share of replies", 0.1)):
        if shown := [found for found in _worth_showing(differences) if found.kind == kind and found.estimate.n]:
            panels.append(_panel(title, shown, step, _STYLES[kind]))
    if not panels:
        return None
    return render("report/forest.svg", panels=panels, height=46 + sum(panel.height for panel in panels))


def _panel(title: str, shown: list[Difference], step: float, style: str) -> _Panel:
    widest = max(abs(edge or 0) for found in shown for edge in (found.estimate.low, found.estimate.high))
    reach = step * math.ceil(widest / step)
    rows = [
        _Row(versus(d), d.measure, d.estimate, interval(d.estimate, style), excludes_zero(d.estimate)) for d in shown
    ]
    ticks = {reach * part: format(reach * part, style) if part else "0" for part in (-1, -0.5, 0, 0.5, 1)}
    lines = len(rows) + len({row.pair for row in rows})
    return _Panel(title, Axis(-reach, reach, 190, 570), rows, ticks, 56 + 20 * lines)
