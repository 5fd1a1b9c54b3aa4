"""A model call, and asking for a typed reply with one repair."""

import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cache
from hashlib import sha256
from typing import Any, Protocol, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from sse_ray.errors import InputError, ReplyError
from sse_ray.llm.replies import reply_in
from sse_ray.llm.settings import ModelSettings

T = TypeVar("T")
QUOTED = 2000
"""The most characters of a reply that are sent back for repair."""


@dataclass(frozen=True)
class ModelRequest:
    model: ModelSettings
    messages: tuple[tuple[str, str], ...]
    """Each a speaker and a text."""
    schema: str

    @property
    def key(self) -> str:
        # A reply that was cut off is never kept, so the limit on its length makes no difference.
        model = self.model.model_dump(exclude={"api_key_env", "usd_per_million", "max_tokens"}, exclude_none=True)
        return sha256(json.dumps([model, self.messages, self.schema], sort_keys=True).encode()).hexdigest()

    @property
    def most_input_tokens(self) -> int:
        """No tokenizer makes more tokens than bytes, beyond what frames each message."""
        return len(self.schema) + sum(len(text.encode()) + 16 for _, text in self.messages)


@dataclass(frozen=True)
class Completion:
    text: str
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float = 0.0
    fault: str = ""
    """Set when the model refused or was cut off."""
    cached: bool = False
    seconds: float = 0.0


@dataclass
class Usage:
    """Calls that were made for this work. Those that the ledger already had are counted apart."""

    calls: int = 0
    tokens: int = 0
    usd: float = 0.0
    cached_calls: int = 0
    cached_tokens: int = 0
    repairs: int = 0
    input_tokens: int = 0

    def add(self, completion: Completion) -> None:
        tokens = completion.input_tokens + completion.output_tokens
        if completion.cached:
            self.cached_calls, self.cached_tokens = self.cached_calls + 1, self.cached_tokens + tokens
        else:
            self.calls, self.tokens, self.usd = self.calls + 1, self.tokens + tokens, self.usd + completion.usd
            self.input_tokens += completion.input_tokens


_METER: ContextVar[Usage] = ContextVar("meter")


@contextmanager
def _setting(variable: ContextVar[T], value: T) -> Iterator[T]:
    token = variable.set(value)
    try:
        yield value
    finally:
        variable.reset(token)


def metered(usage: Usage | None = None) -> AbstractContextManager[Usage]:
    """Count the calls that this task makes inside the block."""
    return _setting(_METER, usage or Usage())


class Purpose(Enum):
    TRAINING = auto()
    EVALUATION = auto()
    """May spend the share of the cap that is kept for held-out questions."""
    GUESS = auto()
    """Made ahead of need. It is wasted if its tree is not kept, and no other call asks for the same."""


PURPOSE = ContextVar("purpose", default=Purpose.TRAINING)


def calls_for(purpose: Purpose) -> AbstractContextManager[Purpose]:
    """Give the calls that this task makes inside the block a purpose. It travels with them to the ledger."""
    return _setting(PURPOSE, purpose)


_LOG: ContextVar[dict[str, Completion]] = ContextVar("log")


def logged_calls() -> AbstractContextManager[dict[str, Completion]]:
    """Keep each distinct call that is made inside the block, by its key. Meters within it hide none."""
    return _setting(_LOG, {})


@dataclass
class Guesses:
    calls: int = 0
    wasted: dict[str, float] = field(default_factory=dict)
    """The dollars of each guessed call that nothing has asked for since, by its key."""

    def __str__(self) -> str:
        wasted = f"{len(self.wasted):,} of them wasted (${sum(self.wasted.values()):.4f})"
        return f"Model calls made ahead, while the learner stepped: {self.calls:,}, {wasted}"


class Caller(Protocol):
    async def complete(self, request: ModelRequest) -> Completion: ...
    async def forget(self, key: str) -> None: ...


class Reply(BaseModel):
    """Every field is required and none has bounds: the one form that all providers' strict modes accept."""

    model_config = ConfigDict(
        frozen=True, coerce_numbers_to_str=True, json_schema_extra={"additionalProperties": False}, defer_build=True
    )


R = TypeVar("R", bound=Reply)


async def ask(
    caller: Caller, model: ModelSettings, system: str, data: dict[str, Any], form: type[R], use: Callable[[R], T]
) -> T:
    """Send `data` as JSON after the constant `system` text. `use` may reject the reply with an `InputError`."""
    content = json.dumps({key: value for key, value in data.items() if value}, ensure_ascii=False)
    content = content.encode(errors="replace").decode()  # Half of a surrogate pair cannot be sent.
    first = request = ModelRequest(model, (("system", system), ("user", content)), _schema(form))
    usage = _METER.get(Usage())
    while True:
        completion = await caller.complete(request)
        usage.add(completion)
        if (log := _LOG.get(None)) is not None:
            log[request.key] = completion
        try:
            return use(form.model_validate_json(reply := reply_in(completion.text, form.model_fields.keys())))
        except ValidationError as error:
            fault = "; ".join(f"{'.'.join(map(str, wrong['loc']))}: {wrong['msg']}" for wrong in error.errors()[:3])
        except InputError as error:
            fault = str(error)
        if request is not first:
            # A failure that stayed in the cache could never be tried again.
            for failed in (first, request):
                await caller.forget(failed.key)
            raise ReplyError(f"{model.model} gave no valid {form.__name__} reply when asked twice: {fault}")
        usage.repairs += 1
        quoted = reply if reply and len(completion.text) > QUOTED else completion.text
        repair = (
            ("assistant", quoted[:QUOTED]),
            ("user", f"That reply is not valid: {fault}. Send the corrected JSON alone."),
        )
        request = replace(first, messages=first.messages + repair)


@cache
def _schema(form: type[Reply]) -> str:
    def plain(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        if "$ref" in node:
            return plain(schema["$defs"][node["$ref"].rsplit("/", 1)[1]])
        return {key: plain(value) for key, value in node.items() if key not in ("title", "description", "$defs")}

    schema = form.model_json_schema()
    return json.dumps({"name": form.__name__, "strict": True, "schema": plain(schema)})
