from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from sse_ray.settings import OPERATIONAL, Settings

Role = Literal["manager", "dev", "critic"]
ROLES: tuple[Role, ...] = ("manager", "dev", "critic")


class ModelSettings(Settings):
    model: str | None = None
    """Any model that litellm can call, such as `anthropic/MODEL` or `hosted_vllm/MODEL`."""
    api_base: str | None = Field(None, pattern=r"^https?://[^@?#\s]+$")
    """The server's address, with no key or password in it. If unset, the provider's."""
    api_key_env: Annotated[str | None, OPERATIONAL] = Field(None, pattern=r"^[A-Z][A-Z0-9_]*$")
    """The environment variable that holds the key. If unset, the provider's usual one."""
    temperature: NonNegativeFloat | None = None
    """If unset, the provider's default. A value that the model cannot take is refused before any call."""
    reasoning_effort: str | None = None
    """How much a reasoning model thinks, such as `low`. Defaults and refusals are as for `llm.temperature`."""
    max_tokens: Annotated[PositiveInt, OPERATIONAL] = 4096
    """The most tokens in a reply, thinking included."""
    usd_per_million: Annotated[tuple[NonNegativeFloat, NonNegativeFloat] | None, OPERATIONAL] = None
    """The dollars that a million tokens cost, as `[input, output]`. If unset, litellm's prices."""


class LlmSettings(ModelSettings):
    """The fields of `ModelSettings` hold for every role, unless the role sets its own."""

    manager: ModelSettings = ModelSettings()
    dev: ModelSettings = ModelSettings()
    critic: ModelSettings = ModelSettings()
    system_prompt: Literal["expert", "generic", "none"] = "expert"
    """The persona that comes before each role's instructions."""
    every_role: bool = False
    """Call every role's model in every round, even where code already has the answer."""
    concurrency: Annotated[PositiveInt, OPERATIONAL] = 64
    """The most calls in flight at once."""
    requests_per_minute: Annotated[PositiveInt | None, OPERATIONAL] = None
    """A limit on calls a minute, over all roles."""
    tokens_per_minute: Annotated[PositiveInt | None, OPERATIONAL] = None
    """A limit on tokens a minute, over all roles. Tokens are estimated from each prompt's size."""
    timeout_s: Annotated[PositiveFloat, OPERATIONAL] = 120
    """How many seconds one try at a call may take."""
    patience_s: Annotated[NonNegativeFloat | None, OPERATIONAL] = None
    """For how many seconds a failing call is retried. If unset, 900 on Ray workers and 15 elsewhere."""
    cache: Annotated[str | None, OPERATIONAL] = None
    """A folder or URI that keeps finished calls, so that none is paid for twice; runs can share one. If unset,
    `calls/` in `SSE_RAY_CACHE`. A run keeps a copy of its own in `calls/` too."""

    def of(self, role: Role) -> ModelSettings:
        shared, own = self.model_dump(include=set(ModelSettings.model_fields)), getattr(self, role)
        if own.model and own.model.split("/")[0] != (self.model or own.model).split("/")[0]:
            # Another provider must not be sent this one's key, or be sought at its address.
            shared |= {"api_base": None, "api_key_env": None}
        if own.model and self.model and own.model != self.model:
            shared["usd_per_million"] = None
        return ModelSettings(**shared | own.model_dump(exclude_defaults=True))


class BudgetSettings(Settings):
    usd: NonNegativeFloat | None = None
    """The most dollars that a run, a study or an evaluation may spend on model calls, or a service in a day. If unset,
    there is no cap."""
    evaluation_share: float = Field(0.1, ge=0, lt=1)
    """The share of that cap which a run keeps back for its held-out questions."""
