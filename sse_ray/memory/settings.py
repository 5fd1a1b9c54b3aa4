from typing import Literal

from pydantic import Field, PositiveInt

from sse_ray.settings import Settings


class MemorySettings(Settings):
    share: float = Field(0.3, ge=0, le=1)
    """The share of the training questions that the template memory is learnt from."""
    wave: PositiveInt = 64
    """How many of those questions are played between two updates of the memory."""
    update: Literal["edit", "rewrite"] = "edit"
    """What happens to a template that the Critic faults: `edit` changes the fields that it named, and `rewrite` writes
    the template anew."""
    edit_threshold: float = Field(0.75, ge=0, le=1)
    """A successful episode updates the template of its task type if their fit is at least this. Otherwise it makes a
    new template."""
    capacity: PositiveInt = 512
    """The most templates kept. Beyond it, the one with the fewest successes is dropped."""
