from typing import Literal

from pydantic import Field, PositiveInt

from sse_ray.settings import Settings

Kind = Literal["chain", "both", "either", "without", "count", "yes_no", "most", "three"]


class SplitSettings(Settings):
    by: Literal["bridge", "row"] = "bridge"
    held_out: float = Field(0.3, gt=0, lt=1)
    validation: float = Field(0.1, ge=0, lt=1, description="The share of the rest that picks the checkpoint.")
    drawn: PositiveInt = Field(2000, description="How many questions to draw when none are given.")
    kinds: tuple[Kind, ...] = Field(("chain",), min_length=1, description="The kinds to draw, in equal shares.")
    max_train: PositiveInt | None = None
    max_held_out: PositiveInt | None = None


class MatchingSettings(Settings):
    encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    threshold: float = Field(1.0, gt=0, le=1, description="Below 1, a name whose cosine is above it is right too.")

    @property
    def name(self) -> str:
        return self.encoder if self.threshold < 1 else "none (names, aliases and ids)"
