"""The settings that each stage reads, as types.

A stage's functions take its type, so mypy holds them to it. Resuming a run, sharing trees in a study and resuming an
evaluation all compare `settings.identity` of these types.
"""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from sse_ray.agent.settings import AgentSettings, RoundSettings
from sse_ray.learner.settings import GrpoSettings, LearnerSettings, SftSettings
from sse_ray.memory.settings import MemorySettings
from sse_ray.proxy.settings import ProxySettings
from sse_ray.questions.settings import MatchingSettings, SplitSettings
from sse_ray.rollout.settings import PruningSettings, RewardSettings
from sse_ray.settings import INPUT_FILE, OPERATIONAL, Settings


class ClusterSettings(Settings):
    workers: PositiveInt | None = Field(None, description="Rollout actors: by default 1 in training, none in eval.")
    worker_cpus: PositiveFloat = 0.25
    autoscaling: bool = Field(False, description="Assume that a cluster whose limits cannot be read will grow.")
    nodes_wait_s: PositiveFloat = Field(1800, description="How long the learner and the scorer wait for their nodes.")
    stall_s: PositiveFloat = Field(3600, description="How long an actor may take to start or to answer.")
    restarts: NonNegativeInt = Field(3, description="How many times in a row a stage may fail without progress.")


class PpoSettings(Settings):
    iterations: NonNegativeInt = Field(0, description="Above 0, the PPO baseline is trained too.")
    steps: PositiveInt = Field(2048, description="Environment steps an iteration.")


class RolloutSettings(RoundSettings):
    """Playing questions whose answers are known."""

    matching: MatchingSettings = MatchingSettings()
    oracle: Literal["triplets", "template", "both"] | None = None
    cluster: Annotated[ClusterSettings, OPERATIONAL] = ClusterSettings()


class EvaluationStage(RolloutSettings, AgentSettings):
    """Scoring an agent on given questions."""


class CollectStage(RolloutSettings):
    """Evolving the memory and collecting trees."""

    questions: Annotated[str | None, INPUT_FILE] = Field(None, description="By default they are drawn from the graph.")
    split: SplitSettings = SplitSettings()
    memory: MemorySettings = MemorySettings()
    reward: PruningSettings = PruningSettings()
    later_rounds: Annotated[Literal["both", "policy"], OPERATIONAL] = "both"  # Stored trees always play `both`.


class ReplayStage(CollectStage):
    """Rewarding stored trees: the fixed actions' results, and the PPO baseline's."""

    reward: RewardSettings = RewardSettings()
    ppo: PpoSettings = PpoSettings()


class TrainStage(CollectStage):
    """SFT, GRPO and the export."""

    reward: RewardSettings = RewardSettings()
    later_rounds: Literal["both", "policy"] = Field("both", description="Who chooses after the branching rounds.")
    proxy: ProxySettings = ProxySettings()
    sft: SftSettings = SftSettings()
    grpo: GrpoSettings = GrpoSettings()
    learner: LearnerSettings = LearnerSettings()
    wandb: Annotated[str | None, OPERATIONAL] = Field(None, description="A Weights & Biases project to log to.")

    @model_validator(mode="after")
    def _pruning_fits_the_advantage(self) -> Self:
        if self.reward.prune and self.grpo.advantage == "expected":
            raise ValueError("reward.prune needs grpo.advantage=zscore, since a cut branch has no expected value")
        return self

    @property
    def is_proxy_led(self) -> bool:
        """Whether there are later rounds for the Proxy to choose, which makes trees depend on its weights."""
        return self.later_rounds == "policy" and self.rounds > self.branching_rounds
