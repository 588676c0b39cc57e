"""MANIFEST.json: each file's hash, counts and verdict."""

from collections.abc import Mapping

from evalkit.gating.figures import GatedModel, GateFigures
from evalkit.judge.figures import JudgedFigures
from evalkit.judge.standing import Standing
from evalkit.serialise import plain

_KEPT = (
    "model",
    "bytes",
    "files",
    "replies",
    "counts",
    "by_lang",
    "corruption_prone",
    "verdict",
    "passed",
    "reasons",
    "notes",
    "modelfile",
    "kl_measured",
    "kl",
    "same_top_token",
)


def manifest(
    gate: GateFigures, judged: Mapping[str, JudgedFigures], judge: Standing, version: str
) -> dict[str, object]:
    """The scores are those of the first set, which is in the target language if there are prompts in it."""
    lang = next(iter(judged), None)

    def entry(model: GatedModel) -> dict[str, object]:
        written = plain(model)
        kept = {key: written[key] for key in _KEPT if key in written}
        if lang and judge.trusted:
            kept |= {"scores": plain(judged[lang].arms[model.arm].scores), "scores_lang": lang}
        return kept

    return {
        "evalkit": version,
        "limits": plain(gate.limits),
        "reference": entry(gate.reference),
        "candidates": [entry(model) for model in gate.candidates],
    }
