"""SVG plots. Each has its own white ground, so it reads the same on light and dark pages."""

import math
from dataclasses import dataclass

from evalkit.render.markdown import render
from evalkit.render.numbers import interval, size
from evalkit.report.tables import versus
from evalkit.stats.tallies import Json

# Okabe and Ito's colours, which stay apart with colour blindness.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333")
_VERDICT_COLOURS = {"pass": _COLOURS[2], "fail": _COLOURS[1], "inconclusive": _COLOURS[4]}


@dataclass(frozen=True)
class Axis:
    least: float
    most: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        return round(self.start + (value - self.least) / (self.most - self.least) * (self.end - self.start), 1)


def forest(figures: Json, note: str) -> str | None:
    """Paired differences: scores in one panel, and the rates that differ in another."""
    panels: list[Json] = []
    for kind, title, step, style in (
        ("score", "Score, in points", 0.5, "+.2f"),
        ("rate", "Share of replies", 0.1, "+.0%"),
    ):
        found = [d for d in figures["differences"] if d["kind"] == kind and d["n"]]
        if not (shown := [d for d in found if kind == "score" or d["higher"] or d["lower"]]):
            continue
        reach = step * math.ceil(max(max(-d["low"], d["high"]) for d in shown) / step)
        rows = [
            d | {"pair": versus(d), "text": interval(d, style), "clear": d["low"] > 0 or d["high"] < 0} for d in shown
        ]
        ticks = {reach * part: format(reach * part, style) if part else "0" for part in (-1, -0.5, 0, 0.5, 1)}
        lines = len(rows) + len({row["pair"] for row in rows})
        panels.append(
            {
                "title": title + note * (kind == "score"),
                "x": Axis(-reach, reach, 190, 570),
                "rows": rows,
                "ticks": ticks,
                "height": 56 + 20 * lines,
            }
        )
    return render("forest.svg", panels=panels, height=46 + sum(panel["height"] for panel in panels)) if panels else None


def by_turn(figures: Json, note: str) -> str | None:
    if figures["turns"] == 1:
        return None
    judged = bool(figures["criteria"])

    def value(turn: Json) -> float | None:
        if judged:
            return turn["mean"]["mean"] and float(turn["mean"]["mean"])
        return turn["collapses"] / turn["replies"] if turn["replies"] else None

    x, y = Axis(1, figures["turns"], 70, 540), Axis(*((1, 5) if judged else (0, 1)), 270, 50)
    series = [
        {
            "name": name,
            "colour": _COLOURS[number % len(_COLOURS)],
            "points": [
                (x(int(turn)), y(found)) for turn, own in arm["by_turn"].items() if (found := value(own)) is not None
            ],
        }
        for number, (name, arm) in enumerate(figures["arms"].items())
    ]
    return render(
        "chart.svg",
        title=f"Mean score by turn{note}" if judged else "Share of replies that collapse, by turn",
        x_title=f"Turn (descriptive; conversations: {figures['n']})",
        x_ticks={x(turn): turn for turn in range(1, figures["turns"] + 1, math.ceil(figures["turns"] / 20))},
        y_ticks={y(n): n for n in range(1, 6)} if judged else {y(n / 4): f"{n / 4:.0%}" for n in range(5)},
        series=series,
        marks=[],
        limit=None,
    )


def size_against_kl(gate: Json) -> str | None:
    target = next(iter(gate["corpora"]), None)
    if not (measured := [candidate for candidate in gate["candidates"] if candidate["kl"] is not None]):
        return None
    floor = 1e-5
    logs = [math.log10(max(kl, floor)) for kl in (gate["limits"]["kl"], *(candidate["kl"] for candidate in measured))]
    least, most = math.floor(min(logs) - 0.1), math.ceil(max(logs) + 0.1)
    largest = max(candidate["bytes"] for candidate in measured)
    x, y = Axis(0, largest * 1.1, 70, 540), Axis(least, most, 270, 50)
    marks = [
        {
            "x": x(own["bytes"]),
            "y": y(log),
            "name": f"{own['arm']}: {own['verdict']}",
            "colour": _VERDICT_COLOURS[own["verdict"]],
        }
        for own, log in zip(measured, logs[1:], strict=True)
    ]
    return render(
        "chart.svg",
        title=f"Mean KL on {target}, in nats per token",
        x_title="Size",
        x_ticks={x(largest * part / 4): size(largest * part // 4) for part in range(5)},
        y_ticks={y(power): f"{'≤' * (10**power <= floor)}{10**power:g}" for power in range(least, most + 1)},
        series=[],
        marks=marks,
        limit=y(logs[0]),
    )
