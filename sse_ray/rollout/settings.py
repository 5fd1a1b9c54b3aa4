from typing import Literal

from pydantic import NonNegativeFloat, PositiveInt

from sse_ray.plugins import PluginSetting
from sse_ray.settings import Settings

PRICE = 0.01


class PruningSettings(Settings):
    """The one part of the reward that collection reads: with pruning, a tree is kept though a reply did not parse."""

    prune: bool = False
    """Drop a question's flawed paths and train on the best of the rest, as the paper does. Needs
    `grpo.advantage=zscore`."""


class RewardSettings(PruningSettings):
    """Trees store what happened, so any of these can change without collecting again."""

    function: PluginSetting | None = None
    """Your own reward function, as `MODULE:NAME`. It gives a path's whole reward, in place of the built-in one."""
    outcome: Literal["own", "pair"] = "own"
    """`own` rewards a question's own answer. `pair` is the paper's: both questions of a pair must be right."""
    support: Literal["evidence", "paper"] = "evidence"
    """`evidence` counts the steps of an answer that retrieved evidence supports. `paper` also counts template steps and
    rounds without retrieval."""
    source_price: NonNegativeFloat = PRICE
    """What each retrieval from a source takes off the reward."""
    round_price: NonNegativeFloat = PRICE
    """What each round takes off the reward."""
    keep: PositiveInt = 8
    """How many paths of a question `reward.prune` keeps."""
