"""The figures that a run records and does not derive: checked as far as they can be, and else named."""

import math
from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean

from evalkit.calls import Likelihoods
from evalkit.errors import some
from evalkit.publishing.differences import same_number
from evalkit.runs.record import Run
from evalkit.runs.summary import StoredRun


def suite_differences(stored: StoredRun) -> Iterator[str]:
    run, stored_bits = stored.run, _bits(stored)
    for name, task in run.suites.tasks.items():
        for arm, metrics in task.metrics.items():
            for metric, found in metrics.items():
                place = f"suites.{name}.{arm}.{metric}"
                if not found.values:
                    continue
                value = sum(found.values) / sum(found.weights) if found.weights else fmean(found.values)
                if not same_number(found.value, value):
                    yield f"{place}: the run has {found.value}, but its documents give {value}"
                if name in run.study.spec.suites.texts:
                    for number, bits in enumerate(found.values, 1):
                        if not _is_stored(bits, stored_bits[run.arms[arm]["id"]]):
                            yield f"{place}: the run has {bits} bits for document {number}, but no result gives that"


def _bits(stored: StoredRun) -> dict[str, set[float]]:
    """By model, what each text that it scored cost it."""
    bits: dict[str, set[float]] = defaultdict(set)
    for found in stored.store.stamped(stored.run.used).values():
        if isinstance(found.result, Likelihoods):
            bits[found.model].add(-found.result.logprobs[0] / math.log(2))
    return bits


def _is_stored(bits: float, known: set[float]) -> bool:
    """The copies of a document are scored once, and counted as often as they occur."""
    return bits in known or any(same_number(bits, max(1, round(bits / one)) * one) for one in known if one)


def taken_on_trust(run: Run) -> Iterator[str]:
    texts = run.study.spec.suites.texts
    if tasks := [name for name in run.suites.tasks if name not in texts]:
        yield f"lm-eval's marks on {some(tasks)} (only their means are worked out again)"
    if texts:
        yield f"the sizes of the documents in {some(texts)}"
    if run.gate:
        yield "the gate's file sizes, hashes and mismatches, and the sizes of its documents"
    if run.checkpoints:
        yield "which checkpoints there were, and which became finalists"
    if run.unknown_words:
        yield "which words the dictionaries lack"
    if any(any(record.masked.values()) for record in run.sets.values()):
        yield "how many replies had a name hidden from the judge"
    if run.spending:
        yield "the totals of calls, tokens and cost"
    if run.failures:
        yield "why calls failed"
