"""One update's work, and how it is shared out among ranks and micro-batches."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from sse_ray.domain import Scores, Term
from sse_ray.learner.objectives import Loss, Terms, grpo_loss, sft_loss
from sse_ray.proxy.packing import Pack, Tokens, micro_batches, pack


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
    prompts: list[Tokens]
    """Distinct, so that each state has one forward pass however many terms it has."""
    terms: list[Term]
    """Their weights already make the loss a mean."""
    grpo: Grpo | None = None
    """None for SFT."""


def losses(
    batch: Batch, forward: Callable[[Pack], Tensor], device: torch.device, budget: int, rank: int = 0, ranks: int = 1
) -> Iterator[Loss]:
    """Yield this rank's micro-batches' losses. ZeRO-3 hangs unless every rank runs equally many."""
    for group in micro_batches(batch.prompts, budget, ranks)[rank::ranks]:
        places = {state: at for at, state in enumerate(group)}
        terms = Terms.of(
            [term._replace(state=places[term.state]) for term in batch.terms if term.state in places], device
        )
        states = group or [0]  # A rank with no work still takes part, with no terms.
        log_probs = forward(pack([batch.prompts[state] for state in states]).to(device))
        if grpo := batch.grpo:
            old, reference = (
                torch.tensor([rows[at] for at in states], device=device) for rows in (grpo.old, grpo.reference)
            )
            yield grpo_loss(log_probs, old, reference, terms, grpo.clip, grpo.kl, grpo.entropy)
        else:
            yield sft_loss(log_probs, terms)
