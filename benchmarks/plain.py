"""The plain update: one Transformers forward and backward pass a state, in length-sorted padded batches."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch

from sse_ray.learner.batch import Batch
from sse_ray.learner.objectives import Loss, Terms, grpo_loss


def log_probs(model: Any, prompts: Sequence[Sequence[int]], labels: Sequence[int]) -> torch.Tensor:
    width = max(map(len, prompts))
    tokens = torch.tensor([[0] * (width - len(each)) + list(each) for each in prompts], device=model.device)
    mask = torch.tensor([[0] * (width - len(each)) + [1] * len(each) for each in prompts], device=model.device)
    output = model(
        tokens, attention_mask=mask, position_ids=(mask.cumsum(-1) - 1).clamp(min=0), logits_to_keep=1, use_cache=False
    )
    return output.logits[:, -1, list(labels)].float().log_softmax(-1)


def losses(model: Any, batch: Batch, labels: Sequence[int], size: int) -> Iterator[Loss]:
    order, grpo = sorted(range(len(batch.prompts)), key=lambda at: len(batch.prompts[at])), batch.grpo
    assert grpo
    for start in range(0, len(order), size):
        places = {state: at for at, state in enumerate(order[start : start + size])}
        terms = Terms.of(
            [term._replace(state=places[term.state]) for term in batch.terms if term.state in places], model.device
        )
        old, reference = (
            torch.tensor([rows[at] for at in places], device=model.device) for rows in (grpo.old, grpo.reference)
        )
        yield grpo_loss(
            log_probs(model, [batch.prompts[at] for at in places], labels), old, reference, terms, grpo.clip, grpo.kl, 0
        )
