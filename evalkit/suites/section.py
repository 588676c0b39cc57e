"""The suites' part of a report."""

from collections.abc import Iterator

from evalkit.errors import some
from evalkit.render.markdown import Table, Verbatim, blocks, section
from evalkit.render.numbers import NONE, interval, label, number
from evalkit.render.pair_tables import versus
from evalkit.stats.figures import excludes_zero, reversed_sign
from evalkit.suites.figures import Grid, MeanDifference, Overview, SuiteFigures, TaskDifference

_TASKS_IN_SIGHT = 6


def suites_section(figures: SuiteFigures) -> Verbatim:
    if (overview := figures.overview) is None:
        return Verbatim("")
    tables = blocks(_by_task(figures.by_task, overview), _differences(overview))
    return section("suites/section.md", tables=tables, overview=overview)


def _style(metric: str) -> str:
    return ".1%" if metric.startswith(("acc", "exact_match")) else ".3f"


def _by_task(by_task: Grid[str], overview: Overview) -> Table:
    rows: list[list[object]] = []
    for task, by_arm in by_task.items():
        task_name = f"{task} (group)" if task in overview.groups else task
        for metric, first in next(iter(by_arm.values()), {}).items():
            cells = (interval(by_arm.get(arm, {}).get(metric), _style(metric)) for arm in overview.arms)
            metric_name = f"{metric} (lower is better)" if metric in overview.lower_is_better else metric
            rows.append([task_name, metric_name, first.n, *cells])
    if len(overview.mean_of) > 1:
        cells = (interval(overview.mean.get(arm), ".1%") for arm in overview.arms)
        rows.append(["Suite mean", ", ".join(dict.fromkeys(overview.mean_of.values())), NONE, *cells])
    return Table(["Task", "Metric", "n", *overview.arms], rows)


def main_figures(figures: SuiteFigures) -> list[tuple[str, dict[str, str]]]:
    """For the scoreboard: by arm, each of a few tasks, or else their mean."""
    if (overview := figures.overview) is None:
        return []
    lines = [
        (f"{task}: {metric}", {arm: number(found[metric].mean, ".1%") for arm, found in figures.by_task[task].items()})
        for task, metric in overview.mean_of.items()
        if len(overview.mean_of) <= _TASKS_IN_SIGHT
    ]
    if len(overview.mean_of) > 1:
        lines.append(("Suite mean", {arm: number(found.mean, ".1%") for arm, found in overview.mean.items()}))
    for task, by_arm in figures.by_task.items():
        if task not in overview.mean_of and (metric := next(iter(next(iter(by_arm.values()), {})), None)):
            side = "lower" if metric in overview.lower_is_better else "higher"
            cells = {arm: number(found[metric].mean, ".3f") for arm, found in by_arm.items() if metric in found}
            lines.append((f"{task}: {label(metric).lower()} ({side} is better)", cells))
    return lines


def _differences(overview: Overview) -> Table:
    def row(task: str, metric: str, gap: MeanDifference | TaskDifference, style: str) -> list[str]:
        a_is_better = ((gap.estimate.mean or 0) > 0) != (metric in overview.lower_is_better)
        better = (gap.a if a_is_better else gap.b) if excludes_zero(gap.estimate) else "could be chance"
        return [task, metric, versus(gap), interval(gap.estimate, f"+{style}"), better]

    rows = [row(gap.task, gap.metric, gap, _style(gap.metric)) for gap in overview.differences]
    if len(overview.mean_of) > 1:
        rows += [row("Suite mean", NONE, gap, ".1%") for gap in overview.mean_differences]
    return Table(["Task", "Metric", "Pair", "First minus second", "Better"], rows)


def verdict(figures: SuiteFigures) -> list[str]:
    """Clear differences come first."""
    if (overview := figures.overview) is None:
        return []
    subject = "the suite mean" if len(overview.mean_of) > 1 else next(iter(overview.mean_of), "")
    said: list[tuple[MeanDifference | TaskDifference, str]]
    said = [(gap, _on_accuracy(subject, gap)) for gap in overview.mean_differences]
    said += [(gap, _on_text(gap, figures)) for gap in overview.differences if gap.metric == "bits_per_byte"]
    said.sort(key=lambda entry: not excludes_zero(entry[0].estimate))
    return [words for _, words in said] or [f"Suites were scored for {some(overview.arms) or 'no arm'}."]


def _on_accuracy(subject: str, gap: MeanDifference) -> str:
    lead = gap.estimate if (gap.estimate.mean or 0) >= 0 else reversed_sign(gap.estimate)
    ahead, behind = (gap.a, gap.b) if lead is gap.estimate else (gap.b, gap.a)
    points, low, high = (number(part and 100 * part, ".1f") for part in (lead.mean, lead.low, lead.high))
    if not lead.mean:
        return f"On {subject}, {ahead} and {behind} are level."
    if excludes_zero(lead):
        return f"On {subject}, {ahead} is better than {behind} by {points} points in 100 (probably {low} to {high})."
    return f"On {subject}, {ahead} is {points} points in 100 ahead of {behind}, which could be chance."


def _on_text(gap: TaskDifference, figures: SuiteFigures) -> str:
    share = (gap.estimate.mean or 0) / (figures.by_task[gap.task][gap.b][gap.metric].mean or 1)
    doubt = "" if excludes_zero(gap.estimate) else ", which could be chance"
    side = "worse" if share > 0 else "better"
    return f"{gap.a} is {abs(share):.1%} {side} than {gap.b} at predicting {gap.task}{doubt}."


def caveats(figures: SuiteFigures) -> Iterator[str]:
    if figures.overview:
        for task, reasons in figures.overview.unscored.items():
            yield from (f"{arm} is not scored on {task}: {reason}." for arm, reason in reasons.items())
