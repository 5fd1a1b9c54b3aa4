"""A whole GRPO step against TRL's, and the update alone against a plain one."""

import asyncio
import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean, median
from typing import Any
from unittest.mock import patch

import ray
import torch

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

STATES, STEPS = 16, 3
REPEATS = 2
"""Our steps are short, so each is timed this many times."""


def measure(scratch: Path) -> dict[str, Any]:
    config = quickstart({"grpo": {"updates": 1, "entropy": 0, "learning_rate": 1e-6}, "learner": {"gpus": 0}})
    folder = model_folder(config.proxy.model)
    prompter = Prompter(folder, config.proxy.max_tokens)
    steps = list(_whole_trees(groups(asyncio.run(real_trees(200)), config.reward), prompter))[:STEPS]
    with connected():
        config, ours = place_on_cluster(config), {}
        for scorer in (config.proxy.scorer, *(["vllm"] if find_spec("vllm") else [])):
            proxy = config.proxy.model_copy(update={"scorer": scorer})
            ours[scorer], batches = asyncio.run(_ours(config.model_copy(update={"proxy": proxy}), steps))

        def peer(function: Any) -> dict[str, float]:
            print(f"{time.strftime('%X')} {function.__name__}", flush=True)
            task = ray.remote(function).options(runtime_env={"env_vars": TENSOR_ENV})
            return ray.get(task.remote(folder, list(prompter.labels), batches))

        plain, trl = peer(peers.plain_updates), peer(peers.trl_steps)
    whole = {scorer: seconds["step"] + seconds["reference"] for scorer, seconds in ours.items()}
    return {
        "processor": torch.cpu.get_capabilities()["cpu_name"],
        "vs_trl": trl["seconds"] / whole[config.proxy.scorer],
        "vs_trl_by_scorer": {scorer: trl["seconds"] / seconds for scorer, seconds in whole.items()},
        "vs_plain": plain["seconds"] / ours[config.proxy.scorer]["update"],
        "states_per_s": STATES / whole[config.proxy.scorer],
        "trl_states_per_s": STATES / trl["seconds"],
        "scorer": config.proxy.scorer,
        "seconds": ours,
        "trl_seconds": trl["seconds"],
        "plain_seconds": plain["seconds"],
        "tokens_a_state": fmean(len(prompt) for batch in batches for prompt in batch.prompts),
        "packed_tokens_a_state": fmean(len(pack(batch.prompts).tokens) for batch in batches) / STATES,
        "score_error": trl["score_error"],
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
    """A step is π_old, the update and any transfer of weights. An update alone has its own forward pass."""
    times: dict[str, list[float]] = {"reference": [], "step": [], "update": []}

    async def timed(name: str, work: Any) -> Any:
        start = time.perf_counter()
        result = await work
        times[name].append(time.perf_counter() - start)
        return result

    async def whole_step(step: list[Group]) -> None:
        await grpo_step(trainer, step, reference, config.grpo, 0, 1)
        await trainer.sync()

    async with start_trainer(config) as trainer:
        reference = {}
        for step in steps:  # Once each, since vLLM would remember a prompt.
            prompts = [prompt for group in step for prompt in decision_prompts(group, trainer.prompt).values()]
            reference.update(zip(prompts, await timed("reference", trainer.score_as_synced(prompts)), strict=True))
        with patch.object(trainer, "update", wraps=trainer.update) as update:
            for step in steps * REPEATS:
                await timed("step", whole_step(step))
        batches = [call.args[0] for call in update.call_args_list[:STEPS]]
        for batch in batches * REPEATS:
            await timed("update", trainer.update(batch, config.grpo.learning_rate))
    medians = {name: median(seconds) for name, seconds in times.items()}
    print(time.strftime("%X"), config.proxy.scorer, medians, flush=True)
    return medians, batches
