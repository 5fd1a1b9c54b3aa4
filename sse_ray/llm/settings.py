from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from sse_ray.settings import OPERATIONAL, Settings

Role = Literal["manager", "dev", "critic"]
ROLES: tuple[Role, ...] = ("manager", "dev", "critic")


class ModelSettings(Settings):
    model: str | None = Field(None, description="Any litellm model, such as anthropic/… or hosted_vllm/….")
    api_base: str | None = Field(None, pattern=r"^https?://[^@?#\s]+$", description="With no key or password in it.")
    api_key_env: Annotated[str | None, OPERATIONAL] = Field(
        None, pattern=r"^[A-Z][A-Z0-9_]*$", description="The variable that holds the key."
    )
    temperature: NonNegativeFloat | None = None
    reasoning_effort: str | None = None
    max_tokens: Annotated[PositiveInt, OPERATIONAL] = Field(4096, description="Thinking counts against it.")
    usd_per_million: Annotated[tuple[NonNegativeFloat, NonNegativeFloat] | None, OPERATIONAL] = Field(
        None, description="Input and output."
    )


class LlmSettings(ModelSettings):
    """The fields of `ModelSettings` hold for every role, unless the role sets its own."""

    manager: ModelSettings = ModelSettings()
    dev: ModelSettings = ModelSettings()
    critic: ModelSettings = ModelSettings()
    system_prompt: Literal["expert", "generic", "none"] = "expert"
    every_role: bool = Field(False, description="Call every role in every round, even where code has the answer.")
    concurrency: Annotated[PositiveInt, OPERATIONAL] = 64
    requests_per_minute: Annotated[PositiveInt | None, OPERATIONAL] = None
    tokens_per_minute: Annotated[PositiveInt | None, OPERATIONAL] = None
    timeout_s: Annotated[PositiveFloat, OPERATIONAL] = 120
    patience_s: Annotated[NonNegativeFloat | None, OPERATIONAL] = Field(
        None, description="How long to retry: 900 in a run, else 15."
    )
    cache: Annotated[str | None, OPERATIONAL] = Field(
        None, description="A folder or URI for finished calls, which runs can share."
    )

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
    evaluation_share: float = Field(0.1, ge=0, lt=1, description="Kept back for the held-out questions.")
