"""Applying a function to a stream of tasks in other processes, in order.

The standard library's pools have threads. Ctrl-C can leave one of their locks held, and the pool then never ends.
"""

import multiprocessing
import os
import pickle
import subprocess
import sys
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import islice
from multiprocessing.connection import Connection
from typing import Any

_START = "import sys; sys.path[:] = sys.argv[1:]; from evalkit.workers import serve_stdin; serve_stdin()"
_FORKING: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")


class Worker(ABC):
    """What it cannot do is done in this process, where a real fault shows as it would without workers."""

    def __init__(self, work: Callable[[Any], Any]) -> None:
        self._work = work
        self._running = False

    def start(self) -> None:
        with suppress(OSError):
            self._launch()
            self._running = True

    def begin(self, task: object) -> None:
        self._task = task
        if self._running:
            try:
                self._send(task)
            except OSError:
                self.stop()

    def finish(self) -> Any:
        if self._running:
            with suppress(Exception):
                return self._receive()
            self.stop()
        return self._work(self._task)

    def stop(self) -> None:
        if self._running:
            self._kill()
            self._running = False

    @abstractmethod
    def _launch(self) -> None: ...

    @abstractmethod
    def _send(self, task: object) -> None: ...

    @abstractmethod
    def _receive(self) -> Any: ...

    @abstractmethod
    def _kill(self) -> None: ...


def in_workers[Task, Result](
    work: Callable[[Task], Result], tasks: Iterable[Task], count: int, kind: type[Worker]
) -> Iterator[Result]:
    """`work` can be pickled. Each worker has one task at a time, so no pipe fills up and little is read ahead."""
    tasks = iter(tasks)
    first = list(islice(tasks, count))
    busy = deque(kind(work) for _ in first)
    with ExitStack() as stack:
        for worker in busy:
            stack.callback(worker.stop)
            worker.start()
        # Only now, so that they all start up at once.
        for worker, task in zip(busy, first, strict=True):
            worker.begin(task)
        for task in tasks:
            result = busy[0].finish()
            busy[0].begin(task)
            busy.rotate(-1)
            yield result
        for worker in busy:
            yield worker.finish()


class Fresh(Worker):
    """A new interpreter, which is safe inside a user's program: it forks no threads, and never runs their script."""

    def _launch(self) -> None:
        # In a frozen program, `sys.executable` is that program.
        if not sys.executable or getattr(sys, "frozen", False):
            raise FileNotFoundError
        self._process: Any = subprocess.Popen(
            [sys.executable, "-c", _START, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"},
        )
        self._unsent: list[object] = [self._work]

    def _send(self, task: object) -> None:
        for value in (*self._unsent, task):
            pickle.dump(value, self._process.stdin, pickle.HIGHEST_PROTOCOL)
        self._unsent = []
        self._process.stdin.flush()

    def _receive(self) -> Any:
        return pickle.load(self._process.stdout)

    def _kill(self) -> None:
        # Leaving it closes the pipes and waits.
        with suppress(OSError), self._process:
            self._process.kill()


def serve_stdin() -> None:
    """It ends with its input, so it cannot outlive a parent that was killed."""
    answers, sys.stdout = sys.stdout.buffer, sys.stderr
    work = pickle.load(sys.stdin.buffer)
    with suppress(EOFError):
        while True:
            answers.write(pickle.dumps(work(pickle.load(sys.stdin.buffer))))
            answers.flush()


class Forked(Worker):
    """For our own commands. On Linux it shares this process's memory. Elsewhere it gets a copy of the work."""

    def _launch(self) -> None:
        self._pipe, theirs = multiprocessing.Pipe()
        self._process = _FORKING.Process(target=_serve_pipe, args=(self._work, theirs, self._pipe), daemon=True)
        with theirs:
            self._process.start()

    def _send(self, task: object) -> None:
        self._pipe.send(task)

    def _receive(self) -> Any:
        return self._pipe.recv()

    def _kill(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()


def _serve_pipe(work: Callable[[Any], Any], pipe: Connection, parents_end: Connection) -> None:
    # Or the pipe would stay open when the parent is killed.
    parents_end.close()
    with suppress(Exception, KeyboardInterrupt):
        while True:
            pipe.send(work(pipe.recv()))
