"""A gate's tables, its plot and its manifest."""

import math
import re

from evalkit.gating.figures import GatedModel, GateFigures
from evalkit.judge.figures import JudgedFigures
from evalkit.judge.section import note
from evalkit.judge.standing import Standing
from evalkit.render import charts
from evalkit.render.markdown import Table, Verbatim, blocks, section
from evalkit.render.numbers import NONE, count, interval, label, number, record, score, size, win_rate
from evalkit.serialise import plain
from evalkit.stats.intervals import Estimate
from evalkit.text import printable

_COLOURS = {"pass": charts.GREEN, "fail": charts.RED, "inconclusive": charts.AMBER}
_SMALLEST_KL = 1e-5
_NO_KL = (
    "KL is not measured for a model in Ollama, which gives no full logits. Its pass rests on reading the same prompts "
    "as the reference, stopping where that stops, having enough context, and no rise in flagged replies. "
    "To check its weights, gate its GGUF file as well."
)
_IN_MANIFEST = (
    "model",
    "bytes",
    "files",
    "replies",
    "counts",
    "verdict",
    "passed",
    "reasons",
    "notes",
    "modelfile",
    "kl_measured",
    "kl",
    "same_top_token",
)


def verdict(gate: GateFigures) -> list[str]:
    return [f"{model.arm}: {model.verdict} ({'; '.join(model.reasons)})." for model in gate.candidates]


def verdicts_section(gate: GateFigures, target: JudgedFigures | None, judge: Standing) -> Verbatim:
    """`target` is the set in the target language, if there is one."""
    return section(
        "gating/verdicts.md",
        table=verdicts(gate),
        gate=gate,
        has_kl=any(model.kl_measured for model in gate.candidates),
        without_kl=without_kl(gate),
        engine_notes=_engine_notes(gate),
        judged=bool(judge.models),
        floor=number(0.5 - gate.limits.margin, ".0%"),
        scores=_scores(gate, target) if target and target.criteria and judge.trusted is not False else None,
        note=note(judge, judge.trusted),
    )


def without_kl(gate: GateFigures) -> str:
    return "" if all(model.kl_measured for model in gate.candidates) else _NO_KL


def modelfiles(gate: GateFigures) -> dict[str, list[str]]:
    """By arm, the lines of each, safe to print."""
    mended = {model.arm: model.modelfile for model in gate.candidates if model.modelfile}
    return {arm: list(map(printable, text.rstrip().split("\n"))) for arm, text in mended.items()}


def modelfile_blocks(gate: GateFigures) -> dict[str, Verbatim]:
    def fenced(text: str) -> Verbatim:
        fence = "`" * (1 + max([2, *map(len, re.findall("`+", text))]))
        return Verbatim(f"{fence}\n{text}\n{fence}")

    return {arm: fenced("\n".join(lines)) for arm, lines in modelfiles(gate).items()}


def _engine_notes(gate: GateFigures) -> Table:
    rows = [[model.arm, text] for model in gate.candidates for text in model.notes]
    return Table(["Model", "Note: not a fault of the conversion"], rows)


def verdicts(gate: GateFigures) -> Table:
    def row(model: GatedModel, kl: Estimate | None, outcome: str, reasons: list[str]) -> list[object]:
        counts = (count(found, model.replies) for found in model.counts.values())
        return [model.arm, size(model.bytes), interval(kl, ".4f"), *counts, outcome, "; ".join(reasons) or NONE]

    target = next(iter(gate.corpora), "")
    rows = [row(gate.reference, None, "reference", [])]
    for model in gate.candidates:
        corpus = model.corpora.get(target)
        rows.append(row(model, corpus.kl if corpus else None, model.verdict, model.reasons))
    return Table(["Model", "Size", f"KL on {target}", *map(label, gate.reference.counts), "Verdict", "Reason"], rows)


def _scores(gate: GateFigures, target: JudgedFigures) -> Table:
    against = {model.arm: f"{record(model.judge)}; {win_rate(model.judge)}" for model in gate.candidates if model.judge}
    rows = [
        [name, *(score(found.estimate, found.missing) for found in arm.scores.values()), against.get(name, NONE)]
        for name, arm in target.arms.items()
    ]
    return Table(["Model", *map(str.capitalize, target.criteria), "Against the reference"], rows)


def divergence_section(gate: GateFigures) -> Verbatim:
    table = _divergence(gate)
    return blocks(Verbatim("## Divergence from the reference"), table, _worst_passages(gate)) if table else Verbatim("")


def _divergence(gate: GateFigures) -> Table:
    rows = [
        [
            model.arm,
            name,
            corpus.tokens,
            interval(corpus.kl, ".4f"),
            number(corpus.kl_99, ".3f"),
            number(corpus.same_top_token, ".1%"),
            interval(corpus.bits_per_byte_change, "+.4f"),
        ]
        for model in gate.candidates
        for name, corpus in model.corpora.items()
        if corpus
    ]
    header = ["Model", "Text", "Tokens", "Mean KL", "99th percentile", "Same top token", "Bits per byte, change"]
    return Table(header, rows)


def _worst_passages(gate: GateFigures) -> Table:
    target, rows = gate.corpora[0], []
    for model in gate.candidates:
        if corpus := model.corpora[target]:
            rows += [[model.arm, target, number(passage.peak_kl), passage.text] for passage in corpus.worst_passages]
    return Table(["Model", "Text", "Peak KL", "Passage"], rows)


def size_against_kl(gate: GateFigures) -> str | None:
    def power_of(kl: float) -> float:
        return math.log10(max(kl, _SMALLEST_KL))

    if not (measured := [(model, power_of(model.kl)) for model in gate.candidates if model.kl is not None]):
        return None
    powers = [power_of(gate.limits.kl), *(power for _, power in measured)]
    least, most = math.floor(min(powers) - 0.1), math.ceil(max(powers) + 0.1)
    largest = max(model.bytes for model, _ in measured)
    x, y = charts.x_axis(0, largest * 1.1), charts.y_axis(least, most)
    return charts.chart(
        title=f"Mean KL on {gate.corpora[0]}, in nats per token",
        x_title="Size",
        x_ticks={x(largest * part / 4): size(largest * part // 4) for part in range(5)},
        y_ticks={y(n): f"≤{10**n:g}" if 10**n <= _SMALLEST_KL else f"{10**n:g}" for n in range(least, most + 1)},
        marks=[
            charts.Mark(f"{model.arm}: {model.verdict}", _COLOURS[model.verdict], x(model.bytes), y(power))
            for model, power in measured
        ],
        limit=y(powers[0]),
    )


def manifest(gate: GateFigures, target: JudgedFigures | None, judge: Standing, version: str) -> dict[str, object]:
    def entry(model: GatedModel) -> dict[str, object]:
        written = plain(model)
        kept = {key: written[key] for key in _IN_MANIFEST if key in written}
        return kept | {"scores": plain(target.arms[model.arm].scores)} if target and judge.trusted else kept

    return {
        "evalkit": version,
        "limits": plain(gate.limits),
        "reference": entry(gate.reference),
        "candidates": [entry(model) for model in gate.candidates],
    }
