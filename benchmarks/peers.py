"""The learner's peers. They run in a Ray task with the learner's own kernels, threads and allocator settings."""

import copy
import gc
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

import torch

from benchmarks import plain
from sse_ray.actors.cluster import use_cores
from sse_ray.learner.batch import Batch
from sse_ray.learner.losses import losses
from sse_ray.onednn import use_onednn
from sse_ray.proxy.network import ProxyNetwork, load_model

CPU = torch.device("cpu")
TRL_MICRO_BATCH = 16


def plain_updates(folder: Path, labels: list[int], batches: list[Batch]) -> dict[str, float]:
    use_cores()
    model, first = load_model(folder, CPU), batches[0]
    network = ProxyNetwork(copy.deepcopy(model), labels)
    sum(each.loss for each in plain.losses(model, first, labels, 16)).backward()  # type: ignore[union-attr]
    sum(each.loss for each in losses(first, network, CPU, 1024)).backward()  # type: ignore[union-attr]
    ours, theirs = (torch.cat([each.grad.flatten() for each in side.parameters()]) for side in (network, model))
    error = ((ours - theirs).norm() / theirs.norm()).item()
    assert error < 1e-3, error
    del network, ours, theirs
    use_onednn(model)
    gc.freeze()
    adam = torch.optim.AdamW(model.parameters(), 1e-6, weight_decay=0, fused=True)

    def seconds(batch: Batch, size: int) -> float:
        start = time.perf_counter()
        adam.zero_grad()
        for each in plain.losses(model, batch, labels, size):
            each.loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        adam.step()
        return time.perf_counter() - start

    seconds(first, 16)
    best = min(median(seconds(batch, size) for batch in batches) for size in (8, 16))
    return {"gradient_error": error, "seconds": best}


def trl_steps(folder: Path, labels: list[int], batches: list[Batch]) -> dict[str, float]:
    """Four one-token completions a state, with all that would only slow TRL down turned off."""
    from datasets import Dataset
    from transformers import AutoTokenizer, TrainerCallback
    from trl import GRPOConfig, GRPOTrainer

    use_cores()
    tokenizer, model = AutoTokenizer.from_pretrained(folder), load_model(folder, CPU)
    prompts = [prompt for batch in batches for prompt in batch.prompts]
    texts = tokenizer.batch_decode([list(prompt) for prompt in prompts])
    assert list(map(tuple, tokenizer(texts)["input_ids"])) == prompts
    assert batches[0].grpo
    with torch.no_grad():
        error = (
            (plain.log_probs(model, batches[0].prompts, labels) - torch.tensor(batches[0].grpo.reference))
            .abs()
            .max()
            .item()
        )
    assert error < 1e-3, error
    ends: list[float] = []

    class Clock(TrainerCallback):
        def on_train_begin(self, *args: Any, **kwargs: Any) -> None:
            gc.freeze()
            ends.append(time.perf_counter())

        def on_step_end(self, *args: Any, **kwargs: Any) -> None:
            ends.append(time.perf_counter())

    def reward(completion_ids: list[list[int]], **_: Any) -> list[float]:
        return [float(ids[0] == labels[1]) for ids in completion_ids]

    with tempfile.TemporaryDirectory() as scratch:
        settings = GRPOConfig(
            scratch,
            num_generations=4,
            max_completion_length=1,
            per_device_train_batch_size=TRL_MICRO_BATCH,
            gradient_accumulation_steps=4 * len(batches[0].prompts) // TRL_MICRO_BATCH,
            max_steps=len(batches),
            beta=0.002,
            use_cpu=True,
            bf16=False,
            model_init_kwargs={"dtype": "float32"},
            gradient_checkpointing=False,
            optim="adamw_torch_fused",
            shuffle_dataset=False,
            generation_kwargs={"sequence_bias": [[[label], 30.0] for label in labels]},
            save_strategy="no",
            logging_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        dataset = Dataset.from_dict({"prompt": texts})
        del model
        trainer = GRPOTrainer(str(folder), reward, settings, dataset, processing_class=tokenizer, callbacks=[Clock()])
        use_onednn(trainer.model)
        use_onednn(trainer.ref_model)
        trainer.train()
    return {"score_error": error, "seconds": median(after - before for before, after in pairwise(ends))}
