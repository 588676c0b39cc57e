"""A gate's first screen: one table, and what its words mean."""

import re
from collections.abc import Mapping, Sequence

from evalkit.gating.figures import CorpusFigures, GatedModel, GateFigures, ReplyCounts
from evalkit.gating.sizes import changed, percent, times
from evalkit.language.codes import language_name
from evalkit.render.markdown import Table, Verbatim
from evalkit.render.numbers import NONE, count, size
from evalkit.text import printable

Columns = dict[str, list[str]]
CORRUPTION_PRONE = "corruption-prone prompts"


def overview(gate: GateFigures) -> Table:
    drift = {
        f"Drift: {name}": [
            times(found.kl.mean / gate.limits.kl) if found and found.kl.mean is not None else NONE
            for found in _measured(gate, name)
        ]
        for name in gate.corpora
    }
    return filled(_verdicts(gate) | drift | _broken(gate, "Broken"))


def card_table(gate: GateFigures) -> Table:
    """Only columns that need no legend."""
    changes = {
        f"Next token changed: {name}": [percent(changed(found)) if found else NONE for found in _measured(gate, name)]
        for name in gate.corpora[:1]
    }
    return filled(_verdicts(gate) | changes | _broken(gate, "Broken replies"))


def filled(columns: Mapping[str, Sequence[str]]) -> Table:
    """Without the columns that say nothing."""
    return Table.of_columns({name: cells for name, cells in columns.items() if set(cells) - {NONE}})


def _verdicts(gate: GateFigures) -> Columns:
    return {
        "Model": [model.arm for model in gate.models],
        "Size": [size(model.bytes) if model.bytes else NONE for model in gate.models],
        "Verdict": ["reference", *(model.verdict for model in gate.candidates)],
    }


def _measured(gate: GateFigures, corpus: str) -> list[CorpusFigures | None]:
    return [None, *(model.corpora[corpus] for model in gate.candidates)]


def _broken(gate: GateFigures, heading: str) -> Columns:
    """A set asks for a reply or two in each of several other languages. They share a column, if any is broken."""

    def in_any(langs: Sequence[str]) -> list[list[ReplyCounts]]:
        return [[model.by_lang[lang] for lang in langs if lang in model.by_lang] for model in gate.models]

    asked = list(dict.fromkeys(lang for model in gate.models for lang in model.by_lang))
    groups = {name: in_any([lang for lang in asked if language_name(lang) == name]) for name in gate.corpora}
    others = in_any([lang for lang in asked if language_name(lang) not in groups])
    if any(part.broken for parts in others for part in parts):
        groups["other languages"] = others
    groups[CORRUPTION_PRONE] = [[model.corruption_prone] for model in gate.models]
    return {
        f"{heading}: {name}": [
            count(sum(part.broken for part in parts), sum(part.replies for part in parts)) for parts in by_model
        ]
        for name, by_model in groups.items()
    }


def legend(gate: GateFigures) -> list[str]:
    """For the overview: what its columns mean, and what they leave unchecked."""
    lines = []
    if any(found for model in gate.candidates for found in model.corpora.values()):
        lines.append(
            "Drift is how far a model's predictions are from the reference's, as a multiple of the limit. "
            "It must be clearly under 1×."
        )
    if gate.reference.replies:
        lines.append("A broken reply is corrupt, looping, empty or in the wrong language.")
    if gate.reference.corruption_prone.replies:
        lines.append("Corruption-prone prompts also count under their language.")
    lines += _unasked(gate.reference, gate.corpora[0])
    if not all(model.kl_measured for model in gate.candidates):
        lines.append(
            "In Ollama, drift from the reference is unknown (KL is not measured). A pass says only that the model "
            "reads prompts and stops as the reference does, has enough context, and breaks no more replies. "
            "To check its weights, gate its GGUF file too."
        )
    return lines


def _unasked(reference: GatedModel, target: str) -> list[str]:
    if not reference.replies:
        return ["No replies were checked."]
    if target not in map(language_name, reference.by_lang):
        return [f"No replies in {target} were checked: give some prompts with --prompts."]
    return []


def evidence(gate: GateFigures) -> list[str]:
    """What to mend in each faulty conversion, which the opening sentences only name."""
    return [f"{model.arm}: {fault}." for model in gate.candidates for fault in model.mismatches]


def modelfiles(gate: GateFigures) -> dict[str, list[str]]:
    """By arm, the lines of each, safe to print."""
    mended = {model.arm: model.modelfile for model in gate.candidates if model.modelfile}
    return {arm: list(map(printable, text.rstrip().split("\n"))) for arm, text in mended.items()}


def modelfile_blocks(gate: GateFigures) -> dict[str, Verbatim]:
    def fenced(text: str) -> Verbatim:
        fence = "`" * (1 + max([2, *map(len, re.findall("`+", text))]))
        return Verbatim(f"{fence}\n{text}\n{fence}")

    return {arm: fenced("\n".join(lines)) for arm, lines in modelfiles(gate).items()}
