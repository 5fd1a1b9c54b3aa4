"""`budget.usd` as a cap for each day, in UTC."""

from datetime import UTC, datetime
from uuid import uuid4

from sse_ray.agent.environment import check_models, shared_calls
from sse_ray.agent.settings import RoundSettings
from sse_ray.llm.budget import Budget, Reservation, Spend
from sse_ray.llm.calls import Completion, ModelRequest
from sse_ray.llm.ledger import Ledger


class DailyBudget(Budget):
    """Each process has its own record and counts the others': those of before a restart, and of a version that ends."""

    def __init__(self, settings: RoundSettings, day: str) -> None:
        self._folder, self._own = shared_calls(settings) / "served" / day, f"{uuid4().hex}.json"
        super().__init__(settings.budget, self._folder / self._own)

    def _has_room(self, call: Reservation, evaluating: bool) -> bool:
        others = [self._folder / name for name in self._folder.names() if name != self._own]
        spent = sum(record.parsed(Spend.model_validate_json).usd for record in others)
        return super()._has_room(call._replace(usd=call.usd + spent), evaluating=True)


class DailyLedger:
    def __init__(self, settings: RoundSettings) -> None:
        check_models(settings, needs_price=True)
        self._settings, self._day = settings, ""

    async def complete(self, request: ModelRequest) -> Completion:
        if self._day != (today := datetime.now(UTC).date().isoformat()):
            self._day, self._ledger = today, Ledger(self._settings.llm, budget=DailyBudget(self._settings, today))
        return await self._ledger.complete(request)
