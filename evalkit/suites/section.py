"""The suites' part of a report."""

from collections.abc import Iterator

from evalkit.errors import some
from evalkit.render.markdown import Table, Verbatim, blocks, section
from evalkit.render.numbers import NONE, interval, p_value
from evalkit.render.pair_tables import versus
from evalkit.stats.figures import excludes_zero
from evalkit.suites.figures import Grid, MeanDifference, Overview, SuiteFigures, TaskDifference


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


def _differences(overview: Overview) -> Table:
    rows = [
        [gap.task, gap.metric, versus(gap), interval(gap.estimate, f"+{_style(gap.metric)}"), p_value(gap.signs.p)]
        for gap in overview.differences
    ]
    if len(overview.mean_of) > 1:
        for gap in overview.mean_differences:
            rows.append(["Suite mean", NONE, versus(gap), interval(gap.estimate, "+.1%"), NONE])
    return Table(["Task", "Metric", "Pair", "First minus second", "Sign test p"], rows)


def verdict(figures: SuiteFigures) -> list[str]:
    if (overview := figures.overview) is None:
        return []
    subject = "the suite mean" if len(overview.mean_of) > 1 else next(iter(overview.mean_of), "")
    sentences = [_in_words(subject, gap, "+.1%") for gap in overview.mean_differences]
    for gap in overview.differences:
        if gap.metric == "bits_per_byte":
            sentences.append(_in_words(f"{gap.task} (bits per byte)", gap, "+.3f"))
    return sentences or [f"Suites were scored for {some(overview.arms) or 'no arm'}."]


def _in_words(subject: str, gap: MeanDifference | TaskDifference, style: str) -> str:
    outcome = "the unadjusted interval excludes zero" if excludes_zero(gap.estimate) else "no detectable difference"
    return f"On {subject}, {gap.a} minus {gap.b} is {interval(gap.estimate, style)}: {outcome}."


def caveats(figures: SuiteFigures) -> Iterator[str]:
    if figures.overview:
        for task, reasons in figures.overview.unscored.items():
            yield from (f"{arm} is not scored on {task}: {reason}." for arm, reason in reasons.items())
