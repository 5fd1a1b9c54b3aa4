from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from sse_ray.plugins import PluginSetting
from sse_ray.settings import Settings

PRICE = 0.01


class PruningSettings(Settings):
    """The one part of the reward that collection reads: with pruning, a tree is kept though a reply did not parse."""

    prune: bool = False


class RewardSettings(PruningSettings):
    """Trees store what happened, so any of these can change without collecting again."""

    function: PluginSetting | None = Field(None, description="Gives a path's whole reward, in place of ours.")
    outcome: Literal["own", "pair"] = "own"
    support: Literal["evidence", "paper"] = "evidence"
    source_price: NonNegativeFloat = PRICE
    round_price: NonNegativeFloat = PRICE
    keep: PositiveInt = Field(8, description="The paths that pruning keeps for a question.")
