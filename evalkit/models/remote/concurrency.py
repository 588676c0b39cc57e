"""Keeping several calls in flight, and handing each result over as it comes."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from queue import SimpleQueue
from threading import Thread

from evalkit.calls import Call, Failure, Result
from evalkit.errors import Stopped
from evalkit.models.base import Feed, Served
from evalkit.models.remote.spec import RemoteSpec

# After this many calls in a row have used up their attempts, the server is taken to be down.
FAILURES_IN_A_ROW = 16


@dataclass
class GaveUp(Exception):
    """A call has used up its attempts."""

    failure: Failure


def serve_concurrently(
    spec: RemoteSpec, feed: Feed, ask: Callable[[Call], Awaitable[Result]], close: Callable[[], Awaitable[None]]
) -> Served:
    # The event loop has its own thread, so this also works where one is running already, as in a notebook.
    loop = asyncio.new_event_loop()
    thread = Thread(target=loop.run_forever, daemon=True)
    finished: SimpleQueue[tuple[Call, Result | Exception]] = SimpleQueue()
    tasks: set[asyncio.Task[None]] = set()

    async def make(call: Call) -> None:
        try:
            finished.put((call, await ask(call)))
        except Exception as error:
            finished.put((call, error))

    def start(call: Call) -> None:
        tasks.add(task := loop.create_task(make(call)))
        task.add_done_callback(tasks.discard)

    async def shut_down() -> None:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await close()

    thread.start()
    in_flight = failures = 0
    fatal: Exception | None = None
    try:
        while True:
            while not fatal and in_flight < spec.concurrency and (call := feed.take()):
                loop.call_soon_threadsafe(start, call)
                in_flight += 1
            if not in_flight:
                break
            call, result = finished.get()
            in_flight -= 1
            if isinstance(result, GaveUp):
                failures += 1
                if failures >= FAILURES_IN_A_ROW:
                    fatal = fatal or Stopped(
                        f"{spec.model} keeps failing: {result.failure.message}.", result.failure.server_said
                    )
                yield call, result.failure
            elif isinstance(result, Exception):
                # Start nothing new, but keep what is in flight: it is paid for.
                fatal = fatal or result
            else:
                failures = 0
                yield call, result
    finally:
        asyncio.run_coroutine_threadsafe(shut_down(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
    if fatal:
        raise fatal
