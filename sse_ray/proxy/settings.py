from typing import Any, Literal

from pydantic import Field, NonNegativeFloat

from sse_ray.settings import Settings


class ProxySettings(Settings):
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    max_tokens: int = Field(512, ge=128, description="A longer state is shortened, field by field.")
    scorer: Literal["auto", "vllm", "transformers", "learner"] = "auto"
    gpus: NonNegativeFloat | None = Field(None, description="The scorer's share; by default as the learner's ranks.")
    vllm: dict[str, Any] = Field(default_factory=dict, description="Engine arguments, such as tensor_parallel_size.")
