"""The run's one ledger, as an actor."""

from dataclasses import dataclass
from typing import Any

from sse_ray.actors.cluster import answer_of
from sse_ray.llm.budget import Budget
from sse_ray.llm.calls import PURPOSE, Completion, Guesses, ModelRequest, Purpose, Usage, calls_for
from sse_ray.llm.settings import BudgetSettings, LlmSettings
from sse_ray.storage import StoragePath


class LedgerActor:
    def __init__(
        self, settings: LlmSettings, budget: BudgetSettings, cache_dirs: list[StoragePath], spend: StoragePath | None
    ) -> None:
        from sse_ray.llm.ledger import Ledger

        self._ledger = Ledger(settings, cache_dirs, Budget(budget, spend))

    async def complete(self, request: ModelRequest, purpose: Purpose) -> Completion:
        with calls_for(purpose):
            return await self._ledger.complete(request)

    async def forget(self, key: str) -> None:
        await self._ledger.forget(key)

    async def calls(self) -> int:
        return self._ledger.usage.calls

    async def count_as_used(self, keys: list[str]) -> None:
        for key in keys:
            self._ledger.guesses.wasted.pop(key, None)

    async def close(self) -> tuple[Usage, Guesses, float]:
        """Return the calls since the actor started, and the dollars since the run did."""
        await self._ledger.close()
        return self._ledger.usage, self._ledger.guesses, self._ledger.budget.spent


@dataclass(frozen=True)
class RemoteLedger:
    actor: Any

    async def complete(self, request: ModelRequest) -> Completion:
        return await answer_of("ledger", self.actor.complete.remote(request, PURPOSE.get()))

    async def forget(self, key: str) -> None:
        await answer_of("ledger", self.actor.forget.remote(key))
