"""The reviewers' part of a report."""

from evalkit.render.markdown import Table, Verbatim, blocks, section
from evalkit.render.numbers import interval, number, plural, score
from evalkit.render.pair_tables import agreements, pair_columns
from evalkit.review.figures import ReviewFigures

NOTES_SHOWN = 20


def review_section(figures: ReviewFigures | None, unit: str) -> Verbatim:
    if figures is None:
        return Verbatim("")
    return section(
        "review/section.md",
        reviewers=plural(figures.reviewers, "reviewer"),
        votes=plural(figures.votes, "blind vote"),
        alpha=number(figures.alpha),
        unit=unit,
        tables=blocks(pairs(figures), agreements({"People with the judge": figures.agreement}), _scores(figures)),
        notes=figures.notes[:NOTES_SHOWN],
    )


def pairs(figures: ReviewFigures) -> Table:
    corrected = [interval(pair.corrected, ".0%") for pair in figures.pairs]
    return Table.of_columns(pair_columns(figures.pairs) | {"Judge's win rate, corrected": corrected})


def _scores(figures: ReviewFigures) -> Table:
    rows = [[arm, name, score(found)] for arm, by_name in figures.scores.items() for name, found in by_name.items()]
    return Table(["Arm", "Criterion", "People's score"], rows)
