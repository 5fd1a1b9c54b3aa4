"""The spending cap: reserve the most that a call can cost, then settle what it did."""

import asyncio
import json

from sse_ray.errors import BudgetError
from sse_ray.llm.settings import BudgetSettings
from sse_ray.storage import StoragePath

SPEND = "spend.json"
"""The name of the record, in the folder of a run or an evaluation."""


class Budget:
    """The record on disk always covers calls in flight, so that no crash can take a run past its cap."""

    def __init__(self, settings: BudgetSettings, record: StoragePath | None = None) -> None:
        self._settings, self._record = settings, record
        self.spent: float = json.loads(record.read())["usd"] if record and record.exists() else 0.0
        self._reserved: list[float] = []
        self._written = self.spent
        self._settled, self._writing = asyncio.Event(), asyncio.Lock()

    async def reserve(self, most: float, evaluating: bool) -> None:
        if (cap := self._settings.usd) is not None:
            room = cap if evaluating else cap * (1 - self._settings.evaluation_share)
            while self._committed() + most > room:
                if not self._reserved:
                    raise BudgetError(
                        f"budget.usd={cap:g} is reached with ${self.spent:.4f} spent; raise it and run again to resume"
                    )
                await self._next_settlement()
        self._reserved.append(most)
        try:
            await self.write()
        except BaseException:
            self.settle(most, 0.0)
            raise

    def settle(self, reserved: float, cost: float) -> None:
        self._reserved.remove(reserved)
        self.spent += cost
        self._settled.set()

    async def all_settled(self) -> None:
        while self._reserved:
            await self._next_settlement()
        await self.write()

    async def write(self) -> None:
        async with self._writing:  # One write covers every caller that waited for it.
            if self._record and (usd := self._committed()) != self._written:
                await asyncio.to_thread(self._record.write, json.dumps({"usd": usd}))
                self._written = usd

    async def _next_settlement(self) -> None:
        self._settled.clear()
        await self._settled.wait()

    def _committed(self) -> float:
        return self.spent + sum(self._reserved)
