"""Running coroutines: several at once, and from code that is not async."""

import asyncio
from collections.abc import Awaitable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

T = TypeVar("T")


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
