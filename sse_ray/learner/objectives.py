"""The two losses, as pure functions of the policy's log-probabilities."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from sse_ray.domain import Term


class Terms(NamedTuple):
    """`Term`'s fields, each [terms]."""

    state: Tensor
    action: Tensor
    weight: Tensor
    advantage: Tensor

    @classmethod
    def of(cls, terms: Sequence[Term], device: torch.device | None = None) -> "Terms":
        state, action, weight, advantage = torch.tensor(terms, dtype=torch.float64, device=device).view(-1, 4).T
        return cls(state.long(), action.long(), weight.float(), advantage.float())


class Loss(NamedTuple):
    """Sums over terms, so that micro-batches and ranks add up to the whole batch."""

    loss: Tensor
    kl: Tensor
    entropy: Tensor
    clipped: Tensor


def sft_loss(log_probs: Tensor, terms: Terms) -> Loss:
    """Cross-entropy over the four actions. `log_probs` is [states, 4]."""
    zero = log_probs.new_zeros(())
    return Loss(-(terms.weight * log_probs[terms.state, terms.action]).sum(), zero, zero, zero)


def grpo_loss(
    log_probs: Tensor, old: Tensor, reference: Tensor, terms: Terms, clip: float, kl: float, entropy: float
) -> Loss:
    """The negative of  Σ w·min(ρA, clip(ρ)A) - Σ d(u)·(β·KL(π ‖ π_sft) - α·H(π)),  with d(u) the sum of u's weights.

    The three log-probabilities are [states, 4].
    """
    ratio = (log_probs - old)[terms.state, terms.action].exp()
    plain, limited = ratio * terms.advantage, ratio.clamp(1 - clip, 1 + clip) * terms.advantage
    surrogate = (terms.weight * torch.minimum(plain, limited)).sum()
    divergence = (terms.weight * (log_probs.exp() * (log_probs - reference)).sum(-1)[terms.state]).sum()
    spread = -(terms.weight * (log_probs.exp() * log_probs).sum(-1)[terms.state]).sum()
    return Loss(kl * divergence - entropy * spread - surrogate, divergence, spread, (limited < plain).sum().float())
