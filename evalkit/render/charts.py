"""SVG charts. Each has its own white ground, so it reads the same on light and dark pages."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from evalkit.render.markdown import render

# Okabe and Ito's colours, which stay apart with colour blindness.
COLOURS = BLUE, RED, GREEN, PINK, AMBER, SKY, BLACK = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#333333",
)


@dataclass(frozen=True)
class Axis:
    """Turns a value into a position."""

    least: float
    most: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        return round(self.start + (value - self.least) / (self.most - self.least) * (self.end - self.start), 1)


def x_axis(least: float, most: float) -> Axis:
    return Axis(least, most, 70, 540)


def y_axis(least: float, most: float) -> Axis:
    return Axis(least, most, 270, 50)


@dataclass(frozen=True)
class Line:
    name: str
    colour: str
    points: list[tuple[float, float]]


@dataclass(frozen=True)
class Mark:
    name: str
    colour: str
    x: float
    y: float


def chart(
    title: str,
    x_title: str,
    x_ticks: Mapping[float, object],
    y_ticks: Mapping[float, object],
    lines: Sequence[Line] = (),
    marks: Sequence[Mark] = (),
    limit: float | None = None,
) -> str:
    ticks = {"x_ticks": x_ticks, "y_ticks": y_ticks}
    return render(
        "render/chart.svg", title=title, x_title=x_title, series=list(lines), marks=list(marks), limit=limit, **ticks
    )
