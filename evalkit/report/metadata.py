"""The figures for a card's model-index. Metadata has no room for a caveat, so only those that need none get in."""

import re
from collections.abc import Iterator

from evalkit.report.model_index import OURS
from evalkit.runs.summary import SetSummary, Summary
from evalkit.stats.figures import mostly_there
from evalkit.text import printable


def model_index_results(summary: Summary, cards_arm: str | None, among_several: bool) -> list[dict[str, object]]:
    """Unless the card's own arm is named, each figure says whose it is."""
    if not summary.complete:
        return []
    by_dataset = {
        name: {arm: dict(_set_metrics(figures, arm)) for arm in figures.replies.arms}
        for name, figures in summary.sets.items()
    }
    for task, by_arm in summary.suites.by_task.items():
        by_dataset[task] = {
            arm: {name: found.mean for name, found in metrics.items()} for arm, metrics in by_arm.items()
        }
    results: list[dict[str, object]] = []
    for dataset_name, values in by_dataset.items():
        name = f"{summary.name}: {dataset_name}" if among_several else dataset_name
        metrics = [
            {"type": metric, "name": metric if cards_arm else printable(f"{metric} ({arm})"), "value": round(value, 4)}
            for arm, by_metric in values.items()
            for metric, value in by_metric.items()
            if value is not None and cards_arm in (None, arm)
        ]
        if metrics:
            identifier = re.sub(r"[^A-Za-z0-9_.-]+", "-", name).strip("-.") or "custom"
            dataset = {"name": printable(name), "type": identifier, "config": OURS}
            results.append({"task": {"type": "text-generation"}, "dataset": dataset, "metrics": metrics})
    return results


def _set_metrics(figures: SetSummary, arm: str) -> Iterator[tuple[str, float | None]]:
    for name in ("in_language", "collapses", "facts"):
        rate = figures.replies.arms[arm].rates[name]
        if mostly_there(rate.unknown, rate.replies_due):
            yield f"{name}_rate", rate.estimate.mean
    for criterion, score in figures.judged.arms[arm].scores.items():
        if figures.judged.trusted and score.mostly_there:
            yield criterion, score.estimate.mean
