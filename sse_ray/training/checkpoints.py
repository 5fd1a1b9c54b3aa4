"""Checkpoints that are whole or absent: one counts only once its `progress.json` is written, which comes last."""

from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from sse_ray.domain import Scores
from sse_ray.storage import StoragePath

if TYPE_CHECKING:  # Replay finds checkpoints, and should not wait for torch to do so.
    from sse_ray.training.proxy import Proxy

MARK = "progress.json"


class Progress(BaseModel, ser_json_inf_nan="constants"):
    step: int = 0
    """SFT's steps and GRPO's are counted in one run."""
    best_step: int | None = None
    best_reward: float | None = None
    metrics: list[dict[str, Any]] = []
    probabilities: dict[str, list[Scores]] = {}
    """Each stage's view of the states that the report shows."""


class Checkpoints:
    def __init__(self, run: StoragePath) -> None:
        self.folder = run / "checkpoints"

    def at(self, step: int) -> StoragePath:
        return self.folder / f"step-{step:06}"

    def latest(self) -> Progress | None:
        for name in reversed(self._names()):
            if (mark := self.folder / name / MARK).exists():
                return Progress.model_validate_json(mark.read())
        return None

    async def save(self, proxy: "Proxy", progress: Progress) -> None:
        """Keep this one and the best. The others go only once this one is whole."""
        place = self.at(progress.step)
        place.delete()
        await proxy.save_state(place)
        (place / MARK).write(progress.model_dump_json())
        for name in self._names():
            if int(name.removeprefix("step-")) not in (progress.step, progress.best_step):
                (self.folder / name / MARK).delete()
                (self.folder / name).delete()

    def _names(self) -> list[str]:
        return [name for name in self.folder.names() if name.startswith("step-")]
