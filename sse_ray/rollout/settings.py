from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from sse_ray.settings import Settings


class PruningSettings(Settings):
    """The one part of the reward that collection reads: with pruning, a tree is kept though a reply did not parse."""

    prune: bool = False


class RewardSettings(PruningSettings):
    """Trees store what happened, so any of these can change without collecting again."""

    outcome: Literal["own", "pair"] = "own"
    support: Literal["evidence", "paper"] = "evidence"
    source_price: NonNegativeFloat = 0.01
    round_price: NonNegativeFloat = 0.01
    keep: PositiveInt = Field(8, description="The paths that pruning keeps for a question.")
