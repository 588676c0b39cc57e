"""Paired differences in scores and in rates, where they are clear."""

from collections.abc import Sequence

from evalkit.render.markdown import Table
from evalkit.render.numbers import interval, label
from evalkit.stats.figures import Difference, excludes_zero, reversed_sign

# They repeat what other rows say.
_LEFT_OUT = ("collapses", "in_language")


def table(differences: Sequence[Difference], with_scores: bool) -> Table:
    rows = []
    for found in differences:
        is_score = found.kind == "score"
        if excludes_zero(found.estimate) and (with_scores if is_score else found.measure not in _LEFT_OUT):
            a_is_higher = (found.estimate.mean or 0) > 0
            a_is_better = a_is_higher == (is_score or found.measure == "facts")
            size = found.estimate if a_is_higher else reversed_sign(found.estimate)
            by = f"{interval(size, '.1f')} points" if is_score else f"{interval(size, '.0%')} of replies"
            rows.append([label(found.measure), *((found.a, found.b) if a_is_better else (found.b, found.a)), by])
    return Table(["Clear differences", "Better", "Worse", "By"], rows)
