"""Sending a request through litellm, and reading what comes back."""

import json
import os
import re
import time
from typing import Any

import httpx
import litellm

from sse_ray.errors import AccessError, CallError, InputError, OutageError
from sse_ray.llm.calls import Completion, ModelRequest
from sse_ray.llm.prices import highest_price, price
from sse_ray.llm.settings import ModelSettings

litellm.suppress_debug_info = True

FORMATS = ("json_schema", "json_object", None)
"""The values of `response_format`, from the strictest."""
FORMAT_REFUSED = re.compile(r"response.?format|json.?(schema|object|mode)|structured.output", re.IGNORECASE)
PRICED_APART = {
    "prompt_tokens_details": {"cached_tokens", "cache_creation_tokens", "cache_write_tokens"},
    "completion_tokens_details": {"reasoning_tokens"},
}
WAIT_ASKED = re.compile(r'^(\d+)[.\d]*$|"retryDelay": *"(\d+)')
ACCESS_GONE = re.compile(
    r"""api.?key.(is.)?(invalid|not.valid|expired) | (invalid|incorrect).api.?key
    | (insufficient|not.enough|out.of).(quota|balance|credit|funds) | credit.balance | credits.are.depleted | arrearage
    | spend(ing)?.(cap|limit) | API.usage.limits | billing.(hard.limit|not.active) | budget.(has.been.)?exceeded
    | PerDayPer | exceeded_current_quota
    | ^(?!.*(RESOURCE_EXHAUSTED|retry)).*exceeded.your.current.quota  # Gemini says this of a minute's limit too.
    """,
    re.IGNORECASE | re.VERBOSE,
)
"""How providers say, under a status such as 400 or 429, that the key, the credit or the day's quota is gone."""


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
        raise InputError(f"{model.model} has no known price, which budget.usd needs; set llm.usd_per_million=[IN,OUT]")


class Client:
    """Remembers which of the `FORMATS` each model's server takes, since litellm's table is wrong for some."""

    def __init__(self, timeout_s: float) -> None:
        self._timeout_s, self._formats = timeout_s, dict[ModelSettings, tuple[str | None, ...]]()

    async def send(self, request: ModelRequest) -> Completion:
        model = request.model
        formats, key = self._formats.get(model) or _formats_of(model), _key(model)
        while True:
            began = time.monotonic()
            try:
                response = await litellm.acompletion(
                    **_prompt(request, formats[0]),
                    api_key=key,
                    timeout=self._timeout_s,
                    max_retries=0,
                    drop_params=True,
                    **model.model_dump(exclude={"api_key_env", "usd_per_million"}, exclude_none=True),
                )
            except Exception as error:
                failure, formats = _translate(model, error), formats[1:]
                is_refused = FORMAT_REFUSED.search(f"{error} {getattr(error, 'body', '')}")
                if not (is_refused and formats) or getattr(failure, "maybe_charged", False):
                    raise failure from None
            else:
                self._formats[model] = formats
                return _completion(request, response, time.monotonic() - began)


def _formats_of(model: ModelSettings) -> tuple[str | None, ...]:
    """Where litellm knows of no `response_format`, it would drop the schema in silence."""
    name, provider, *_ = litellm.get_llm_provider(model.model or "", api_base=model.api_base)
    return FORMATS if "response_format" in (litellm.get_supported_openai_params(name, provider) or ()) else (None,)


def _prompt(request: ModelRequest, reply_format: str | None) -> dict[str, Any]:
    """The schema is also said in words where the server does not take it, and in a repair, in case it ignored it."""
    messages, schema = [{"role": role, "content": text} for role, text in request.messages], json.loads(request.schema)
    if reply_format != "json_schema" or len(messages) > 2:
        messages[0]["content"] += f"\n\nReply with one JSON object of this schema: {json.dumps(schema['schema'])}"
    formats = {"json_schema": {"type": "json_schema", "json_schema": schema}, "json_object": {"type": "json_object"}}
    return {"messages": messages, "response_format": formats.get(reply_format or "")}


def _completion(request: ModelRequest, response: Any, seconds: float) -> Completion:
    text, fault = "", "was empty"
    for choice in response.choices[:1]:
        # A server that splits off the thinking takes the whole reply for it, if the model closes no tag.
        text = (choice.message.content or "").strip() or getattr(choice.message, "reasoning_content", None) or ""
        if choice.finish_reason == "length":
            fault = "was cut off; raise llm.max_tokens"
        elif choice.finish_reason == "content_filter" or getattr(choice.message, "refusal", None):
            fault = "was refused"
        elif text:
            fault = ""

    model, usage = request.model, getattr(response, "usage", None) or litellm.Usage()
    sent = usage.prompt_tokens
    written = max(usage.completion_tokens, usage.total_tokens - sent)  # Some count thinking only in the total.
    if sent > 0 and (written > 0 or not text):
        usd = price(model, sent, written, **usage.model_dump(include=PRICED_APART)) or 0.0
    else:  # The server did not count.
        usd = highest_price(model, request.most_input_tokens, max(model.max_tokens, written, len(text) // 4))
    billed = getattr(usage, "cost", None)  # A router knows which of its providers served the call.
    usd = max(usd, billed) if isinstance(billed, int | float) else usd
    return Completion(text, sent, written, usd, fault, seconds=seconds)


def _key(model: ModelSettings) -> str | None:
    if model.api_key_env:
        if not (key := os.environ.get(model.api_key_env)):  # It was checked where the job started, maybe elsewhere.
            raise AccessError(f"{model.model} needs {model.api_key_env} in the environment")
        return key
    # A local server needs no key, but the client insists on one.
    return "none" if model.api_base and not litellm.validate_environment(model.model)["keys_in_environment"] else None


def _translate(model: ModelSettings, error: Any) -> Exception:
    """litellm reports a broken connection and an unreadable reply as a 500, so its causes tell what was charged."""
    causes = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
        causes.append(cause)
    refusal = next((cause.response for cause in causes if isinstance(cause, httpx.HTTPStatusError)), None)
    said = " ".join(f"{error} {refusal.text if refusal else ''}".split())
    message = f"{model.model}: {_without_secrets(' '.join(str(error).split()), model)[:300]}"
    status = error.status_code if isinstance(getattr(error, "status_code", None), int) else 500
    is_flagged = status == 403 and "flagged" in said  # OpenRouter's moderation refuses one question, not the key.
    if (status in (401, 402, 403, 404) and not is_flagged) or ACCESS_GONE.search(said):
        return AccessError(message)
    is_unsent = any(isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout) for cause in causes)
    maybe_charged = refusal.status_code in (408, 504, 524) if refusal else not is_unsent
    if status in (408, 409, 429) or status >= 500:
        asked = WAIT_ASKED.search(refusal.headers.get("retry-after", said) if refusal else said)
        return OutageError(message, maybe_charged, float(asked[1] or asked[2]) if asked else 0)
    return CallError(message, maybe_charged)


def _without_secrets(text: str, model: ModelSettings) -> str:
    """Providers quote a key that they reject."""
    for name, value in os.environ.items():
        if len(value) >= 8 and (name == model.api_key_env or re.search("KEY|TOKEN|SECRET|PASSWORD", name)):
            text = text.replace(value, f"<{name}>")
    return text
