"""Running coroutines: several at once, and from code that is not async."""

import asyncio
import time
from collections.abc import Awaitable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

T = TypeVar("T")
SLICE_S, REST_S = 0.001, 0.003


class TimeSlicer:
    """Builds long lists on an event loop without holding up its other tasks."""

    _lists_begun = 0

    async def collect(self, lazy: Iterable[T]) -> list[T]:
        """Work a slice at a time. Once another list has begun, others want the loop, so rest between slices."""
        own = self._lists_begun = self._lists_begun + 1
        results, pause_at = [], time.perf_counter() + REST_S
        for result in lazy:
            results.append(result)
            if time.perf_counter() > pause_at:
                await asyncio.sleep(REST_S if self._lists_begun > own else 0)
                pause_at = time.perf_counter() + SLICE_S
        return results


class LoopThread:
    """An event loop on a thread of its own, so that it serves callers who are inside another, as in a notebook."""

    def __init__(self) -> None:
        self._thread, self._runner = ThreadPoolExecutor(1), asyncio.Runner()

    def run(self, work: Awaitable[T]) -> T:
        """If the caller is interrupted, `work` is cancelled and cleans up first."""
        interrupted = Future[None]()

        async def until_interrupted() -> T:
            task = asyncio.ensure_future(work)
            asyncio.wrap_future(interrupted).add_done_callback(lambda _: task.cancel())
            return await task

        result = self._thread.submit(self._runner.run, until_interrupted())
        try:
            return result.result()
        finally:
            if not result.done():
                interrupted.set_result(None)
                wait([result])

    def close(self) -> None:
        self._thread.submit(self._runner.close)
        self._thread.shutdown()


async def together(work: Sequence[Awaitable[T]]) -> list[T]:
    """Like `gather`, but the first failure cancels the rest."""
    tasks = [asyncio.ensure_future(awaitable) for awaitable in work]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
