"""The one owner of finished calls, calls in flight, rate limits and spend."""

import asyncio
import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace

from aiolimiter import AsyncLimiter
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, stop_before_delay, wait_exponential_jitter

from sse_ray.errors import AccessError, CallError, OutageError
from sse_ray.llm.budget import Budget
from sse_ray.llm.calls import PURPOSE, Completion, Guesses, ModelRequest, Purpose, Usage
from sse_ray.llm.prices import highest_price
from sse_ray.llm.provider import Client
from sse_ray.llm.settings import BudgetSettings, LlmSettings
from sse_ray.storage import StoragePath

BACK_OFF = wait_exponential_jitter(multiplier=0.5, max=30, jitter=0.5)
PATIENCE_S = 15


class Ledger:
    """Finished calls are written to each of `cache_dirs` and found in any. With none, nothing is kept or shared."""

    def __init__(
        self, settings: LlmSettings, cache_dirs: Sequence[StoragePath] = (), budget: Budget | None = None
    ) -> None:
        self._settings, self._cache_dirs = settings, cache_dirs
        self.budget, self.usage = budget or Budget(BudgetSettings()), Usage()
        self.guesses, self._client = Guesses(), Client(settings.timeout_s)
        self._closed = False
        self._flying: dict[str, asyncio.Task[Completion]] = {}
        self._waiters = Counter[asyncio.Task[Completion]]()
        self._slots = asyncio.Semaphore(settings.concurrency)
        self._requests = AsyncLimiter(1, 60 / rate) if (rate := settings.requests_per_minute) else None
        self._tokens = AsyncLimiter(rate / 6, 10) if (rate := settings.tokens_per_minute) else None

    async def complete(self, request: ModelRequest) -> Completion:
        """Equal requests share one call, which is abandoned only when nobody waits for it any more."""
        key = request.key
        if not self._cache_dirs:
            return await self._find_or_call(request, key)
        if not (shared := key in self._flying):
            self._flying[key] = asyncio.create_task(self._find_or_call(request, key))
        task = self._flying[key]
        self._waiters[task] += 1
        try:
            completion = await asyncio.shield(task)
        finally:
            self._waiters[task] -= 1
            if not self._waiters[task]:
                del self._waiters[task], self._flying[key]
                task.cancel()
        if PURPOSE.get() is not Purpose.GUESS:
            self.guesses.wasted.pop(key, None)
        if shared or completion.cached:
            self.usage.add(completion := replace(completion, cached=True))
        return completion

    async def forget(self, key: str) -> None:
        for entry in self._entries(key):
            await asyncio.to_thread(entry.delete)

    async def close(self) -> None:
        """Start no more calls, and let those that are being paid for finish and be kept."""
        self._closed = True
        await self.budget.wait_for_calls()

    async def _find_or_call(self, request: ModelRequest, key: str) -> Completion:
        if self._cache_dirs and (found := await asyncio.to_thread(self._find, key)):
            return found
        patience = PATIENCE_S if self._settings.patience_s is None else self._settings.patience_s
        retrying = AsyncRetrying(
            retry=retry_if_exception_type(OutageError),
            wait=_wait,
            stop=stop_before_delay(patience),
            reraise=True,
        )
        completion: Completion = await retrying(self._call, request, key)
        if completion.fault:
            raise CallError(f"{request.model.model}: the reply {completion.fault}")
        return completion

    async def _call(self, request: ModelRequest, key: str) -> Completion:
        model, purpose = request.model, PURPOSE.get()
        limit_usd = highest_price(model, request.most_input_tokens, model.max_tokens)
        async with self._slots:
            if self._requests:
                await self._requests.acquire()
            if self._tokens:  # Four bytes a token, and a reply as long as the prompt.
                await self._tokens.acquire(min(request.most_input_tokens / 2, self._tokens.max_rate))
            reservation = await self.budget.reserve(model.model, limit_usd, purpose is Purpose.EVALUATION)
            usd = None  # It stays unknown if the call is abandoned.
            try:
                if self._closed:
                    raise CallError("the run is stopping")
                completion = await self._client.send(request)
                usd = completion.usd
                self.usage.add(completion)
                if purpose is Purpose.GUESS:
                    self.guesses.calls += 1
                    self.guesses.wasted[key] = usd
                if self._cache_dirs and not completion.fault:
                    await asyncio.to_thread(self._keep, key, completion)
                return completion
            except (CallError, AccessError) as error:
                usd = None if isinstance(error, CallError) and error.maybe_charged else 0.0
                raise
            finally:
                await self.budget.charge(reservation, usd)

    def _entries(self, key: str) -> list[StoragePath]:
        return [folder / key[:2] / f"{key}.json" for folder in self._cache_dirs]

    def _find(self, key: str) -> Completion | None:
        for entry in self._entries(key):
            with suppress(FileNotFoundError, ValueError, TypeError):
                return Completion(**json.loads(entry.read()) | {"cached": True})
        return None

    def _keep(self, key: str, completion: Completion) -> None:
        for entry in self._entries(key):
            entry.write(json.dumps(asdict(completion)))


def _wait(state: RetryCallState) -> float:
    return max(BACK_OFF(state), getattr(state.outcome and state.outcome.exception(), "wait_s", 0))
