"""Checkpoints that are whole or absent: one counts only once its `progress.json` is written, which comes last."""

from typing import Any

from pydantic import BaseModel

from sse_ray.storage import StoragePath

PROGRESS, OPTIMIZER = "progress.json", "optimizer"
VALIDATION = "validation"


class Progress(BaseModel, ser_json_inf_nan="constants"):
    step: int = 0
    """SFT's steps and GRPO's are counted in one run."""
    best_step: int | None = None
    best_reward: float | None = None
    metrics: list[dict[str, Any]] = []
    evaluated: set[str] = set()
    """The policies whose held-out results are written."""

    def steps_of(self, stage: str) -> int:
        return sum(row["stage"] == stage for row in self.metrics)

    @property
    def is_validated(self) -> bool:
        return any(row["stage"] == VALIDATION and row["step"] == self.step for row in self.metrics)

    @property
    def sft_is_best(self) -> bool:
        return self.best_step == self.steps_of("sft") < self.step


class Checkpoints:
    def __init__(self, run: StoragePath) -> None:
        self.folder = run / "checkpoints"

    def at(self, step: int) -> StoragePath:
        return self.folder / f"step-{step:06}"

    def latest(self) -> Progress | None:
        for step in reversed(self._steps()):
            if (file := self.at(step) / PROGRESS).exists():
                return file.parsed(Progress.model_validate_json)
        return None

    def commit(self, progress: Progress) -> None:
        """Mark this step's checkpoint as whole, and only then remove what it replaces."""
        (self.at(progress.step) / PROGRESS).write(progress.model_dump_json())
        for step in set(self._steps()) - {progress.step}:
            if step == progress.best_step:
                (self.at(step) / OPTIMIZER / ".metadata").delete()  # First: without it, a restore ignores the rest.
                (self.at(step) / OPTIMIZER).delete()
            else:
                (self.at(step) / PROGRESS).delete()
                self.at(step).delete()

    def discard_unfinished(self) -> None:
        """What a crash left half written would otherwise take room beside the next."""
        for step in self._steps():
            if not (self.at(step) / PROGRESS).exists():
                self.at(step).delete()

    def _steps(self) -> list[int]:
        return sorted(int(name.removeprefix("step-")) for name in self.folder.names() if name.startswith("step-"))
