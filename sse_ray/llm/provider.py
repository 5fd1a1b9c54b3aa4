"""The one place that talks to litellm."""

import json
import os
import re
from typing import Any

import litellm

from sse_ray.errors import AccessError, CallError, InputError, OutageError
from sse_ray.llm.calls import Completion, ModelRequest
from sse_ray.llm.settings import ModelSettings

litellm.suppress_debug_info = True


def check(model: ModelSettings, needs_price: bool) -> None:
    """Refuse a model that cannot be called, without calling it."""
    try:
        name, provider, *_ = litellm.get_llm_provider(model.model, api_base=model.api_base)
    except litellm.BadRequestError:
        raise InputError(
            f"llm.model: {model.model} names no provider; write it as openai/…, hosted_vllm/… and so on"
        ) from None
    # Calls let litellm drop what a model cannot take, which must never be a setting of the user's.
    given: dict[str, Any] = {}
    for setting in ("reasoning_effort", "temperature"):  # Which temperatures are allowed can depend on the effort.
        given |= model.model_dump(include={setting}, exclude_none=True)
        try:
            litellm.get_optional_params(name, custom_llm_provider=provider, drop_params=False, **given)
        except litellm.BadRequestError:
            asked = " with ".join(f"llm.{key}={value}" for key, value in reversed(given.items()))
            raise InputError(
                f"{model.model} cannot take {asked}; leave it out, or set it only for other roles (llm.ROLE.{setting})"
            ) from None
    if model.api_key_env:
        missing = [] if os.environ.get(model.api_key_env) else [model.api_key_env]
    else:
        found = litellm.validate_environment(model.model)
        missing = [] if model.api_base or found["keys_in_environment"] else found["missing_keys"]
    if missing:
        raise InputError(f"{model.model} needs {' or '.join(missing)} in the environment")
    if needs_price and price(model, 1, 1) is None:
        raise InputError(f"budget.usd cannot hold: {model.model} has no known price; set llm.usd_per_million=[IN,OUT]")


def price(model: ModelSettings, input_tokens: int, output_tokens: int) -> float | None:
    if model.usd_per_million:
        return (model.usd_per_million[0] * input_tokens + model.usd_per_million[1] * output_tokens) / 1e6
    entry = _entry(model)
    if not entry.get("output_cost_per_token"):
        return None
    return entry.get("input_cost_per_token", 0) * input_tokens + entry["output_cost_per_token"] * output_tokens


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


async def send(request: ModelRequest, timeout_s: float) -> Completion:
    model = request.model
    try:
        response = await litellm.acompletion(
            messages=[{"role": role, "content": text} for role, text in request.messages],
            response_format={"type": "json_schema", "json_schema": json.loads(request.schema)},
            api_key=_key(model),
            timeout=timeout_s,
            max_retries=0,
            drop_params=True,
            **model.model_dump(exclude={"api_key_env", "usd_per_million"}, exclude_none=True),
        )
    except Exception as error:
        raise _translate(model, error) from None
    choice, tokens = response.choices[0], (response.usage.prompt_tokens, response.usage.completion_tokens)
    faults = {"length": "was cut off; raise llm.max_tokens", "content_filter": "was refused"}
    fault = faults.get(choice.finish_reason, "" if choice.message.content else "was refused or empty")
    return Completion(choice.message.content or "", *tokens, price(model, *tokens) or 0.0, fault)


def _key(model: ModelSettings) -> str | None:
    if model.api_key_env:
        return os.environ[model.api_key_env]
    # A local server needs no key, but the client insists on one.
    return "none" if model.api_base and not litellm.validate_environment(model.model)["keys_in_environment"] else None


def _translate(model: ModelSettings, error: Any) -> Exception:
    message = f"{model.model}: {_without_secrets(' '.join(str(error).split()), model)[:300]}"
    status = getattr(error, "status_code", 500)
    if status in (401, 403, 404):
        return AccessError(message)
    if status in (408, 409, 429) or status >= 500:
        headers = getattr(error, "litellm_response_headers", None) or {}
        asked = re.search(r'^(\d+)$|"retryDelay": *"(\d+)', headers.get("retry-after") or str(error))
        return OutageError(message, float(asked[1] or asked[2]) if asked else 0, isinstance(error, litellm.Timeout))
    return CallError(message)


def _without_secrets(text: str, model: ModelSettings) -> str:
    """Providers quote a key that they reject."""
    for name, value in os.environ.items():
        if len(value) >= 8 and (name == model.api_key_env or re.search("KEY|TOKEN|SECRET|PASSWORD", name)):
            text = text.replace(value, f"<{name}>")
    return text
