"""The two back ends that turn prompts into four log-probabilities."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import torch
from torch import Tensor

from sse_ray.domain import Scores
from sse_ray.proxy.prompt import Tokens
from sse_ray.proxy.settings import ProxySettings

Weights = Iterable[tuple[str, Tensor]]


class TransformersEngine:
    def __init__(self, folder: Path, labels: Sequence[int], settings: ProxySettings) -> None:
        from sse_ray.proxy.network import ProxyNetwork, load_model

        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.model = load_model(folder, device).to(device)
        self._network = ProxyNetwork(self.model, labels).eval()
        self._budget = 16_384 if device.type == "cuda" else 1024

    def score(self, prompts: Sequence[Tokens]) -> list[Scores]:
        return list(map(tuple, self._network.score(prompts, self._budget).tolist()))

    @torch.no_grad()
    def load(self, weights: Weights) -> None:
        for name, tensor in weights:
            self.model.get_parameter(name).copy_(tensor)


class VllmEngine:
    """One prefill a prompt, and no generation to speak of."""

    def __init__(self, folder: Path, labels: Sequence[int], settings: ProxySettings) -> None:
        options = {"dtype": "bfloat16", "max_model_len": settings.max_tokens + 1}
        os.environ.setdefault("VLLM_ENABLE_V1_MULTIPROCESSING", "0")  # New weights reach it without being copied.
        os.environ.setdefault("VLLM_LOGGING_LEVEL", "ERROR")
        if not torch.cuda.is_available():
            for name, value in {
                "VLLM_TARGET_DEVICE": "cpu",
                "VLLM_HOST_IP": "127.0.0.1",
                "GLOO_SOCKET_IFNAME": "lo",
            }.items():
                os.environ.setdefault(name, value)
            options |= {
                "dtype": "float32",
                "enforce_eager": True,
                "kv_cache_memory_bytes": 1 << 28,
                "gpu_memory_utilization": 0.2,
            }
        from vllm import LLM, SamplingParams

        self._labels = list(labels)
        self._llm = LLM(str(folder), skip_tokenizer_init=True, enable_prefix_caching=True, **options | settings.vllm)
        self._sampling = SamplingParams(max_tokens=1, temperature=0, logprob_token_ids=self._labels, detokenize=False)

    def score(self, prompts: Sequence[Tokens]) -> list[Scores]:
        requests = [{"prompt_token_ids": list(prompt)} for prompt in prompts]
        outputs = self._llm.generate(requests, self._sampling, use_tqdm=False)
        rows = [[output.outputs[0].logprobs[0][label].logprob for label in self._labels] for output in outputs]
        return list(map(tuple, torch.tensor(rows).log_softmax(-1).tolist()))

    def load(self, weights: Weights) -> None:
        self._llm.collective_rpc("reload_weights", kwargs={"weights_iterator": weights})
        if not self._llm.reset_prefix_cache():
            raise RuntimeError("vLLM kept its prefix cache, which would give scores from the old weights")
