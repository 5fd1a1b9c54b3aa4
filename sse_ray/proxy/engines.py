"""The two back ends that turn prompts into four log-probabilities."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from sse_ray.domain import Scores
from sse_ray.onednn import prepack_weights
from sse_ray.proxy.prefix_cache import PrefixCache
from sse_ray.proxy.prompt import Tokens
from sse_ray.proxy.settings import ProxySettings

Weights = Iterable[tuple[str, Tensor]]
VLLM_ENV = {
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",  # The engine stays in this process, so new weights reach it uncopied.
    "VLLM_USE_FLASHINFER_SAMPLER": "0",  # It compiles at start-up, with nvcc, and greedy sampling never uses it.
    "VLLM_LOGGING_LEVEL": "ERROR",
}
VLLM_CPU_ENV = {"VLLM_TARGET_DEVICE": "cpu", "VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
MAX_PREPACKED = 5e8
"""The most parameters that are held twice for speed's sake: 2 GB."""


class TransformersEngine:
    gpu_workers = 0

    def __init__(self, folder: Path, labels: Sequence[int], settings: ProxySettings) -> None:
        from sse_ray.proxy.network import ProxyNetwork, load_model
        from sse_ray.proxy.packing_check import check_packing

        device = torch.device("cuda" if _on_gpu(settings) else "cpu")
        self.model = load_model(folder, device).to(device)
        self._network = ProxyNetwork(self.model, labels).eval()
        check_packing(self._network, settings.max_tokens)
        self._budget = 16_384 if device.type == "cuda" else 1024
        self._prefixes = PrefixCache(2 * self._budget if device.type == "cpu" else 0)
        self._prepack()

    def score(self, prompts: Sequence[Tokens]) -> list[Scores]:
        try:
            return list(map(tuple, self._network.score(prompts, self._budget, self._prefixes).tolist()))
        except BaseException:
            self._prefixes.clear()  # Some were never filled.
            raise

    @torch.no_grad()
    def load(self, weights: Weights) -> None:
        self._prefixes.clear()
        for name, tensor in weights:
            self.model.get_parameter(name).copy_(tensor)
        self._prepack()

    def _prepack(self) -> None:
        if self.model.num_parameters() <= MAX_PREPACKED:
            prepack_weights(self.model.base_model)


class VllmEngine:
    """One prefill a prompt, and no generation to speak of."""

    def __init__(self, folder: Path, labels: Sequence[int], settings: ProxySettings, trains: bool = False) -> None:
        on_gpu = _on_gpu(settings)
        for name, value in (VLLM_ENV if on_gpu else VLLM_ENV | VLLM_CPU_ENV).items():
            os.environ.setdefault(name, value)
        if os.environ.get("CUDA_VISIBLE_DEVICES") == "":  # vLLM would expect a GPU later, and use Triton's kernels.
            os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
        from vllm import LLM, SamplingParams

        self.gpu_workers = math.prod(settings.parallel_sizes()) if on_gpu else 0
        self._labels = list(labels)
        self._llm = LLM(str(folder), **vllm_options(settings, on_gpu, trains))
        self._sampling = SamplingParams(max_tokens=1, temperature=0, logprob_token_ids=self._labels, detokenize=False)

    def score(self, prompts: Sequence[Tokens]) -> list[Scores]:
        requests = [{"prompt_token_ids": list(prompt)} for prompt in prompts]
        outputs = self._llm.generate(requests, self._sampling, use_tqdm=False)
        rows = [[output.outputs[0].logprobs[0][label].logprob for label in self._labels] for output in outputs]
        return list(map(tuple, torch.tensor(rows).log_softmax(-1).tolist()))

    def load(self, weights: Weights) -> None:
        self._llm.collective_rpc("reload_weights", kwargs={"weights_iterator": weights})
        self._forget_prefixes()

    def receive(self, requests: Iterator[dict[str, Any]]) -> None:
        """Take new weights from a `Broadcaster`. Its first transfer begins with a request to join its NCCL group."""
        for request in requests:
            if "init_info" in request:
                self._llm.init_weight_transfer_engine(request)
            else:
                self._llm.start_weight_update()
                self._llm.update_weights(request)
                self._llm.finish_weight_update()
        self._forget_prefixes()

    def _forget_prefixes(self) -> None:
        if not self._llm.reset_prefix_cache():
            raise RuntimeError("vLLM kept its prefix cache, which would give scores from the old weights")


def vllm_options(settings: ProxySettings, on_gpu: bool, trains: bool) -> dict[str, Any]:
    tensor, pipeline = settings.parallel_sizes()
    options: dict[str, Any] = {
        "skip_tokenizer_init": True,
        "enable_prefix_caching": True,
        "max_model_len": settings.max_tokens + 1,
        "tensor_parallel_size": tensor,
        "pipeline_parallel_size": pipeline,
    }
    if on_gpu:
        # A transfer holds the largest tensor twice, outside vLLM's share: 5 GB for a 72B model.
        share = min(settings.gpus or 1, 1) * (0.85 if trains else 0.92)
        options |= {"dtype": "bfloat16", "gpu_memory_utilization": share}
    else:
        options |= {"dtype": "float32", "enforce_eager": True}
        options |= {"kv_cache_memory_bytes": 1 << 28, "gpu_memory_utilization": 0.2}
    if on_gpu and trains:
        options["weight_transfer_config"] = {"backend": "nccl"}
    if settings.spans_nodes:
        options["distributed_executor_backend"] = "ray"
    # The learner's logits are fp32. Rounding them to bf16 would move a log-probability by as much as half the clip.
    overrides = {"head_dtype": "float32"} | settings.vllm.get("hf_overrides", {})
    return options | settings.vllm | {"hf_overrides": overrides}


def _on_gpu(settings: ProxySettings) -> bool:
    return settings.gpus != 0 and torch.cuda.is_available()
