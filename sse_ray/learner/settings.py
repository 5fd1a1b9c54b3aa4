"""The settings of training, and the memory and disk that they take. Nothing here needs torch."""

from typing import Annotated, Literal, NamedTuple

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from sse_ray.learner.batch import RankMemory
from sse_ray.proxy.models import ModelShape
from sse_ray.settings import OPERATIONAL, Settings


class SftSettings(Settings):
    epochs: PositiveInt = 1
    """Passes of supervised fine-tuning over the training states."""
    batch: PositiveInt = 64
    """States in each step."""
    learning_rate: PositiveFloat = 1e-5
    """The peak of the cosine schedule."""
    max_steps: NonNegativeInt | None = None
    """Ends SFT after this many steps, if its epochs have more."""


class GrpoSettings(Settings):
    epochs: PositiveInt = 1
    """Passes of GRPO over the training trees."""
    batch: PositiveInt = 64
    """Trees in each step. A tree is one question."""
    learning_rate: PositiveFloat = 5e-6
    """The peak of the cosine schedule."""
    max_steps: PositiveInt | None = None
    """Ends GRPO after this many steps, if its epochs have more."""
    advantage: Literal["expected", "zscore"] = "expected"
    """`expected` is an action's expected reward minus its state's. `zscore` is the paper's: a path's reward,
    standardised among its question's paths."""
    updates: PositiveInt = 2
    """Optimizer updates on each batch. With only one, `grpo.clip` has no effect."""
    clip: float = Field(0.2, gt=0, lt=1)
    """How far an action's probability ratio may move from 1 before the objective clips it."""
    kl: NonNegativeFloat = 0.002
    """The weight of the KL penalty, which keeps the policy near the SFT policy."""
    entropy: NonNegativeFloat = 0.1
    """The weight of the entropy bonus at the first step. It falls to 0 half-way through GRPO."""


class LearnerSettings(Settings):
    ranks: Annotated[PositiveInt, OPERATIONAL] = 1
    """How many processes train the Proxy together."""
    gpus: Annotated[int | None, OPERATIONAL] = Field(None, ge=0, le=1)
    """GPUs for each rank, 0 or 1. If unset, 1 if the cluster has a GPU when the job starts."""
    cpus: Annotated[NonNegativeFloat, OPERATIONAL] = 1
    """CPUs for each rank."""
    micro_batch_tokens: Annotated[PositiveInt | None, OPERATIONAL] = None
    """The most tokens in one forward pass. If unset, 1,024 on a CPU and 16,384 on a GPU."""
    offload: Annotated[Literal["none", "optimizer", "all"], OPERATIONAL] = "none"
    """What to keep in main memory to save GPU memory: the `optimizer`'s state, or `all`, the weights too."""
    activation_checkpointing: Annotated[bool | None, OPERATIONAL] = None
    """Recompute activations in the backward pass, to save memory. If unset, it is on when memory would run short."""
    compile: Annotated[bool, OPERATIONAL] = False
    """Apply `torch.compile` to each layer. This has not yet been run."""
    lora_rank: NonNegativeInt = 0
    """The rank of LoRA adapters to train. 0 trains every parameter instead."""
    max_grad_norm: PositiveFloat = 1.0
    """The gradient is clipped to this norm."""
    checkpoint_every: PositiveInt = 20
    """Save a checkpoint after this many steps, and at each stage's end. GRPO's are also validated."""
    checkpoint_minutes: Annotated[PositiveFloat, OPERATIONAL] = 30
    """Also save a checkpoint after this many minutes without one."""

    def tokens_per_micro_batch(self) -> int:
        return self.micro_batch_tokens or (16_384 if self.gpus else 1024)

    def weight_bytes(self) -> int:
        """bf16 on a GPU, and fp32 on a CPU."""
        return 2 if self.gpus else 4

    def bytes_per_parameter(self) -> tuple[int, int]:
        """On the device and in main memory. LoRA's own state is left out, as it is under 1% of the model's."""
        weight, state = self.weight_bytes(), 0 if self.lora_rank else _state_bytes(self)
        if self.offload == "none":
            return weight + state, 0
        return (weight, state) if self.offload == "optimizer" else (0, weight + state)


class CheckpointBytes(NamedTuple):
    whole: int
    weights: int
    """What is left once `optimizer/` is deleted."""


def checkpoint_bytes(model: ModelShape, settings: LearnerSettings) -> CheckpointBytes:
    """Over all ranks: the trained weights and Adam's two moments, each in fp32."""
    trained = _adapter_parameters(model, settings) or model.parameters
    return CheckpointBytes(12 * trained, 4 * trained)


def rank_memory(model: ModelShape, settings: LearnerSettings, activation_checkpointing: bool) -> RankMemory:
    """An estimate of one rank's peak in an update, without what Python and the libraries take by themselves."""
    device, host = (model.parameters * size // settings.ranks for size in settings.bytes_per_parameter())
    adapters = _adapter_parameters(model, settings) * _state_bytes(settings) // settings.ranks
    if settings.offload == "none":
        device += adapters
    else:
        host += adapters
    # For the backward pass a layer keeps about this many numbers for each token, or with checkpointing only its input.
    layer = 10 * model.hidden + 4 * model.intermediate
    per_token = model.layers * model.hidden + 2 * layer if activation_checkpointing else (model.layers + 1) * layer
    # ZeRO-3 keeps up to a billion gathered parameters, a bucket of gradients, and copies of the embedding's gradient.
    # A compiled layer holds on to its gathered weights until its backward pass.
    holds_all = settings.compile and settings.ranks > 1 and not activation_checkpointing
    gathered = model.parameters if holds_all else min(model.parameters, 10**9)
    working = gathered + reduce_bucket(settings) + 4 * model.vocabulary * model.hidden
    device += (settings.tokens_per_micro_batch() * per_token + working) * settings.weight_bytes()
    return RankMemory(device, host) if settings.gpus else RankMemory(0, device + host)


def needs_activation_checkpointing(model: ModelShape, settings: LearnerSettings, device_bytes: float) -> bool:
    """`device_bytes` is all the memory of a rank's GPU, or of its machine if it has none."""
    if settings.activation_checkpointing is not None:
        return settings.activation_checkpointing
    gpu, host = rank_memory(model, settings, activation_checkpointing=False)
    return (gpu or host) > 0.85 * device_bytes


def reduce_bucket(settings: LearnerSettings) -> int:
    """How many gradients the ranks add up at a time."""
    return 500_000_000 if settings.gpus else 30_000_000


def _state_bytes(settings: LearnerSettings) -> int:
    """For each trained parameter, in fp32: a gradient, two moments, and a master copy unless the weight is its own."""
    if settings.offload != "none":
        return 20  # DeepSpeed adds up gradients in one buffer, and copies them to another for the optimizer.
    return 16 if settings.gpus else 12


def _adapter_parameters(model: ModelShape, settings: LearnerSettings) -> int:
    """At most: LoRA's two matrices for each of a layer's four attention and three feed-forward projections."""
    return settings.lora_rank * model.layers * (11 * model.hidden + 3 * model.intermediate)
