"""The spending cap: reserve the most that a call can cost, then charge what it did."""

import asyncio
from typing import NamedTuple

from pydantic import BaseModel

from sse_ray.errors import BudgetError
from sse_ray.llm.settings import BudgetSettings
from sse_ray.storage import StoragePath

SPEND = "spend.json"
"""The name of the record, in the folder of a run or an evaluation."""


class Spend(BaseModel):
    usd: float
    overrun_usd: float = 0.0
    """The dearest call that cost more than its limits allow, as when a server ignores `max_tokens`."""


class Reservation(NamedTuple):
    model: str | None
    limit_usd: float
    """The most that the call costs if the server keeps to its limits."""
    usd: float


class Budget:
    """The record on disk always covers calls in flight, so that no crash can take a run past its cap."""

    def __init__(self, settings: BudgetSettings, record: StoragePath | None = None) -> None:
        self._settings, self._record = settings, record
        self._written = record.parsed(Spend.model_validate_json) if record and record.exists() else Spend(usd=0)
        self.spent, self._overrun_usd = self._written.usd, self._written.overrun_usd
        self._in_flight: list[Reservation] = []
        self._charged_models: set[str | None] = set()
        self._charged, self._writing = asyncio.Event(), asyncio.Lock()

    async def reserve(self, model: str | None, limit_usd: float, evaluating: bool) -> Reservation:
        while True:
            call = Reservation(model, limit_usd, max(limit_usd, 2 * self._overrun_usd))
            if self._has_room(call, evaluating):
                break
            if not self._in_flight:
                reached = f"budget.usd={self._settings.usd:g} is reached with ${self.spent:.4f} spent"
                raise BudgetError(f"{reached}; raise it and run again to resume")
            await self._next_charge()
        self._in_flight.append(call)
        try:
            await asyncio.shield(self._write())
        except BaseException:
            await self.charge(call, 0.0)
            raise
        return call

    async def charge(self, call: Reservation, usd: float | None) -> None:
        """A call whose cost is not known is charged what was reserved."""
        self._in_flight.remove(call)
        self.spent += call.usd if usd is None else usd
        if usd:  # A call that failed shows nothing of its server's limits.
            self._charged_models.add(call.model)
            if usd > call.limit_usd:
                self._overrun_usd = max(self._overrun_usd, usd)
        self._charged.set()
        await asyncio.shield(self._write())  # A write that was abandoned could land after a newer one.

    async def wait_for_calls(self) -> None:
        while self._in_flight:
            await self._next_charge()
        await self._write()

    def _has_room(self, call: Reservation, evaluating: bool) -> bool:
        if (cap := self._settings.usd) is None:
            return True
        # A model's first call goes alone, and shows whether its server keeps to the limits.
        is_untried = call.limit_usd > 0 and call.model not in self._charged_models
        if is_untried and any(other.model == call.model for other in self._in_flight):
            return False
        return self._committed() + call.usd <= (cap if evaluating else cap * (1 - self._settings.evaluation_share))

    async def _write(self) -> None:
        async with self._writing:  # One write covers every caller that waited for it.
            if self._record and (spend := Spend(usd=self._committed(), overrun_usd=self._overrun_usd)) != self._written:
                await asyncio.to_thread(self._record.write, spend.model_dump_json(exclude_defaults=True))
                self._written = spend

    async def _next_charge(self) -> None:
        self._charged.clear()
        await self._charged.wait()

    def _committed(self) -> float:
        return self.spent + sum(call.usd for call in self._in_flight)
