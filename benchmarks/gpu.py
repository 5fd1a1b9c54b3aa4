"""The real `Learner` on one GPU, in bf16 with random weights, against a plain update. It needs no Ray and no network.

Each case runs in a process of its own and prints each figure as it comes, so a failure loses only that case's rest.
"""

import gc
import json
import multiprocessing
import os
import random
import shutil
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, Qwen2Config

from benchmarks import plain
from sse_ray.domain import Term
from sse_ray.learner.batch import Batch, Grpo
from sse_ray.learner.engine import Learner
from sse_ray.learner.settings import LearnerSettings, rank_memory
from sse_ray.proxy.models import model_shape
from sse_ray.proxy.packing import micro_batches, pack
from sse_ray.storage import StoragePath

H100_FLOPS = 989e12
TOTAL_S, CASE_S = 470, 180
LABELS = [5, 6, 7, 8]
CHECKED_TREES, TIMED_STEPS = 16, 2
Figures = Iterator[tuple[str, Any]]


@dataclass(frozen=True)
class Case:
    shape: dict[str, Any]
    trees: int
    settings: dict[str, Any] = field(default_factory=dict)
    saves: bool = False
    device: str = "cuda"

    def given(self, **settings: Any) -> "Case":
        return replace(self, settings=self.settings | settings)


# Qwen2.5's shapes. The micro-batches are small enough that an H100 needs no activation checkpointing.
SMALL = Case(
    {"hidden_size": 1536, "intermediate_size": 8960, "num_attention_heads": 12, "num_key_value_heads": 2}
    | {"num_hidden_layers": 28, "vocab_size": 151_936, "tie_word_embeddings": True},
    trees=1024,
    settings={"micro_batch_tokens": 8192},
)
LARGE = Case(
    {"hidden_size": 3584, "intermediate_size": 18_944, "num_attention_heads": 28, "num_key_value_heads": 4}
    | {"num_hidden_layers": 28, "vocab_size": 152_064, "tie_word_embeddings": False},
    trees=256,
    settings={"micro_batch_tokens": 4096},
)
CASES = {
    "1.5B": replace(SMALL, saves=True),
    "1.5B compiled": SMALL.given(compile=True),
    "7B LoRA": LARGE.given(lora_rank=16),
    "1.5B offloaded": SMALL.given(offload="optimizer"),
    "1.5B offloaded and compiled": SMALL.given(offload="optimizer", compile=True),
}


def measure(scratch: Path) -> dict[str, Any]:
    if not torch.cuda.is_available():
        raise SystemExit("this benchmark needs a GPU")
    return run_cases(CASES, scratch)


def run_cases(cases: dict[str, Case], scratch: Path) -> dict[str, dict[str, Any]]:
    deadline, results = time.monotonic() + TOTAL_S, {}
    for name, case in cases.items():
        log = scratch / f"{name}.jsonl"
        log.touch()
        process = multiprocessing.get_context("spawn").Process(target=_log_case, args=(name, case, log))
        process.start()
        process.join(min(CASE_S, deadline - time.monotonic()))
        results[name] = dict(map(json.loads, log.read_text().splitlines()))
        if process.exitcode != 0:
            failure = "out of time" if process.exitcode is None else f"exit code {process.exitcode}"
            print(f"{name}: failed = {results[name].setdefault('failed', failure)}", flush=True)
            process.kill()
            process.join()
    return results


def _log_case(name: str, case: Case, log: Path) -> None:
    def record(key: str, value: Any) -> None:
        print(f"{name}: {key} = {f'{value:.4g}' if isinstance(value, float) else value}", flush=True)
        with log.open("a") as file:
            print(json.dumps([key, value]), file=file)

    os.environ.update(DS_ACCELERATOR=case.device, RANK="0", LOCAL_RANK="0", WORLD_SIZE="1")
    os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
    try:
        backend = "nccl" if case.device == "cuda" else "gloo"
        torch.distributed.init_process_group(backend, store=torch.distributed.HashStore(), rank=0, world_size=1)
        for key, value in _figures(case, log.parent):
            record(key, value)
    except Exception as error:
        record("failed", f"{type(error).__name__}: {error}"[:300])
        raise
    torch.distributed.destroy_process_group()


class Outcome(NamedTuple):
    """Of the checked batch. Of each gradient it holds every 11th number, to keep it small."""

    scores: Tensor
    gradients: dict[str, Tensor]

    @classmethod
    def of(cls, scores: Tensor, gradients: dict[str, Tensor]) -> "Outcome":
        return cls(scores.cpu(), {name: full.flatten()[::11].float().cpu() for name, full in gradients.items()})

    def errors(self, exact: "Outcome") -> dict[str, float]:
        """The largest error in a log-probability, and the length of the gradient's error over its own length."""
        found, wanted = (torch.cat([side.gradients[name] for name in exact.gradients]) for side in (self, exact))
        return {
            "score_error": (self.scores - exact.scores).abs().max().item(),
            "gradient_error": ((found - wanted).norm() / wanted.norm()).item(),
        }


def _figures(case: Case, scratch: Path) -> Figures:
    on_gpu = case.device == "cuda"
    settings = LearnerSettings(gpus=int(on_gpu), max_grad_norm=1e9, activation_checkpointing=False, **case.settings)
    folder, batch, checked = _random_model(case, scratch), _batch(case.trees), _batch(min(case.trees, CHECKED_TREES))
    yield "device", torch.cuda.get_device_name() if on_gpu else "cpu"

    # The plain side goes first, since DeepSpeed replaces torch's linear function for the whole process.
    model = plain.load(folder, case.device, settings.lora_rank)
    adapters = {name: weight.detach().cpu() for name, weight in model.named_parameters() if ".lora_" in name}
    rounded, exact = _plain_outcome(model, checked), _plain_outcome(model.float(), checked)
    plain_errors = rounded.errors(exact)
    yield from ((f"plain_{key}", error) for key, error in plain_errors.items())
    plain_s = None
    if settings.offload == "none":
        size = max(1, settings.tokens_per_micro_batch() // max(map(len, batch.prompts)))
        plain_s = _seconds(plain.update(model.bfloat16(), batch, LABELS, size, settings.compile), case.device)
        yield "plain_s", plain_s
    del model
    torch.compiler.reset()
    gc.collect()
    if on_gpu:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()

    learner = Learner(folder, LABELS, settings, dtype=torch.bfloat16)
    for key, error in _learner_outcome(learner, checked, adapters).errors(exact).items():
        yield key, error
        assert error < 3 * plain_errors[key], f"{key} is more than three times what bf16 costs the plain pass"
    update_s = _seconds(lambda: learner.update(batch, 1e-6), case.device)
    yield "update_s", update_s
    if plain_s:
        yield "vs_plain", plain_s / update_s
    yield from _speed(folder, settings, batch, update_s)
    for place, peak, estimate in zip(
        ("gpu", "host"), learner.peak_memory(), rank_memory(model_shape(str(folder)), settings, False), strict=True
    ):
        yield f"{place}_gb", peak / 1e9
        yield f"estimated_{place}_gb", estimate / 1e9
    if case.saves:
        yield from _round_trip(learner, checked, scratch / "checkpoint")


def _plain_outcome(model: Any, batch: Batch) -> Outcome:
    for loss in plain.losses(model, batch, LABELS, 8):
        loss.loss.backward()
    gradients = {name: weight.grad for name, weight in model.named_parameters() if weight.requires_grad}
    model.zero_grad()
    with torch.no_grad():
        return Outcome.of(plain.log_probs(model, batch.prompts, LABELS), gradients)


def _learner_outcome(learner: Learner, batch: Batch, adapters: dict[str, Tensor]) -> Outcome:
    if adapters:
        for name, weight in learner.state().weights.items():
            weight.values.copy_(adapters[name].flatten())
        learner.update(batch, 0.0)  # A step copies the fp32 weights to those that the forward pass uses.
        learner.reset_optimizer()
    learner.update(batch, 0.0)
    state = learner.state()
    sample = Outcome.of(
        torch.tensor(learner.score(batch.prompts)),
        {name: state.moments[f"exp_avg/{name}"].values for name in state.weights},
    )
    # After one step, Adam's first moment is a tenth of the gradient.
    return sample._replace(gradients={name: 10 * moment for name, moment in sample.gradients.items()})


def _speed(folder: Path, settings: LearnerSettings, batch: Batch, seconds: float) -> Figures:
    """Only the layers' products on packed tokens count as work: no attention, and no gradient of a frozen weight."""
    config, shape = Qwen2Config.from_pretrained(folder), model_shape(str(folder))
    in_layers = shape.parameters - (1 if config.tie_word_embeddings else 2) * shape.vocabulary * shape.hidden
    groups = filter(None, micro_batches(batch.prompts, settings.tokens_per_micro_batch()))
    tokens = sum(len(pack([batch.prompts[at] for at in group]).tokens) for group in groups)
    yield "of_h100_peak", (4 if settings.lora_rank else 6) * in_layers * tokens / seconds / H100_FLOPS
    yield "states_per_s", len(batch.prompts) / seconds
    yield "tokens_per_packed_token", sum(map(len, batch.prompts)) / tokens


def _round_trip(learner: Learner, batch: Batch, folder: Path) -> Figures:
    def fingerprint() -> tuple[Any, ...]:
        weights, moments, step = learner.state()
        sums = [part.values.sum().item() for part in (weights | moments).values()]
        return sums, step.item(), learner.score(batch.prompts)

    before, start = fingerprint(), time.perf_counter()
    learner.save(StoragePath(str(folder)))
    yield "save_s", time.perf_counter() - start
    yield "checkpoint_gb", sum(file.stat().st_size for file in folder.rglob("*.distcp")) / 1e9
    learner.update(batch, 1e-3)
    start = time.perf_counter()
    learner.restore(StoragePath(str(folder)))
    yield "restore_s", time.perf_counter() - start
    assert fingerprint() == before, "the restored state is not the saved one"
    shutil.rmtree(folder)


def _seconds(step: Callable[[], object], device: str) -> float:
    """The mean of the timed steps, after one that warms up and compiles."""
    step()
    torch.get_device_module(device).synchronize()
    start = time.perf_counter()
    for _ in range(TIMED_STEPS):
        step()
    torch.get_device_module(device).synchronize()
    return (time.perf_counter() - start) / TIMED_STEPS


def _random_model(case: Case, scratch: Path) -> Path:
    folder = scratch / "-".join(map(str, case.shape.values()))
    if not folder.exists():
        torch.manual_seed(0)
        with torch.device(case.device):
            model = AutoModelForCausalLM.from_config(Qwen2Config(**case.shape), dtype=torch.bfloat16)
        model.save_pretrained(scratch / "draft")
        (scratch / "draft").rename(folder)
    return folder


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
    # Nothing is clipped, or else rounding would decide which terms have a gradient.
    return Batch(prompts, terms, Grpo(uniform, uniform, clip=1e9, kl=0.002))
