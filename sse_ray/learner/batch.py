"""What the learner is given and what it reports, as plain values that need no torch."""

from dataclasses import dataclass
from math import isfinite
from typing import NamedTuple

from sse_ray.domain import Scores, Term


@dataclass(frozen=True)
class Grpo:
    old: list[Scores]
    reference: list[Scores]
    """Log-probabilities, for each of the batch's prompts."""
    clip: float
    kl: float
    entropy: float = 0.0


@dataclass(frozen=True)
class Batch:
    prompts: list[tuple[int, ...]]
    """Token ids. The prompts are distinct, so that each state has one forward pass however many terms it has."""
    terms: list[Term]
    """Their weights already make the loss a mean."""
    grpo: Grpo | None = None
    """None for SFT."""


class Update(NamedTuple):
    """Sums over the whole batch."""

    loss: float
    kl: float
    entropy: float
    clipped: float
    tokens: int
    """How many were computed. A prefix that prompts share counts once in each micro-batch."""
    grad_norm: float
    """Before clipping. NaN when the gradient was not finite, and the weights were left as they were."""

    @property
    def applied(self) -> bool:
        return isfinite(self.grad_norm)


class RankMemory(NamedTuple):
    """The bytes that one rank holds on its GPU and in main memory."""

    gpu: int
    host: int
