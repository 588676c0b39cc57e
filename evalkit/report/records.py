"""The plot of each pair's wins, ties and losses."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from evalkit.render.charts import Axis
from evalkit.render.markdown import render
from evalkit.render.numbers import plural
from evalkit.report.findings import Finding

_MOST_ROWS = 12


@dataclass(frozen=True)
class _Row:
    y: int
    heading: str
    left: str
    right: str
    # The start, the width and the count of the wins, the ties and the losses.
    parts: list[tuple[float, float, int]]
    outcome: str


def plot(findings: Sequence[Finding], study: str, arm: str) -> str | None:
    """Of many pairs, only those of this arm."""
    shown = [found for found in findings if found.pair.n and (len(findings) <= _MOST_ROWS or arm in found.arms)]
    rows, y = [], 30
    for found, before in zip(shown, [None, *shown], strict=False):
        opens_set = before is None or before.set != found.set
        y += 66 if opens_set else 42
        replies, left = found.figures.replies, arm if arm in found.arms else found.ahead
        x, counts = Axis(0, found.pair.n, 240, 520), found.record(left)
        starts = accumulate(counts, initial=0)
        parts = [(x(at), round(x(at + count) - x(at), 1), count) for at, count in zip(starts, counts, strict=False)]
        heading = f"{found.set}: {plural(replies.n, replies.unit)}" if opens_set else ""
        outcome = f"{left[-32:]}: {found.outcome(left)} (by {found.basis})"
        rows.append(_Row(y, heading, left, found.rival_of(left), parts, outcome))
    return render("report/records.svg", title=f"{study}: head to head", rows=rows, height=y + 38) if rows else None
