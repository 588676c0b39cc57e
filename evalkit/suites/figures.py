"""Each task and group by arm, the suite's mean, and paired differences."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

from evalkit.serialise import INLINE
from evalkit.stats.figures import Signs, rounded, signs
from evalkit.stats.intervals import Estimate, bounded_mean, percentile, ratio, weighted_mean
from evalkit.stats.tallies import Pair
from evalkit.study.spec import Study
from evalkit.suites.record import Metric, SuiteRecord, TaskRecord

# By task or group, by arm or pair, and by metric.
type Grid[Column] = dict[str, dict[Column, dict[str, Estimate]]]


@dataclass(frozen=True)
class MeanDifference:
    a: str
    b: str
    estimate: Estimate = field(metadata=INLINE)


@dataclass(frozen=True)
class TaskDifference:
    task: str
    metric: str
    a: str
    b: str
    estimate: Estimate = field(metadata=INLINE)
    signs: Signs = field(metadata=INLINE)


@dataclass(frozen=True)
class Overview:
    """What holds across the tasks."""

    arms: list[str]
    chat_template: bool
    harness: str
    num_fewshot: dict[str, int]
    lower_is_better: list[str]
    groups: dict[str, list[str]]
    # The members of the suite's mean, each with the metric that it gives.
    mean_of: dict[str, str]
    mean: dict[str, Estimate]
    mean_differences: list[MeanDifference]
    differences: list[TaskDifference]
    unscored: dict[str, dict[str, str]]


@dataclass(frozen=True)
class SuiteFigures:
    by_task: Grid[str] = field(metadata={"key": "suites"})
    overview: Overview | None = field(metadata={"key": "suite"})


def suite_figures(study: Study, record: SuiteRecord) -> SuiteFigures:
    if not record.tasks:
        return SuiteFigures({}, None)
    arms = [arm for arm in study.spec.arms if any(arm in task.metrics for task in record.tasks.values())]
    levels = _with_groups({name: _levels(task) for name, task in record.tasks.items()}, record)
    gaps = _with_groups({name: _gaps(task, study.pairs(arms)) for name, task in record.tasks.items()}, record)
    headline = {name: metric for name in record.members if (metric := _headline(name, record, levels))}
    by_task = {
        name: {arm: {metric: rounded(found) for metric, found in metrics.items()} for arm, metrics in by_arm.items()}
        for name, by_arm in levels.items()
    }
    overview = Overview(
        arms=arms,
        chat_template=study.spec.suites.chat_template,
        harness=record.harness,
        num_fewshot={name: task.num_fewshot for name, task in record.tasks.items()},
        lower_is_better=sorted({metric for task in record.tasks.values() for metric in task.lower_is_better}),
        groups={name: group.tasks for name, group in record.groups.items()},
        mean_of=headline,
        mean=_suite_means(levels, headline),
        mean_differences=[MeanDifference(a, b, gap) for (a, b), gap in _suite_means(gaps, headline).items()],
        differences=[
            TaskDifference(name, metric, a, b, rounded(gap), _test(record.tasks.get(name), metric, a, b))
            for name, by_pair in gaps.items()
            for (a, b), metrics in by_pair.items()
            for metric, gap in metrics.items()
        ],
        unscored={name: task.unscored for name, task in record.tasks.items() if task.unscored},
    )
    return SuiteFigures(by_task, overview)


def _levels(task: TaskRecord) -> dict[str, dict[str, Estimate]]:
    return {
        arm: {name: _level(task, name, metric) for name, metric in metrics.items()}
        for arm, metrics in task.metrics.items()
    }


def _gaps(task: TaskRecord, pairs: list[Pair]) -> dict[Pair, dict[str, Estimate]]:
    return {
        (a, b): {metric: _gap(task, metric, a, b) for metric in task.metrics[a] if metric in task.metrics[b]}
        for a, b in pairs
        if a in task.metrics and b in task.metrics
    }


def _is_share(task: TaskRecord, name: str) -> bool:
    metrics = [by_name[name] for by_name in task.metrics.values() if name in by_name]
    return all(m.values and not m.weights and min(m.values) >= 0 and max(m.values) <= 1 for m in metrics)


def _level(task: TaskRecord, name: str, metric: Metric) -> Estimate:
    if metric.replicates:
        return percentile(metric.value, metric.replicates, metric.n)
    return (
        bounded_mean(metric.values) if _is_share(task, name) else ratio(metric.values, metric.weights or [1] * metric.n)
    )


def _differences(ours: list[float], theirs: list[float]) -> list[float]:
    return [one - other for one, other in zip(ours, theirs, strict=True)]


def _gap(task: TaskRecord, name: str, a: str, b: str) -> Estimate:
    ours, theirs = task.metrics[a][name], task.metrics[b][name]
    if ours.replicates:
        return percentile(ours.value - theirs.value, _differences(ours.replicates, theirs.replicates), ours.n)
    differences = _differences(ours.values, theirs.values)
    return (
        bounded_mean(differences, -1, 1) if _is_share(task, name) else ratio(differences, ours.weights or [1] * ours.n)
    )


def _test(task: TaskRecord | None, name: str, a: str, b: str) -> Signs:
    """For right-or-wrong items the sign test is McNemar's exact test."""
    return signs(_differences(task.metrics[a][name].values, task.metrics[b][name].values) if task else [])


def _with_groups[Column: Hashable](by_task: Grid[Column], record: SuiteRecord) -> Grid[Column]:
    """A group has the columns and the metrics that all of its tasks have."""
    grid = dict(by_task)
    for name, group in record.groups.items():
        members = [by_task[task] for task in group.tasks]
        grid[name] = {
            column: _combined([member[column] for member in members], group.by_size)
            for column in members[0]
            if all(column in member for member in members)
        }
    return grid


def _combined(members: list[dict[str, Estimate]], by_size: bool) -> dict[str, Estimate]:
    combined = {}
    for metric in members[0]:
        if all(metric in member for member in members):
            parts = [member[metric] for member in members]
            combined[metric] = weighted_mean(parts, [part.n if by_size else 1 for part in parts])
    return combined


def _headline(name: str, record: SuiteRecord, levels: Grid[str]) -> str | None:
    """A member's first metric that is a share and where higher is better. Others cannot be averaged with it."""
    tasks = [record.tasks[task] for task in (record.groups[name].tasks if name in record.groups else [name])]
    metrics = next(iter(levels[name].values()), {})
    return next((m for m in metrics if all(_is_share(t, m) and m not in t.lower_is_better for t in tasks)), None)


def _suite_means[Column: Hashable](grid: Grid[Column], headline: Mapping[str, str]) -> dict[Column, Estimate]:
    columns = dict.fromkeys(column for name in headline for column in grid[name])
    return {
        column: rounded(
            weighted_mean([grid[name][column][metric] for name, metric in headline.items()], [1] * len(headline))
        )
        for column in columns
        if all(column in grid[name] for name in headline)
    }
