"""Applying a function to many replies on several cores, in order.

Each worker is a fresh interpreter that imports only the function's module. So nothing is forked from a process that has
threads, and the user's script or notebook is never run again, as `multiprocessing` would do.
"""

import os
import pickle
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import chain, islice
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

from evalkit.cores import usable_cores
from evalkit.replies.stamp import SOURCE

Case = TypeVar("Case")
Found = TypeVar("Found")

# In characters. A worker takes a second to start, which fewer batches than this would not win back.
BATCH = 100_000
MIN_BATCHES = 30
# Each holds a copy of the language identifier, and one process cannot feed many more.
MAX_WORKERS = 4
# What a reply costs however short it is, in characters.
_OVERHEAD = 100
_START = "import sys; sys.path[:] = sys.argv[1:]; from evalkit.replies.workers import serve; serve()"


def in_parallel(
    work: Callable[[list[Case]], list[Found]], cases: Iterable[Case], size: Callable[[Case], int]
) -> Iterator[Found]:
    """`work` gives a result for each case of a batch, and can be pickled. Only a few batches are read ahead."""
    reader = _Batches(cases, size)
    batches: Iterator[list[Case]] = iter(reader)
    first = list(islice(batches, MIN_BATCHES))
    count = min(usable_cores(), MAX_WORKERS) if len(first) == MIN_BATCHES else 1
    batches = chain(first, batches)
    for found in _from_workers(work, batches, count) if count > 1 else map(work, batches):
        yield from found
    if reader.error:
        raise reader.error


class _Batches(Generic[Case]):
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


def _from_workers(
    work: Callable[[list[Case]], list[Found]], batches: Iterable[list[Case]], count: int
) -> Iterator[list[Found]]:
    idle: SimpleQueue[_Worker] = SimpleQueue()
    pending: deque[tuple[list[Case], Future[list[Found] | None]]] = deque()

    def ask(batch: list[Case]) -> list[Found] | None:
        worker = idle.get()
        try:
            return worker.ask(batch)
        finally:
            idle.put(worker)

    def oldest() -> list[Found]:
        batch, future = pending.popleft()
        # What a worker could not do is done here, where a real fault shows with its traceback.
        return future.result() or work(batch)

    with ExitStack() as stack:
        threads = ThreadPoolExecutor(count)
        stack.callback(threads.shutdown, cancel_futures=True)
        greeting = pickle.dumps((SOURCE, work))
        for _ in range(count):
            idle.put(worker := _Worker(greeting))
            stack.callback(worker.stop)
        for batch in batches:
            pending.append((batch, threads.submit(ask, batch)))
            if len(pending) > 4 * count:
                yield oldest()
        while pending:
            yield oldest()


class _Worker:
    def __init__(self, greeting: bytes) -> None:
        self._greeting = greeting
        self._process: subprocess.Popen[bytes] | None = None
        # In a frozen program, `sys.executable` is that program.
        if sys.executable and not getattr(sys, "frozen", False):
            with suppress(OSError):
                self._process = subprocess.Popen(
                    [sys.executable, "-c", _START, *map(str, sys.path)],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"},
                )

    def ask(self, batch: list[Any]) -> list[Any] | None:
        """None if it has stopped, or never started."""
        if not ((process := self._process) and process.stdin and process.stdout):
            return None
        try:
            process.stdin.write(self._greeting + pickle.dumps(batch))
            process.stdin.flush()
            self._greeting = b""
            found: list[Any] = pickle.load(process.stdout)
        except Exception:
            self.stop()
            return None
        return found

    def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            # Leaving it closes the pipes and waits.
            with suppress(OSError), process:
                pass


def serve() -> None:
    """A worker's life. It ends with its input, so it cannot outlive a parent that was killed."""
    answers, sys.stdout = sys.stdout.buffer, sys.stderr
    source, work = pickle.load(sys.stdin.buffer)
    # evalkit may have been upgraded under a notebook that still runs the old code.
    while source == SOURCE and sys.stdin.buffer.peek():  # type: ignore[union-attr]
        answers.write(pickle.dumps(work(pickle.load(sys.stdin.buffer))))
        answers.flush()
