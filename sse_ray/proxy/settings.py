from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, model_validator

from sse_ray.settings import OPERATIONAL, Settings


class ProxySettings(Settings):
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    """The language model that is trained as the Proxy: a Hugging Face name or a folder."""
    max_tokens: int = Field(512, ge=128)
    """The most tokens in the Proxy's prompt. A longer state is shortened, field by field."""
    scorer: Annotated[Literal["auto", "vllm", "transformers", "learner"], OPERATIONAL] = "auto"
    """What computes the Proxy's action probabilities. `auto` chooses by the hardware."""
    gpus: Annotated[NonNegativeFloat | None, OPERATIONAL] = None
    """GPUs for the scorer: a share of one, or several. If unset, as many as one learner rank has."""
    vllm: Annotated[dict[str, Any], OPERATIONAL] = Field(default_factory=dict)
    """Arguments for vLLM's engine, such as `{tensor_parallel_size: 2}`."""

    @model_validator(mode="after")
    def _gpus_can_be_used(self) -> Self:
        tensor, pipeline = self.parallel_sizes()
        if self.gpus and max(self.gpus, 1) != tensor * pipeline:
            raise ValueError(
                f"gpus={self.gpus:g} must equal vLLM's tensor_parallel_size ({tensor}) "
                f"times its pipeline_parallel_size ({pipeline})"
            )
        if self.scorer == "transformers" and (self.gpus or 0) > 1:
            raise ValueError("only scorer=vllm can use several gpus")
        return self

    def parallel_sizes(self) -> tuple[int, int]:
        """vLLM's tensor and pipeline parallel sizes. GPUs form a pipeline, which sends far less between nodes."""
        tensor, pipeline = (self.vllm.get(f"{kind}_parallel_size", 1) for kind in ("tensor", "pipeline"))
        if not all(isinstance(size, int) and size > 0 for size in (tensor, pipeline)):
            raise ValueError("vLLM's parallel sizes must be whole numbers above 0")
        if "pipeline_parallel_size" not in self.vllm:
            pipeline = max(int(self.gpus or 0) // tensor, 1)
        elif "tensor_parallel_size" not in self.vllm:
            tensor = max(int(self.gpus or 0) // pipeline, 1)
        return tensor, pipeline

    @property
    def spans_nodes(self) -> bool:
        """Whether vLLM runs a Ray actor on each of several GPUs, which may then be on different nodes."""
        return (self.gpus or 0) > 1 and self.vllm.get("distributed_executor_backend", "ray") == "ray"
