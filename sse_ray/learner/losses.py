"""A batch's loss, shared out among ranks and micro-batches."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from sse_ray.learner.batch import Batch
from sse_ray.learner.objectives import Loss, Terms, grpo_loss, sft_loss
from sse_ray.proxy.packing import Pack, micro_batches, pack


def losses(
    batch: Batch, forward: Callable[[Pack], Tensor], device: torch.device, budget: int, rank: int = 0, ranks: int = 1
) -> Iterator[Loss]:
    """Yield this rank's micro-batches' losses. ZeRO-3 hangs unless every rank runs equally many."""
    for group in micro_batches(batch.prompts, budget, ranks)[rank::ranks]:
        states = group or [0]  # A rank with no work still takes part, with no terms.
        packed = pack([batch.prompts[state] for state in states])  # First, while a GPU is still on the last one.
        row_of = {state: at for at, state in enumerate(group)}
        terms = Terms.of(
            [term._replace(state=row_of[term.state]) for term in batch.terms if term.state in row_of], device
        )
        log_probs = forward(packed.to(device))
        if grpo := batch.grpo:
            old, reference = (
                torch.tensor([rows[at] for at in states], device=device) for rows in (grpo.old, grpo.reference)
            )
            yield grpo_loss(log_probs, old, reference, terms, grpo.clip, grpo.kl, grpo.entropy)
        else:
            yield sft_loss(log_probs, terms)
