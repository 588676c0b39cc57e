"""The tables and plots of a set in which the judge's figures stand beside those that need no judge."""

import math
from collections.abc import Sequence
from itertools import cycle

from evalkit.judge.figures import GroupScores
from evalkit.render import charts
from evalkit.render.markdown import Table
from evalkit.render.numbers import count, score
from evalkit.replies.figures import Counts
from evalkit.replies.section import by_group, in_language
from evalkit.runs.summary import SetSummary


def headline(figures: SetSummary, with_scores: bool = True) -> Table:
    n, arms, scored = figures.replies.n, figures.replies.arms.values(), figures.judged.arms.values()
    columns: list[tuple[str, Sequence[object]]] = [
        ("Arm", list(figures.replies.arms)),
        ("n", [n for _ in arms]),
        ("In language", [count(a.in_language, a.language_checked, a.rates["in_language"].estimate) for a in arms]),
    ]
    if with_scores and figures.judged.criteria:
        for name in figures.judged.criteria:
            columns.append(
                (name.capitalize(), [score(a.scores[name].estimate, a.scores[name].missing, n) for a in scored])
            )
        if figures.replies.turns > 1:
            columns.append(("Mean", [score(arm.mean, usual_n=n) for arm in scored]))
    columns.append(("Collapses", [count(a.collapses, a.replies, a.rates["collapses"].estimate) for a in arms]))
    if any(arm.flags["echo"] for arm in arms):
        columns.append(
            ("Repeats the prompt", [count(a.flags["echo"], a.replies, a.rates["echo"].estimate) for a in arms])
        )
    if any(arm.facts.n for arm in arms):
        columns.append(("Facts right", [count(a.facts.passed, a.facts.n, a.rates["facts"].estimate) for a in arms]))
    return Table([name for name, _ in columns], list(zip(*(cells for _, cells in columns), strict=True)))


def in_language_scores(figures: SetSummary) -> Table:
    """Only for the arms where it differs from the headline."""
    rows = []
    for name, arm in figures.judged.arms.items():
        flags = figures.replies.arms[name].flags
        if arm.scores and (flags["wrong_language"] or flags["empty"]):
            rows.append([name, *(score(found.in_language) for found in arm.scores.values())])
    return Table(["Arm", *map(str.capitalize, figures.judged.criteria)], rows)


def splits(figures: SetSummary, with_scores: bool = True) -> list[Table]:
    """The task score, or else the mean score, or else the collapses, by category and by language."""
    criteria = figures.judged.criteria if with_scores else []

    def cell(counts: Counts, scores: GroupScores) -> str:
        if "task" in criteria:
            return score(scores.scores["task"].estimate, scores.scores["task"].missing)
        return score(scores.mean) if criteria else count(counts.collapses, counts.replies)

    by_category, by_lang = {}, {}
    for name, arm in figures.replies.arms.items():
        scored = figures.judged.arms[name]
        by_category[name] = {group: cell(found, scored.by_category[group]) for group, found in arm.by_category.items()}
        by_lang[name] = {group: cell(found, scored.by_lang[group]) for group, found in arm.by_lang.items()}
    measure = "Task" if "task" in criteria else "Mean score" if criteria else "Collapses"
    return [
        by_group(f"{measure} by category", by_category),
        by_group(f"{measure} by language", by_lang),
        in_language(figures.replies),
    ]


def by_turn(figures: SetSummary, note: str) -> str | None:
    turns = figures.replies.turns
    if turns == 1:
        return None
    values: dict[str, dict[str, float]] = {}
    ticks: dict[float, object]
    if figures.judged.criteria:
        title, y = f"Mean score by turn{note}", charts.y_axis(1, 5)
        ticks = {y(level): level for level in range(1, 6)}
        for name, scored in figures.judged.arms.items():
            values[name] = {
                turn: found.mean.mean for turn, found in scored.by_turn.items() if found.mean and found.mean.mean
            }
    else:
        title, y = "Share of replies that collapse, by turn", charts.y_axis(0, 1)
        ticks = {y(quarter / 4): f"{quarter / 4:.0%}" for quarter in range(5)}
        for name, arm in figures.replies.arms.items():
            values[name] = {
                turn: found.collapses / found.replies for turn, found in arm.by_turn.items() if found.replies
            }
    x = charts.x_axis(1, turns)
    lines = [
        charts.Line(name, colour, [(x(int(turn)), y(value)) for turn, value in points.items()])
        for (name, points), colour in zip(values.items(), cycle(charts.COLOURS))
    ]
    x_ticks = {x(turn): turn for turn in range(1, turns + 1, math.ceil(turns / 20))}
    return charts.chart(title, f"Turn (descriptive; conversations: {figures.replies.n})", x_ticks, ticks, lines)
