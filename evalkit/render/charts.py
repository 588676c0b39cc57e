"""What the SVG charts share. Each has its own white ground, so it reads the same on light and dark pages."""

from dataclasses import dataclass

# Okabe and Ito's colours, which stay apart with colour blindness.
BLUE, BLACK = "#0072b2", "#333333"
COLOURS = (BLUE, "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", BLACK)


@dataclass(frozen=True)
class Axis:
    """Turns a value into a position."""

    least: float
    most: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        return round(self.start + (value - self.least) / (self.most - self.least) * (self.end - self.start), 1)
