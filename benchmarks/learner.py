"""A whole GRPO step against TRL's, and the update alone against a plain one."""

import asyncio
import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean, median
from typing import Any

import ray

from benchmarks import peers
from benchmarks.states import quickstart, real_trees
from sse_ray.actors.cluster import TENSOR_ENV, connected
from sse_ray.actors.placement import place_on_cluster
from sse_ray.learner.batch import Batch
from sse_ray.proxy.models import model_folder
from sse_ray.proxy.packing import pack
from sse_ray.proxy.prompt import Prompter
from sse_ray.rollout.reward import Group, groups
from sse_ray.training.grpo import grpo_step
from sse_ray.training.reference import decision_prompts
from sse_ray.training.trainer import start_trainer

STATES, STEPS, WARM_UP = 16, 7, 2


def measure(scratch: Path) -> dict[str, Any]:
    config = quickstart({"grpo": {"updates": 1, "entropy": 0, "learning_rate": 1e-6}, "learner": {"gpus": 0}})
    folder = model_folder(config.proxy.model)
    prompter = Prompter(folder, config.proxy.max_tokens)
    steps = list(_whole_trees(groups(asyncio.run(real_trees(400)), config.reward), prompter))[:STEPS]
    with connected():
        config = place_on_cluster(config)
        scorers = ["transformers", *(["vllm"] if find_spec("vllm") else [])]
        ours = {
            name: asyncio.run(
                _ours(config.model_copy(update={"proxy": config.proxy.model_copy(update={"scorer": name})}), steps)
            )
            for name in scorers
        }
        (own, batches), labels = ours[config.proxy.scorer], list(prompter.labels)

        def peer(function: Any, *args: Any) -> dict[str, float]:
            print(f"{time.strftime('%X')} {function.__name__}", flush=True)
            return ray.get(
                ray.remote(function).options(runtime_env={"env_vars": TENSOR_ENV}).remote(folder, labels, *args)
            )

        plain = peer(peers.plain_updates, batches)
        trl = {size: peer(peers.trl_steps, batches[WARM_UP : WARM_UP + 2], size) for size in (16, 32)}
    best = min(each["seconds"] for each in trl.values())
    return {
        "vs_trl": best / own["step"],
        "vs_trl_with_reference_pass": best / (own["step"] + own["reference"]),
        "vs_trl_by_scorer": {name: best / each["step"] for name, (each, _) in ours.items()},
        "vs_plain": plain["seconds"] / own["update"],
        "vs_plain_with_onednn": plain["seconds_with_onednn"] / own["update"],
        "states_per_s": STATES / own["step"],
        "trl_states_per_s": STATES / best,
        "scorer": config.proxy.scorer,
        "seconds": {name: each for name, (each, _) in ours.items()},
        "trl_seconds_by_micro_batch": {size: each["seconds"] for size, each in trl.items()},
        "plain_seconds": plain["seconds"],
        "tokens_a_state": fmean(len(prompt) for batch in batches for prompt in batch.prompts),
        "packed_tokens_a_state": fmean(len(pack(batch.prompts).tokens) for batch in batches) / STATES,
        "score_error": trl[16]["score_error"],
        "gradient_error": plain["gradient_error"],
    }


def _whole_trees(all_groups: list[Group], prompter: Prompter) -> Iterator[list[Group]]:
    """Batches of whole trees that have exactly `STATES` distinct states."""
    step: list[Group] = []
    for group in all_groups:
        count = len({prompt for each in (*step, group) for prompt in decision_prompts(each, prompter).values()})
        if count == STATES:
            yield [*step, group]
            step = []
        elif count <= STATES - 3:
            step.append(group)


async def _ours(config: Any, steps: list[list[Group]]) -> tuple[dict[str, float], list[Batch]]:
    times: dict[str, list[float]] = {name: [] for name in ("step", "update", "publish", "reference")}
    batches = []

    async def timed(name: str, work: Any) -> Any:
        start = time.perf_counter()
        result = await work
        times[name].append(time.perf_counter() - start)
        return result

    async with start_trainer(config) as trainer:
        reference, update = {}, trainer.update
        for step in steps:
            prompts = [prompt for group in step for prompt in decision_prompts(group, trainer.prompt).values()]
            reference.update(zip(prompts, await timed("reference", trainer.score(prompts)), strict=True))

        async def watched(batch: Batch, rate: float) -> Any:
            batches.append(batch)
            return await timed("update", update(batch, rate))

        async def whole_step(step: list[Group]) -> None:
            await grpo_step(trainer, step, reference, config.grpo, 0, 1)
            await timed("publish", trainer.sync())

        trainer.update = watched  # type: ignore[method-assign,assignment]
        for step in steps:
            await timed("step", whole_step(step))
    medians = {name: median(seconds[WARM_UP:]) for name, seconds in times.items()}
    print(time.strftime("%X"), config.proxy.scorer, medians, flush=True)
    return medians, batches
