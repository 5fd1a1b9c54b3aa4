"""Refusing a model whose scores packing would change, by comparing packed prompts with plain ones.

The comparison runs on a narrow copy of the architecture with random fp32 weights. That needs no download and a
fraction of a second, and it shows differences that rounding would hide in the real model's bf16.
"""

from copy import deepcopy
from typing import Any

import torch
from transformers import AutoModelForCausalLM

from sse_ray.errors import InputError, first_line
from sse_ray.proxy.network import ProxyNetwork
from sse_ray.proxy.packing import pack

LAYERS, WIDTH = 8, 64
"""The copy's layers, enough for every kind that a model alternates between, and its vocabulary and MLP size."""


def check_architecture(config: Any, max_tokens: int) -> bool:
    """Raise `InputError` if packing changes the scores. Return False if no narrow copy of this architecture runs."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        try:
            model = _narrow_copy(config)
        except Exception:  # An architecture may tie its sizes together in any way, and fail in any way.
            return False
        _compare(ProxyNetwork(model, range(4)), max_tokens, tolerance=1e-3)
    return True


def check_packing(network: ProxyNetwork, max_tokens: int = 512) -> None:
    """For a loaded model, which is itself compared if its architecture cannot be. Under ZeRO-3 this is collective."""
    if not check_architecture(network.model.config, max_tokens):
        _compare(network, max_tokens, tolerance=1e-2 if network.model.dtype == torch.float32 else 0.25)


def _compare(network: ProxyNetwork, max_tokens: int, tolerance: float) -> None:
    config = network.model.config
    length = min(max_tokens, getattr(config, "max_position_embeddings", None) or max_tokens)
    refusal = f"proxy.model: {config.model_type} models cannot be the Proxy, which packs prompts that share a prefix"
    # Rounding alone can send a token to another expert, so only a difference that comes every time counts.
    for seed in range(3):
        try:
            difference = _difference(network, length, seed)
        except (AttributeError, IndexError, TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"{refusal}: {first_line(error)}") from None
        if difference <= tolerance:
            return
    raise InputError(f"{refusal}: doing so changes their log-probabilities by {difference:.2g}")


@torch.no_grad()
def _difference(network: ProxyNetwork, length: int, seed: int) -> float:
    """On the longest prompt, a branch from its middle, one that ends inside it, and one that shares nothing."""
    model, dice = network.model, torch.Generator().manual_seed(seed)
    longest = (1, *torch.randint(3, WIDTH, (length - 1,), generator=dice).tolist())
    prompts = [longest, (*longest[: length // 8], 2, *longest[-9:]), longest[:3], (2, *longest[-5:])]
    packed = network(pack(prompts).to(model.device))
    model.set_attn_implementation("eager")  # Transformers' faster kinds leave out soft caps.
    logits = [model(torch.tensor([prompt], device=model.device), use_cache=False).logits[0, -1] for prompt in prompts]
    model.set_attn_implementation("prefix_tree")
    return (packed - torch.stack(logits)[:, network.labels].float().log_softmax(-1)).abs().max().item()


@torch.no_grad()
def _narrow_copy(config: Any) -> Any:
    """Two attention heads of the real size, with the real windows, caps and position encoding."""
    config = deepcopy(config)
    text = config.get_text_config()
    for part in filter(None, (getattr(config, name) for name in config.sub_configs)):
        if part is not text and hasattr(part, "num_hidden_layers"):
            part.num_hidden_layers = 1  # A vision or audio encoder, which text never reaches.
    layers, heads = text.num_hidden_layers, text.num_attention_heads
    for key, value in list(vars(text).items()):
        if isinstance(value, list) and len(value) == layers:
            setattr(text, key, value[:LAYERS])
        elif isinstance(value, int) and key.endswith("token_id"):
            setattr(text, key, 0)
        elif isinstance(value, int) and key.endswith(("vocab_size", "intermediate_size", "ffn_hidden_size", "ffn_dim")):
            setattr(text, key, min(value, WIDTH))
    text.num_hidden_layers, text.num_attention_heads = min(layers, LAYERS), 2
    text.hidden_size = 2 * (text.hidden_size // heads)
    if key_heads := getattr(text, "num_key_value_heads", None):
        text.num_key_value_heads = 2 if key_heads == heads else 1
    model = AutoModelForCausalLM.from_config(
        config, dtype=torch.float32, attn_implementation="eager", experts_implementation="eager"
    ).eval()
    for weight in model.parameters():  # A model starts with weights so small, or zero, that little would show.
        weight.add_(torch.randn_like(weight) * (weight.shape[-1] ** -0.5 if weight.dim() > 1 else 0.2))
    model(torch.tensor([[1, 2]]), use_cache=False)  # A failure here is the copy's, and one later is packing's.
    return model
