"""The tables and plots in which the judge's figures stand beside those that need no judge."""

from collections.abc import Iterator, Sequence

from evalkit.judge.figures import GroupScores
from evalkit.render.curves import Panel, curves
from evalkit.render.markdown import Table
from evalkit.render.numbers import NONE, count, number, plural, score
from evalkit.replies.figures import Counts
from evalkit.runs.summary import SetSummary, Summary
from evalkit.suites import section as suites

_SPLITS = {"by_category": "category", "by_lang": "language", "by_kind": "kind of turn"}


def overview(summary: Summary) -> Table:
    """The main figures of every set, with a column for each arm."""
    lines = [
        (f"{name}: {figure}" if len(summary.sets) > 1 else figure[0].upper() + figure[1:], cells)
        for name, figures in summary.sets.items()
        for figure, cells in _main_figures(figures)
    ]
    lines += suites.main_figures(summary.suites)
    arms = [arm for arm in summary.arms if any(arm in cells for _, cells in lines)]
    return Table(["", *arms], [[figure, *(cells.get(arm, NONE) for arm in arms)] for figure, cells in lines])


def _main_figures(figures: SetSummary) -> Iterator[tuple[str, dict[str, str]]]:
    arms, judged = figures.replies.arms.items(), figures.judged
    if judged.criteria and judged.trusted is not False:
        title = "judge's score out of 5" if judged.trusted else "judge's provisional score out of 5"
        # A mean over the few that were scored would not compare with the others'.
        means = {
            name: arm.mean.mean
            for name, arm in judged.arms.items()
            if arm.mean and all(found.mostly_there for found in arm.scores.values())
        }
        yield title, {name: number(mean, ".1f") for name, mean in means.items()}
    if closeness := {name: arm.reference for name, arm in figures.references.arms.items() if arm.reference}:
        yield (
            "wording shared with references",
            {name: number(one.score.estimate.mean, ".0%") for name, one in closeness.items()},
        )
    if any(arm.facts.n for _, arm in arms):
        yield "facts right", {name: count(arm.facts.passed, arm.facts.n) for name, arm in arms}
    if any(arm.language_checked and arm.in_language != arm.language_checked for _, arm in arms):
        yield "in the right language", {name: count(arm.in_language, arm.language_checked) for name, arm in arms}
    yield "broken replies (fewer is better)", {name: count(arm.broken, arm.replies) for name, arm in arms}


def headline(figures: SetSummary) -> Table:
    n, arms, scored = figures.replies.n, figures.replies.arms.values(), figures.judged.arms.values()
    columns: list[tuple[str, Sequence[object]]] = [
        ("Arm", list(figures.replies.arms)),
        ("In language", [count(a.in_language, a.language_checked, a.rates["in_language"].estimate) for a in arms]),
    ]
    if figures.judged.criteria:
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
    columns = [(name, cells) for name, cells in columns if set(cells) != {NONE}]
    return Table([name for name, _ in columns], list(zip(*(cells for _, cells in columns), strict=True)))


def in_language_scores(figures: SetSummary) -> Table:
    """Only for the arms where it differs from the headline."""
    rows = []
    for name, arm in figures.judged.arms.items():
        flags = figures.replies.arms[name].flags
        if arm.scores and (flags["wrong_language"] or flags["empty"]):
            rows.append([name, *(score(found.in_language) for found in arm.scores.values())])
    return Table(["Arm", *map(str.capitalize, figures.judged.criteria)], rows)


def splits(figures: SetSummary, with_scores: bool) -> Iterator[Table]:
    """The task score or the mean score, and the broken replies, by category, language and kind of turn."""
    arms, criteria = figures.replies.arms, figures.judged.criteria if with_scores else []

    def scored(group: GroupScores) -> str:
        estimate = group.scores["task"].estimate if "task" in criteria else group.mean
        return number(estimate.mean if estimate else None, ".1f")

    def broken(group: Counts) -> str:
        return count(group.broken, group.replies)

    for split, name in _SPLITS.items():
        groups: dict[str, Counts] = getattr(next(iter(arms.values())), split)
        if len(groups) < 2:
            continue
        if criteria:
            judged = figures.judged.arms.values()
            due = {group: found.replies + found.missing for group, found in groups.items()}
            rows = [[group, n, *(scored(getattr(arm, split)[group]) for arm in judged)] for group, n in due.items()]
            rows.append(
                ["All", sum(due.values()), *(scored(GroupScores(dict(arm.scores), arm.mean)) for arm in judged)]
            )
            yield Table([f"{'Task' if 'task' in criteria else 'Mean score'} by {name}", "Replies", *arms], rows)
        parts = {group: [getattr(arm, split)[group] for arm in arms.values()] for group in groups}
        parts = {group: found for group, found in parts.items() if any(part.broken for part in found)}
        if parts:
            lines = [[group, *map(broken, found)] for group, found in [*parts.items(), ("All", list(arms.values()))]]
            yield Table([f"Broken replies by {name}", *arms], lines)


def by_turn(figures: SetSummary, title: str, with_scores: bool) -> str | None:
    replies, panels = figures.replies, []
    if replies.turns == 1:
        return None
    if figures.judged.criteria and with_scores:
        means = {
            name: [
                (int(turn), found.mean.mean) for turn, found in arm.by_turn.items() if found.mean and found.mean.mean
            ]
            for name, arm in figures.judged.arms.items()
        }
        panels.append(Panel("Judge's score (higher is better)", means, ".0f", (1, 5)))
    if any(arm.broken for arm in replies.arms.values()):
        shares = {
            name: [(int(turn), found.broken / found.replies) for turn, found in arm.by_turn.items() if found.replies]
            for name, arm in replies.arms.items()
        }
        panels.append(Panel("Broken replies (lower is better)", shares, ".0%", (0, 1)))
    return curves(f"{title}: {plural(replies.n, replies.unit)}", "Turn", panels, {}) if panels else None
