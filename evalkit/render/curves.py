"""Line charts in panels that share their horizontal axis."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle

from evalkit.render.charts import COLOURS, Axis
from evalkit.render.markdown import render
from evalkit.render.numbers import number

_DASHES = ("", "6 4", "2 3")


@dataclass(frozen=True)
class Panel:
    # It says which side is better.
    title: str
    lines: Mapping[str, Sequence[tuple[float, float]]]
    style: str
    # What the vertical axis covers at least.
    span: tuple[float, float] = (-0.05, 0.05)


def ticks(least: float, most: float, smallest_step: float = 0) -> list[float]:
    """About five round values that cover the range."""
    rough = max((most - least) / 5, smallest_step) or 1
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough * 0.999)
    first = math.floor(least / step)
    return [step * n for n in range(first, max(first + 1, math.ceil(most / step)) + 1)]


def curves(title: str, x_title: str, panels: Sequence[Panel], marked: Mapping[int, str]) -> str:
    places = [x for panel in panels for line in panel.lines.values() for x, _ in line] or [0]
    x_ticks = ticks(min(places), max(places), smallest_step=1)
    x = Axis(x_ticks[0], x_ticks[-1], 70, 540)
    # A name keeps its look in every panel. Dashes tell lines apart where colours run out, or where they overlap.
    names = dict.fromkeys(name for panel in panels for name in panel.lines)
    looks = dict(zip(names, zip(cycle(COLOURS), cycle(_DASHES)), strict=False))
    drawn, top = [], 36
    for panel in panels:
        heights = [*panel.span, *(value for line in panel.lines.values() for _, value in line)]
        y_ticks, tall = ticks(min(heights), max(heights)), max(150, 20 * len(panel.lines))
        y = Axis(y_ticks[0], y_ticks[-1], top + 34 + tall, top + 34)
        labels = {y(value): number(value, panel.style) if value else "0" for value in y_ticks}
        lines = {name: [(x(a), y(b)) for a, b in line] for name, line in panel.lines.items()}
        drawn.append({"title": panel.title, "y": y, "labels": labels, "lines": lines})
        top += tall + 60
    return render(
        "render/curves.svg",
        title=title,
        x_title=x_title,
        x_labels={x(value): f"{value:,.0f}" for value in x_ticks},
        marked={x(value): words for value, words in marked.items()},
        panels=drawn,
        looks=looks,
        height=top + 24,
    )
