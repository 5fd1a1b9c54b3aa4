from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat

from sse_ray.settings import OPERATIONAL, Settings


class ProxySettings(Settings):
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    max_tokens: int = Field(512, ge=128, description="A longer state is shortened, field by field.")
    scorer: Annotated[Literal["auto", "vllm", "transformers", "learner"], OPERATIONAL] = "auto"
    gpus: Annotated[NonNegativeFloat | None, OPERATIONAL] = Field(
        None, description="The scorer's share; by default as the learner's ranks."
    )
    vllm: Annotated[dict[str, Any], OPERATIONAL] = Field(
        default_factory=dict, description="Engine arguments, such as tensor_parallel_size."
    )
