"""Suite figures: each task and group by arm, the suite's mean, and paired differences."""

from collections.abc import Hashable, Mapping
from typing import TypeVar

from evalkit.runs.record import Metric, Run, SuiteRecord, TaskRecord
from evalkit.stats.intervals import Estimate, bounded_mean, percentile, ratio, weighted_mean
from evalkit.stats.tallies import Json, figure, signs

Column = TypeVar("Column", bound=Hashable)
# By task or group, by arm or pair, and by metric.
Grid = dict[str, dict[Column, dict[str, Estimate]]]


def summarise_suites(run: Run) -> tuple[Json, Json | None]:
    """The figures by task, arm and metric, and all the rest."""
    record = run.suites
    if not record.tasks:
        return {}, None
    arms = [arm for arm in run.study.spec.arms if any(arm in task.metrics for task in record.tasks.values())]
    pairs = run.study.pairs(arms)
    levels: Grid[str] = {
        name: {arm: {m: _level(task, m, own[m]) for m in own} for arm, own in task.metrics.items()}
        for name, task in record.tasks.items()
    }
    gaps: Grid[tuple[str, str]] = {
        name: {
            (a, b): {metric: _gap(task, metric, a, b) for metric in task.metrics[a] if metric in task.metrics[b]}
            for a, b in pairs
            if a in task.metrics and b in task.metrics
        }
        for name, task in record.tasks.items()
    }
    _add_groups(levels, record)
    _add_groups(gaps, record)
    headline = {name: metric for name in record.members if (metric := _headline(name, record, levels))}
    figures = {
        name: {arm: {metric: figure(estimate) for metric, estimate in own.items()} for arm, own in by_arm.items()}
        for name, by_arm in levels.items()
    }
    return figures, {
        "arms": arms,
        "chat_template": run.study.spec.suites.chat_template,
        "harness": record.harness,
        "num_fewshot": {name: task.num_fewshot for name, task in record.tasks.items()},
        "lower_is_better": sorted({metric for task in record.tasks.values() for metric in task.lower_is_better}),
        "groups": {name: group.tasks for name, group in record.groups.items()},
        "mean_of": headline,
        "mean": _suite_means(levels, headline),
        "mean_differences": [{"a": a, "b": b, **gap} for (a, b), gap in _suite_means(gaps, headline).items()],
        "differences": [
            {
                "task": name,
                "metric": metric,
                "a": a,
                "b": b,
                **figure(gap),
                **_test(record.tasks.get(name), metric, a, b),
            }
            for name, by_pair in gaps.items()
            for (a, b), own in by_pair.items()
            for metric, gap in own.items()
        ],
        "unscored": {name: task.unscored for name, task in record.tasks.items() if task.unscored},
    }


def _is_share(task: TaskRecord, name: str) -> bool:
    metrics = [own[name] for own in task.metrics.values() if name in own]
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


def _test(task: TaskRecord | None, name: str, a: str, b: str) -> Json:
    """For right-or-wrong items the sign test is McNemar's exact test."""
    return signs(_differences(task.metrics[a][name].values, task.metrics[b][name].values) if task else [])


def _add_groups(grid: Grid[Column], record: SuiteRecord) -> None:
    for name, group in record.groups.items():
        first, *rest = members = [grid[task] for task in group.tasks]
        grid[name] = {
            column: {
                metric: weighted_mean(parts, [part.n if group.by_size else 1 for part in parts])
                for metric in metrics
                if all(metric in member[column] for member in rest)
                for parts in [[member[column][metric] for member in members]]
            }
            for column, metrics in first.items()
            if all(column in member for member in rest)
        }


def _headline(name: str, record: SuiteRecord, levels: Grid[str]) -> str | None:
    """A member's first metric that is a share and where higher is better. Others cannot be averaged with it."""
    tasks = [record.tasks[task] for task in (record.groups[name].tasks if name in record.groups else [name])]
    metrics = next(iter(levels[name].values()), {})
    return next((m for m in metrics if all(_is_share(t, m) and m not in t.lower_is_better for t in tasks)), None)


def _suite_means(grid: Grid[Column], headline: Mapping[str, str]) -> dict[Column, Json]:
    columns = dict.fromkeys(column for name in headline for column in grid[name])
    return {
        column: figure(
            weighted_mean([grid[name][column][metric] for name, metric in headline.items()], [1] * len(headline))
        )
        for column in columns
        if all(column in grid[name] for name in headline)
    }
