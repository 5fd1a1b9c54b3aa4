"""The update on one GPU, with random weights. It needs only torch and transformers."""

import random
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, Qwen2Config

from benchmarks import plain
from sse_ray.domain import Term
from sse_ray.learner.batch import Batch, Grpo
from sse_ray.learner.losses import losses
from sse_ray.learner.objectives import Loss
from sse_ray.proxy.network import ProxyNetwork
from sse_ray.proxy.packing import pack

H100_TFLOPS = 989
LABELS = [5, 6, 7, 8]
SHAPES = {
    "1.5B": {"hidden_size": 1536, "intermediate_size": 8960, "num_hidden_layers": 28, "num_attention_heads": 12},
    "3B": {"hidden_size": 2048, "intermediate_size": 11008, "num_hidden_layers": 36, "num_attention_heads": 16},
}


def measure(scratch: Path) -> dict[str, Any]:
    if not torch.cuda.is_available():
        raise SystemExit("this benchmark needs a GPU")
    figures = {name: compare(shape, torch.device("cuda"), trees=1024, budget=8192) for name, shape in SHAPES.items()}
    return {"gpu": torch.cuda.get_device_name(), **figures}


def compare(shape: dict[str, int], device: torch.device, trees: int, budget: int) -> dict[str, float]:
    with device:
        config = Qwen2Config(num_key_value_heads=2, tie_word_embeddings=True, **shape)
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    batch, masters = _batch(trees), [each.detach().float() for each in model.parameters()]
    adam = torch.optim.AdamW(masters, 1e-7, weight_decay=0, fused=True)

    def seconds(work: Callable[[], Iterator[Loss]]) -> float:
        """bf16 with fp32 master weights, as the learner trains. The first two steps warm up and compile."""
        for _ in range(3):
            torch.get_device_module(device).synchronize()
            start = time.perf_counter()
            for each in work():
                each.loss.backward()
            for master, parameter in zip(masters, model.parameters(), strict=True):
                master.grad, parameter.grad = parameter.grad.float(), None
            adam.step()
            adam.zero_grad()
            torch._foreach_copy_([each.data for each in model.parameters()], masters)
            torch.get_device_module(device).synchronize()
        return time.perf_counter() - start

    theirs = seconds(lambda: plain.losses(model, batch, LABELS, budget // max(map(len, batch.prompts))))
    with torch.no_grad():
        expected = plain.log_probs(model, batch.prompts[:32], LABELS).cpu()
    network = ProxyNetwork(model, LABELS)
    error = (network.score(batch.prompts[:32], budget) - expected).abs().max().item()
    assert error < 0.15, error  # bf16 has three digits.
    for layer in model.model.layers if device.type == "cuda" else ():
        layer.forward = torch.compile(layer.forward, dynamic=True)
    ours = seconds(lambda: losses(batch, network, device, budget))
    flops = 6 * sum(each.numel() for each in model.model.layers.parameters()) * len(pack(batch.prompts).tokens)
    return {
        "vs_plain": theirs / ours,
        "of_h100_peak": flops / ours / 1e12 / H100_TFLOPS,
        "states_per_s": len(batch.prompts) / ours,
        "score_error": error,
    }


def _batch(trees: int) -> Batch:
    """Prompts with the lengths and the sharing of the quickstart's: an instruction, a task, a gap, and a round."""
    dice = random.Random(0)

    def piece(length: int) -> tuple[int, ...]:
        return tuple(dice.randrange(10, 1000) for _ in range(length))

    instruction, tasks, rounds = (
        piece(24),
        [piece(dice.randint(11, 18)) for _ in range(24)],
        [piece(length) for length in (8, 15, 17)],
    )
    stems = [instruction + dice.choice(tasks) + piece(dice.randint(8, 24)) for _ in range(trees)]
    prompts = [stem + ending for stem in stems for ending in rounds]
    terms = [
        Term(state, action, 1 / len(prompts), dice.gauss()) for state in range(len(prompts)) for action in range(4)
    ]
    uniform = [(-1.3863,) * 4] * len(prompts)
    return Batch(prompts, terms, Grpo(uniform, uniform, 0.2, 0.002))
