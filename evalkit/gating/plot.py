"""Each candidate's drift against the limit. It has a row of its own, so that files of one size cannot overlap."""

import math
import textwrap
from dataclasses import dataclass

from evalkit.gating.figures import Candidate, GateFigures
from evalkit.gating.sizes import times
from evalkit.render.charts import BLACK, BLUE, Axis
from evalkit.render.curves import ticks
from evalkit.render.markdown import render
from evalkit.render.numbers import plural, size

# As a multiple of the limit. Less drift than this is drawn at the left edge.
_LEAST = 0.001
_TOP, _ROW = 108, 54
_NAME_WIDTH = 34


@dataclass(frozen=True)
class _Dot:
    # Which text: 0 is the target language.
    corpus: int
    x: float
    low: float
    high: float
    label: str


@dataclass(frozen=True)
class _Row:
    name: list[str]
    size: str
    verdict: str
    dots: list[_Dot]


def drift_plot(gate: GateFigures, study: str) -> str | None:
    models = sorted((model for model in gate.candidates if _multiples(gate, model)), key=lambda model: -model.bytes)
    if not models:
        return None
    powers = [_power(value) for model in models for values in _multiples(gate, model).values() for value in values]
    marked = ticks(min(-1, *powers), max(1, *powers), smallest_step=1)
    x = Axis(marked[0], marked[-1], 300, 690)
    rows = []
    for model in models:
        dots = [
            _Dot(place, x(_power(mean)), x(_power(low)), x(_power(high)), times(mean))
            for place, (mean, low, high) in _multiples(gate, model).items()
        ]
        rows.append(_Row(_wrapped(model.arm), size(model.bytes), model.verdict, dots))
    bottom = _TOP + _ROW * len(rows)
    return render(
        "gating/plot.svg",
        title=f"{study}: drift from {gate.reference.arm}",
        texts=[_text(gate, name) for name in gate.corpora],
        colours=(BLUE, BLACK),
        labels={x(power): f"{10**power:g}×" for power in marked if power},
        limit=x(0),
        rows=rows,
        top=_TOP,
        step=_ROW,
        bottom=bottom,
        height=bottom + 52,
    )


def _multiples(gate: GateFigures, model: Candidate) -> dict[int, list[float]]:
    """By the place of each text that was measured: the mean and the ends of its interval, as multiples of the limit."""
    found = {}
    for place, corpus in enumerate(model.corpora.values()):
        if corpus and (mean := corpus.kl.mean) is not None:
            ends = (mean if end is None else end for end in (corpus.kl.low, corpus.kl.high))
            found[place] = [value / gate.limits.kl for value in (mean, *ends)]
    return found


def _power(multiple: float) -> float:
    return math.log10(max(multiple, _LEAST))


def _text(gate: GateFigures, name: str) -> str:
    tokens = max((found.tokens for model in gate.candidates if (found := model.corpora[name])), default=0)
    source = "held-out text" if gate.own_text and name == gate.corpora[0] else "the reference's replies"
    return f"{name}: {plural(tokens, 'token')} of {source}"


def _wrapped(name: str) -> list[str]:
    """At most two lines. A quant's name ends with what tells it apart, so the end is kept."""
    if len(name) > 2 * _NAME_WIDTH:
        name = f"{name[: _NAME_WIDTH - 1]}…{name[-_NAME_WIDTH:]}"
    lines = textwrap.wrap(name, _NAME_WIDTH)
    return lines if len(lines) <= 2 else [name[:_NAME_WIDTH], name[_NAME_WIDTH:]]
