"""The plain update: one Transformers forward and backward pass a state, in length-sorted padded batches."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM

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


def load(folder: Path, device: str, lora_rank: int) -> Any:
    """In bf16, with peft's LoRA. Its second matrix starts away from zero, so that the first has a gradient."""
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16).to(device)
    if lora_rank:
        from peft import LoraConfig, inject_adapter_in_model

        inject_adapter_in_model(LoraConfig(r=lora_rank, lora_alpha=2 * lora_rank, target_modules="all-linear"), model)
        for name, weight in model.named_parameters():
            if ".lora_B." in name:
                torch.nn.init.normal_(weight, std=0.02)
    return model


def update(model: Any, batch: Batch, labels: Sequence[int], size: int, compile: bool) -> Callable[[], None]:
    """One step as the learner takes it: fused AdamW on fp32 master weights, and with `compile`, each layer compiled."""
    for layer in model.model.layers if compile else ():
        layer.forward = torch.compile(layer.forward, dynamic=True)
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    masters = [weight.detach().float() for weight in trained]
    adam = torch.optim.AdamW(masters, 1e-6, weight_decay=0, fused=True)

    def step() -> None:
        for loss in losses(model, batch, labels, size):
            loss.loss.backward()
        for master, weight in zip(masters, trained, strict=True):
            master.grad, weight.grad = weight.grad.float(), None
        torch.nn.utils.clip_grad_norm_(masters, 1.0)
        adam.step()
        adam.zero_grad()
        torch._foreach_copy_([weight.data for weight in trained], masters)

    return step
