"""A gate's answer in plain sentences: what to ship, what not to, and what is undecided."""

from collections import defaultdict
from collections.abc import Sequence

from evalkit.errors import some
from evalkit.gating.figures import Candidate, GateFigures
from evalkit.gating.sizes import changed, percent
from evalkit.render.numbers import shortened

_OPENINGS = {"pass": "Ship", "fail": "Do not ship", "inconclusive": "Hold back"}


def verdict(gate: GateFigures, names_only: bool = False) -> list[str]:
    """A sentence for each verdict that any candidate has."""
    sentences = []
    for outcome, opening in _OPENINGS.items():
        if not (models := [model for model in gate.candidates if model.verdict == outcome]):
            continue
        if names_only:
            rest = some(model.arm for model in models)
        else:
            rest = _passes(gate, models) if outcome == "pass" else _objections(models)
        sentences.append(f"{opening} {rest}.")
    return sentences


def _passes(gate: GateFigures, models: Sequence[Candidate]) -> str:
    parts = []
    if measured := [model for model in models if model.kl_measured]:
        size = _changes(measured, gate.corpora[0])
        parts.append(f"{_names(measured)} (close enough to {gate.reference.arm} in {gate.corpora[0]}: {size})")
    if exports := [model for model in models if not model.kl_measured]:
        parts.append(f"{_names(exports)} (set up in Ollama like {gate.reference.arm}; weights not checked)")
    judged = "; the judge found no measurable damage" if all(model.judge for model in models) else ""
    return " and ".join(parts) + judged


def _objections(models: Sequence[Candidate]) -> str:
    """Candidates with the same cause are named together."""
    groups = defaultdict(list)
    for model in models:
        assert model.objection
        groups[model.objection.cause, model.objection.remedy, model.objection.corpus].append(model)
    parts = []
    for (cause, remedy, corpus), group in groups.items():
        more = _changes(group, corpus) if corpus else remedy
        parts.append(f"{_names(group)} ({shortened(cause, 80)}{f': {more}' if more else ''})")
    return (", or " if models[0].verdict == "fail" else ", and ").join(parts)


def _changes(models: Sequence[Candidate], corpus: str) -> str:
    shares = sorted(changed(found) for model in models if (found := model.corpora[corpus]))
    if not shares[-1]:
        return "no next-token choice changes"
    least, most = percent(shares[0]), percent(shares[-1])
    return f"{most if least == most else f'{least} to {most}'} of next-token choices change"


def _names(models: Sequence[Candidate]) -> str:
    *others, last = (model.arm for model in models)
    return f"{', '.join(others)} and {last}" if others else last
