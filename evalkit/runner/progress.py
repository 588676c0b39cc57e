"""Progress on stderr: bars on a terminal or in a notebook, and now and then a line in a log."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from evalkit.text import printable

_SECONDS_BETWEEN_LINES = 30

log = logging.getLogger(__name__)


class Bar:
    def __init__(self, label: str, total: int, display: Any) -> None:
        self.label, self.total, self.done = printable(label), total, 0
        self._display = display
        self._row = display and display.add_task(self.label, total=total, pace="waiting")
        self._started = self._reported = 0.0

    def advance(self, since: float) -> None:
        """`since` is when the call before ended, so that waiting behind other bars is no part of the rate."""
        if not self.done:
            self._started = self._reported = since
        self.done += 1
        # Retries go beyond the total.
        last, self.total = self.done == self.total, max(self.total, self.done)
        now = time.monotonic()
        if self._display:
            self._display.update(self._row, completed=self.done, total=self.total, pace=self._pace(now))
        elif last or now - self._reported > _SECONDS_BETWEEN_LINES:
            self._reported = now
            log.info(f"{self.label}: {self.done}/{self.total} calls, {self._pace(now)}")

    def _pace(self, now: float) -> str:
        rate = self.done / max(now - self._started, 1e-6)
        return f"{rate:.2f}/s, {timedelta(seconds=round((self.total - self.done) / rate))} left"


@contextmanager
def bar_display() -> Iterator[Any]:
    """None where nobody would see the bars."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

    console = Console(stderr=True)
    if not (console.is_terminal or console.is_jupyter):
        yield None
        return
    label, pace = TextColumn("{task.description}", markup=False), TextColumn("{task.fields[pace]}")
    columns = (label, BarColumn(), MofNCompleteColumn(), pace)
    with Progress(*columns, console=console, redirect_stdout=False, refresh_per_second=2) as display:
        yield display
