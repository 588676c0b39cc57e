"""The tables behind a gate's verdicts, for those who unfold them."""

from collections.abc import Mapping

from evalkit.gating.figures import GateFigures
from evalkit.gating.rules import GATED_FLAGS
from evalkit.gating.section import CORRUPTION_PRONE, filled
from evalkit.gating.sizes import changed, percent
from evalkit.judge.figures import JudgedFigures
from evalkit.judge.section import note
from evalkit.judge.standing import Standing
from evalkit.language.codes import language_name
from evalkit.render.markdown import Table, Verbatim, section
from evalkit.render.numbers import interval, number, record, score, win_rate
from evalkit.stats.intervals import Estimate


def details_section(gate: GateFigures, judged: Mapping[str, JudgedFigures], judge: Standing) -> Verbatim:
    """`judged` is by the language of the set."""
    usable = judge.trusted is not False
    reasons = [[model.arm, model.verdict, "; ".join(model.reasons)] for model in gate.candidates]
    notes = [[model.arm, text] for model in gate.candidates for text in model.notes]
    against = [[model.arm, record(model.judge), win_rate(model.judge)] for model in gate.candidates if model.judge]
    return section(
        "gating/details.md",
        gate=gate,
        reasons=Table(["Model", "Verdict", "Why"], reasons),
        notes=Table(["Model", "Note: not a fault of the conversion"], notes),
        broken=_broken(gate),
        divergence=_divergence(gate),
        judged=bool(judge.models),
        floor=number(0.5 - gate.limits.margin, ".0%"),
        note=note(judge, judge.trusted),
        against=Table(["Model", "Wins–ties–losses", "Win rate"], against) if usable else None,
        scores={language_name(lang): _scores(found) for lang, found in judged.items() if found.criteria and usable},
    )


def _broken(gate: GateFigures) -> Table:
    """Only the rows and the flags with something to show."""
    flags = [flag for flag in GATED_FLAGS if any(model.counts[flag] for model in gate.models)]
    rows = []
    for model in gate.models:
        groups = [(language_name(lang), found) for lang, found in model.by_lang.items()]
        for name, found in [*groups, (CORRUPTION_PRONE.capitalize(), model.corruption_prone)]:
            if found.broken:
                rows.append([model.arm, name, found.replies, *(found.counts[flag] for flag in flags)])
    return Table(["Model", "Asked for", "Replies", *(GATED_FLAGS[flag].capitalize() for flag in flags)], rows)


def _divergence(gate: GateFigures) -> Table:
    rows = [(model.arm, name, found) for model in gate.candidates for name, found in model.corpora.items() if found]
    corpora = [found for *_, found in rows]
    return filled(
        {
            "Model": [arm for arm, *_ in rows],
            "Text": [name for _, name, _ in rows],
            "Tokens": [f"{found.tokens:,}" for found in corpora],
            "Next token changed": [percent(changed(found)) for found in corpora],
            "Mean KL": [_small(found.kl, "z.4f") for found in corpora],
            "99th percentile": [_small_number(found.kl_99) for found in corpora],
            "Bits per byte, change": [_small(found.bits_per_byte_change, "+z.4f") for found in corpora],
        }
    )


def _small_number(value: float) -> str:
    return number(value, ".4f") if round(value, 4) else "under 0.0001"


def _small(estimate: Estimate, style: str) -> str:
    """Without an interval that would be all zeros."""
    shown = [round(value, 4) for value in (estimate.mean, estimate.low, estimate.high) if value is not None]
    return _small_number(0) if shown and not any(shown) else interval(estimate, style)


def _scores(figures: JudgedFigures) -> Table:
    rows = [
        [name, *(score(found.estimate, found.missing) for found in arm.scores.values())]
        for name, arm in figures.arms.items()
        if any(found.estimate.n for found in arm.scores.values())
    ]
    return Table(["Model", *map(str.capitalize, figures.criteria)], rows)


def worst_passages(gate: GateFigures) -> Table:
    target, rows = gate.corpora[0], []
    for model in gate.candidates:
        if corpus := model.corpora[target]:
            passages = [passage for passage in corpus.worst_passages if round(passage.peak_kl, 2)]
            rows += [[model.arm, number(passage.peak_kl), passage.text] for passage in passages]
    return Table(["Model", "Peak KL", f"Passage in {target}"], rows)
