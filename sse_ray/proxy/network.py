"""The Proxy's forward pass: a pack of prompts in, four log-probabilities for each out."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from transformers import AttentionInterface, AutoModelForCausalLM

from sse_ray.errors import InputError, first_line
from sse_ray.onednn import use_onednn
from sse_ray.proxy.packing import Pack, Tokens, micro_batches
from sse_ray.proxy.prefix_cache import PrefixCache


class ProxyNetwork(nn.Module):
    """Any Transformers causal language model, of whose output layer only the labels' rows are used."""

    def __init__(self, model: Any, labels: Sequence[int]) -> None:
        super().__init__()
        self.model, self.labels = model, list(labels)
        model.set_attn_implementation("prefix_tree")
        use_onednn(model)

    def forward(self, pack: Pack, prefixes: PrefixCache | None = None) -> Tensor:
        """Return [prompts, 4]."""
        positions = pack.positions[: len(pack.tokens)]
        inputs = {"input_ids": pack.tokens[None], "position_ids": positions[None], "use_cache": False}
        hidden = self.model.base_model(**inputs, pack=pack, prefixes=prefixes).last_hidden_state[0, pack.last]
        head, config = self.model.get_output_embeddings(), self.model.config
        bias = None if head.bias is None else head.bias[self.labels].float()
        logits = F.linear(hidden.float(), head.weight[self.labels].float(), bias)
        # A few families scale or cap their logits after the output layer.
        logits = logits * (getattr(config, "logit_scale", None) or 1) / (getattr(config, "logits_scaling", None) or 1)
        if cap := getattr(config, "final_logit_softcapping", None):
            logits = cap * torch.tanh(logits / cap)
        return logits.log_softmax(-1)

    @torch.inference_mode()
    def score(self, prompts: Sequence[Tokens], budget: int, prefixes: PrefixCache | None = None) -> Tensor:
        scores, prefixes = torch.empty(len(prompts), len(self.labels)), prefixes or PrefixCache(0)
        for group in filter(None, micro_batches(prompts, budget)):
            packed, cache = prefixes.begin([prompts[at] for at in group])
            scores[group] = self(packed.to(self.model.device), cache).cpu()
        return scores


def load_model(folder: Path, device: torch.device, dtype: torch.dtype | None = None) -> Any:
    dtype = dtype or (torch.float32 if device.type == "cpu" else torch.bfloat16)
    try:
        return AutoModelForCausalLM.from_pretrained(folder, dtype=dtype, use_safetensors=True, trust_remote_code=False)
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(f"the model in {folder} cannot be loaded: {first_line(error)}") from None


def tree_attention(
    module: nn.Module,
    query: Tensor,  # [1, heads, tokens, size]
    key: Tensor,  # [1, key heads, tokens, size]
    value: Tensor,
    attention_mask: None,
    *,
    pack: Pack,
    prefixes: PrefixCache | None = None,
    scaling: float | None = None,
    sliding_window: int | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,  # [heads]: the attention sinks
    **_: Any,
) -> tuple[Tensor, None]:
    if prefixes:
        key, value = prefixes.complete(module, key, value)
    (blocks, block, _keys), count, visible = pack.visible.shape, query.shape[2], pack.visible
    if sliding_window:
        positions = F.pad(pack.positions[:count], (0, blocks * block - count)).view(blocks, block, 1)
        visible = visible & (positions - pack.positions[pack.keys][:, None] < sliding_window)
    # The query heads that share a key head are stacked as more queries, so that keys are never repeated.
    groups = query.shape[1] // key.shape[1]
    query = F.pad(query[0].transpose(0, 1), (0, 0, 0, 0, 0, blocks * block - count))
    query = query.view(blocks, block, -1, groups, query.shape[-1]).permute(0, 2, 3, 1, 4).flatten(2, 3)
    key, value = (
        heads[0].transpose(0, 1).index_select(0, pack.keys.flatten()).unflatten(0, pack.keys.shape).transpose(1, 2)
        for heads in (key, value)
    )
    visible = visible.repeat(1, groups, 1)[:, None]
    if softcap is None and s_aux is None:
        output = F.scaled_dot_product_attention(query, key, value, visible, scale=scaling)
    else:  # The fused kernel has neither. The scores are large, so the backward pass computes them again.
        sinks = None if s_aux is None else s_aux.view(-1, groups, 1).repeat_interleave(block, dim=1)
        output = checkpoint(_attention, query, key, value, visible, scaling, softcap, sinks, use_reentrant=False)
    output = output.unflatten(2, (groups, block)).permute(0, 3, 1, 2, 4).flatten(2, 3).flatten(0, 1)[None, :count]
    return output, None


def _attention(
    query: Tensor, key: Tensor, value: Tensor, visible: Tensor, scale: float, cap: float | None, sinks: Tensor | None
) -> Tensor:
    """With a soft cap on the scores (Gemma 2), or sinks, which take a share of attention but add nothing (gpt-oss)."""
    scores = query.float() @ key.float().mT * scale
    if cap:
        scores = cap * torch.tanh(scores / cap)
    scores = scores.masked_fill(~visible, -torch.inf)
    total = scores.logsumexp(-1, keepdim=True)
    if sinks is not None:
        total = torch.logaddexp(total, sinks.float())
    return (scores - total).exp().to(value.dtype) @ value


AttentionInterface.register("prefix_tree", tree_attention)
