"""The settings that each stage reads, as types.

A stage's functions take its type, so mypy holds them to it. Resuming a run, sharing trees in a study and resuming an
evaluation all compare `settings.identity` of these types.
"""

from typing import Annotated, Literal, Self

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from sse_ray.agent.settings import AgentSettings, RoundSettings
from sse_ray.learner.settings import GrpoSettings, LearnerSettings, SftSettings
from sse_ray.memory.settings import MemorySettings
from sse_ray.proxy.settings import ProxySettings
from sse_ray.questions.settings import MatchingSettings, SplitSettings
from sse_ray.rollout.settings import PruningSettings, RewardSettings
from sse_ray.settings import INPUT_FILE, OPERATIONAL, Settings


class ClusterSettings(Settings):
    workers: PositiveInt | None = None
    """How many Ray actors play questions. If unset, training uses one, and `eval` does not use Ray."""
    worker_cpus: PositiveFloat = 0.25
    """The CPUs that each of those actors reserves."""
    autoscaling: bool = False
    """Assume that the cluster can add nodes, where its limits cannot be read. Otherwise a job that does not fit the
    present nodes is refused."""
    nodes_wait_s: PositiveFloat = 1800
    """How many seconds the learner and the scorer wait for their nodes."""
    stall_s: PositiveFloat = 3600
    """How many seconds an actor may take to start or to answer before it counts as failed."""
    restarts: NonNegativeInt = 3
    """How many times in a row a stage is restarted after it fails without making progress."""


class PpoSettings(Settings):
    iterations: NonNegativeInt = 0
    """Above 0, a PPO baseline is also trained, for this many iterations."""
    steps: PositiveInt = 2048
    """Environment steps in each PPO iteration."""


class RolloutSettings(RoundSettings):
    """Playing questions whose answers are known."""

    matching: MatchingSettings = MatchingSettings()
    oracle: Literal["triplets", "template", "both"] | None = None
    """Gives the agent what it would have to retrieve: the triplets on the gold answer's path (within the retrieval
    budget), the template for the question's true task type, or both."""
    cluster: Annotated[ClusterSettings, OPERATIONAL] = ClusterSettings()


class EvaluationStage(RolloutSettings, AgentSettings):
    """Scoring an agent on given questions."""


class CollectStage(RolloutSettings):
    """Evolving the memory and collecting trees."""

    questions: Annotated[str | None, INPUT_FILE] = None
    """A file of questions with their answers, or a known data set's name. If unset, questions are drawn from the
    graph."""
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
    later_rounds: Literal["both", "policy"] = "both"
    proxy: ProxySettings = ProxySettings()
    sft: SftSettings = SftSettings()
    grpo: GrpoSettings = GrpoSettings()
    learner: LearnerSettings = LearnerSettings()
    wandb: Annotated[str | None, OPERATIONAL] = None
    """A Weights & Biases project to log to, as `PROJECT` or `TEAM/PROJECT`."""

    @model_validator(mode="after")
    def _pruning_fits_the_advantage(self) -> Self:
        if self.reward.prune and self.grpo.advantage == "expected":
            raise ValueError("reward.prune needs grpo.advantage=zscore, since expected rewards need every branch")
        return self

    @property
    def is_proxy_led(self) -> bool:
        """Whether there are later rounds for the Proxy to choose, which makes trees depend on its weights."""
        return self.later_rounds == "policy" and self.rounds > self.branching_rounds
