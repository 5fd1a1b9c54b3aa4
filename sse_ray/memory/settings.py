from typing import Literal

from pydantic import Field, PositiveInt

from sse_ray.settings import Settings


class MemorySettings(Settings):
    share: float = Field(0.3, ge=0, le=1, description="The share of the training questions that evolves the memory.")
    wave: PositiveInt = Field(64, description="How many questions run between updates.")
    update: Literal["edit", "rewrite"] = "edit"
    edit_threshold: float = Field(0.75, ge=0, le=1)
    capacity: PositiveInt = 512
