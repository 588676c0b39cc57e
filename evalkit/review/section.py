"""The reviewers' part of a report."""

from evalkit.language.codes import language_name
from evalkit.render.markdown import Table, Verbatim, blocks, bullets, folded, section
from evalkit.render.numbers import interval, number, plural, score
from evalkit.render.pair_tables import agreements, pair_columns
from evalkit.review.figures import ReviewedPair, ReviewFigures

NOTES_IN_SIGHT = 20


def review_section(figures: ReviewFigures | None, unit: str) -> Verbatim:
    if figures is None:
        return Verbatim("")
    notes = [f"Note on {one.id} (A is {one.A}, B is {one.B}): {one.note}" for one in figures.notes]
    first, rest = notes[:NOTES_IN_SIGHT], notes[NOTES_IN_SIGHT:]
    return section(
        "review/section.md",
        reviewers=plural(figures.reviewers, "reviewer"),
        votes=plural(figures.votes, "blind vote"),
        cannot_judge=figures.cannot_judge and plural(figures.cannot_judge, "time"),
        alpha=number(figures.alpha),
        unit=unit,
        tables=blocks(pairs(figures), agreements({"People with the judge": figures.agreement}), _scores(figures)),
        notes=blocks(bullets(first), folded(plural(len(rest), "more note"), bullets(rest))),
    )


def pairs(figures: ReviewFigures) -> Table:
    corrected = [interval(pair.corrected, ".0%") + _coverage(pair) for pair in figures.pairs]
    return Table.of_columns(pair_columns(figures.pairs) | {"Judge's win rate, corrected": corrected})


def _coverage(pair: ReviewedPair) -> str:
    if (lang := pair.corrected_only_for) is None:
        return ""
    return f", in {language_name(lang)} only" if lang else ", only where no language is stated"


def _scores(figures: ReviewFigures) -> Table:
    rows = [[arm, name, score(found)] for arm, by_name in figures.scores.items() for name, found in by_name.items()]
    return Table(["Arm", "Criterion", "People's score"], rows)
