"""Working through many replies in batches, on several cores where that pays."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice

from evalkit.cores import usable_cores
from evalkit.replies.stamp import SOURCE
from evalkit.workers import Fresh, in_workers

# In characters. A worker takes a second to start, which fewer batches than this would not win back.
BATCH = 100_000
MIN_BATCHES = 30
# Each holds a copy of the language identifier, and one process cannot feed many more.
MAX_WORKERS = 4
# What a reply costs however short it is, in characters.
_OVERHEAD = 100


def in_parallel[Case, Found](
    work: Callable[[list[Case]], list[Found]], cases: Iterable[Case], size: Callable[[Case], int]
) -> Iterator[Found]:
    """`work` gives a result for each case of a batch, and can be pickled. Only a few batches are read ahead."""
    reader = _Batches(cases, size)
    batches: Iterator[list[Case]] = iter(reader)
    first = list(islice(batches, MIN_BATCHES))
    count = min(usable_cores(), MAX_WORKERS) if len(first) == MIN_BATCHES else 1
    batches = chain(first, batches)
    checked = partial(_on_same_code, SOURCE, work)
    for found in in_workers(checked, batches, count, Fresh) if count > 1 else map(work, batches):
        yield from found
    if reader.error:
        raise reader.error


class _Batches[Case]:
    """An error in reading is kept, so that it can come after the results of all that was read before it."""

    def __init__(self, cases: Iterable[Case], size: Callable[[Case], int]) -> None:
        self._cases, self._size = cases, size
        self.error: Exception | None = None

    def __iter__(self) -> Iterator[list[Case]]:
        batch, total = [], 0
        try:
            for case in self._cases:
                batch.append(case)
                total += self._size(case) + _OVERHEAD
                if total >= BATCH:
                    yield batch
                    batch, total = [], 0
        except Exception as error:
            self.error = error
        if batch:
            yield batch


def _on_same_code[Case, Found](
    source: str, work: Callable[[list[Case]], list[Found]], batch: list[Case]
) -> list[Found]:
    """evalkit may have been upgraded under a notebook that still runs the old code. The work is then done there."""
    if source != SOURCE:
        raise RuntimeError("This worker runs another version of evalkit.")
    return work(batch)
