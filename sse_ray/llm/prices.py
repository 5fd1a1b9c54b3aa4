"""What a call costs, by the user's prices or by litellm's table."""

from typing import Any

import litellm
from litellm.cost.shared.token_cost import generic_cost_per_token  # Unlike `cost_per_token`, it asks no server.

from sse_ray.llm.settings import ModelSettings


def price(model: ModelSettings, input_tokens: int, output_tokens: int, **details: Any) -> float | None:
    """`details` are those of litellm's `Usage`: the tokens that were cached, or spent on thinking."""
    if model.usd_per_million:
        return (model.usd_per_million[0] * input_tokens + model.usd_per_million[1] * output_tokens) / 1e6
    entry: Any = _entry(model) | {"off_peak_pricing": None}  # A discount could end while a call is in flight.
    if not (entry.get("output_cost_per_token") or entry.get("tiered_pricing")):
        return None
    usage = litellm.Usage(input_tokens, output_tokens, input_tokens + output_tokens, **details)
    return sum(generic_cost_per_token(model.model or "", usage, entry["litellm_provider"], model_info=entry))


def highest_price(model: ModelSettings, input_tokens: int, output_tokens: int) -> float:
    """Writing to the provider's cache and thinking each cost more than plain tokens on some models."""
    return max(
        price(model, input_tokens, output_tokens, prompt_tokens_details=written, reasoning_tokens=thought) or 0.0
        for written in (None, {"cache_creation_tokens": input_tokens})
        for thought in (0, output_tokens)
    )


def thinks(model: ModelSettings) -> bool:
    """Whether replies are billed for thinking too. Claude alone, of the models that can think, waits to be asked."""
    entry = _entry(model)
    if entry.get("thinking_always_on"):
        return True
    if effort := model.reasoning_effort or entry.get("default_reasoning_effort"):
        return effort not in ("none", "disable")
    return bool(entry.get("thinking_on_by_default" if "claude" in (model.model or "") else "supports_reasoning"))


def _entry(model: ModelSettings) -> dict[str, Any]:
    name = model.model or ""
    return litellm.model_cost.get(name) or litellm.model_cost.get(name.partition("/")[2]) or {}
