from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from sse_ray.settings import OPERATIONAL, Settings


class SftSettings(Settings):
    epochs: PositiveInt = 1
    batch: PositiveInt = Field(64, description="States a step.")
    learning_rate: PositiveFloat = 1e-5
    max_steps: NonNegativeInt | None = None


class GrpoSettings(Settings):
    epochs: PositiveInt = 1
    batch: PositiveInt = Field(64, description="Trees a step.")
    learning_rate: PositiveFloat = 5e-6
    max_steps: PositiveInt | None = None
    advantage: Literal["expected", "zscore"] = "expected"
    updates: PositiveInt = Field(2, description="Updates on each batch. With one, the clip never acts.")
    clip: float = Field(0.2, gt=0, lt=1)
    kl: NonNegativeFloat = 0.002
    entropy: NonNegativeFloat = Field(0.1, description="The bonus at the first step. It reaches 0 half-way through.")


class LearnerSettings(Settings):
    ranks: Annotated[PositiveInt, OPERATIONAL] = 1
    gpus: Annotated[int | None, OPERATIONAL] = Field(
        None, ge=0, le=1, description="For each rank; by default 1 if the cluster has a GPU now."
    )
    cpus: Annotated[NonNegativeFloat, OPERATIONAL] = 1
    micro_batch_tokens: Annotated[PositiveInt | None, OPERATIONAL] = Field(
        None, description="By default 1,024 on a CPU and 16,384 on a GPU."
    )
    offload: Annotated[Literal["none", "optimizer", "all"], OPERATIONAL] = "none"
    activation_checkpointing: Annotated[bool | None, OPERATIONAL] = Field(
        None, description="By default, when memory calls for it."
    )
    compile: Annotated[bool, OPERATIONAL] = False
    lora_rank: NonNegativeInt = Field(0, description="0 trains every parameter.")
    max_grad_norm: PositiveFloat = 1.0
    checkpoint_every: PositiveInt = Field(20, description="Steps. GRPO's are also validated.")
    checkpoint_minutes: Annotated[PositiveFloat, OPERATIONAL] = Field(
        30, description="A checkpoint also comes after this long without one."
    )

    def bytes_per_parameter(self) -> tuple[int, int]:
        """On the device and in main memory: the weights, and in fp32 a copy, gradients and two moments."""
        weight = 2 if self.gpus else 4
        state = 0 if self.lora_rank else 16  # LoRA's own state is under 1% of the model's.
        if self.offload == "none":
            return weight + state, 0
        return (weight, state) if self.offload == "optimizer" else (0, weight + state)
