"""The references' tables in a report."""

from collections.abc import Iterator, Sequence

from evalkit.references.figures import Measure, ReferenceFigures
from evalkit.render.markdown import Table, Verbatim, blocks, section
from evalkit.render.numbers import NONE, score
from evalkit.render.pair_tables import pair_checks, pair_columns


def tables(figures: ReferenceFigures) -> Verbatim:
    arms = {name: arm.reference for name, arm in figures.arms.items() if arm.reference}
    columns = {"Arm": list(arms), "Reference score (higher is closer)": [_cell(arm.score) for arm in arms.values()]}
    if any(arm.bits_per_byte for arm in arms.values()):
        columns["Surprise at the references (lower is better)"] = [_cell(arm.bits_per_byte) for arm in arms.values()]
    pairs = {
        "Closer to the references" if title == "Pair" else title: cells
        for title, cells in pair_columns(figures.pairs).items()
    }
    return blocks(Table.of_columns(columns), Table.of_columns(pairs))


def _cell(measure: Measure | None) -> str:
    return score(measure.estimate, measure.missing) if measure else NONE


def references_section(figures: ReferenceFigures) -> Verbatim:
    if not (shown := tables(figures)):
        return shown
    return section("references/section.md", tables=shown, checks=pair_checks(figures.pairs))


def caveats(sets: Sequence[ReferenceFigures]) -> Iterator[str]:
    if any(arm.reference for figures in sets for arm in figures.arms.values()):
        yield (
            "The reference score counts letters shared with one reference (chrF), and cannot see meaning: a good reply "
            "in other words scores low, and a wrong one in the same words scores high."
        )
