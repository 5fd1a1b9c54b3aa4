"""The scorer actor under 64 callers, against the same engine handed their states as one batch."""

import asyncio
import random
import time
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from benchmarks.states import quickstart, real_trees
from sse_ray.actors.cluster import connected
from sse_ray.actors.scorer import start_scorer
from sse_ray.config.stages import ClusterSettings
from sse_ray.proxy.models import model_folder
from sse_ray.proxy.prompt import Prompter
from sse_ray.proxy.scorer import start_engine
from sse_ray.proxy.settings import ProxySettings

CALLERS, WAVES = 64, 4


def measure(scratch: Path) -> dict[str, Any]:
    proxy = quickstart().proxy
    prompter = Prompter(model_folder(proxy.model), proxy.max_tokens)
    # Roots alone: no two share a gap, so neither side finds the other's work in a prefix cache.
    prompts = list(
        {
            tree.nodes[0].state.information_gap: prompter(tree.nodes[0].state) for tree in asyncio.run(real_trees(900))
        }.values()
    )
    random.Random(0).shuffle(prompts)
    names = ("vllm", "transformers") if find_spec("vllm") else ("transformers",)
    with connected():
        engines = {name: asyncio.run(_measure(proxy.model_copy(update={"scorer": name}), prompts)) for name in names}
    return {"of_batch": min(figures["of_batch"] for figures in engines.values()), **engines}


async def _measure(settings: ProxySettings, prompts: list[tuple[int, ...]]) -> dict[str, float]:
    async with start_scorer(settings, settings.model, ClusterSettings()) as proxy:
        own = start_engine(model_folder(settings.model), ProxySettings(scorer="transformers", gpus=0))
        return await _compare(proxy.actor, prompts, own.score(prompts[:CALLERS]))


async def _compare(actor: Any, prompts: list[tuple[int, ...]], expected: list[tuple[float, ...]]) -> dict[str, float]:
    waves = iter([prompts[start : start + CALLERS] for start in range(0, len(prompts), CALLERS)])

    async def apart(wave: list[tuple[int, ...]]) -> Any:
        return [scores[0] for scores in await asyncio.gather(*(actor.score.remote([prompt]) for prompt in wave))]

    error = float(np.abs(np.subtract(await apart(next(waves)), expected)).max())
    assert error < 1e-3, error
    seconds: tuple[list[float], list[float]] = [], []
    for _ in range(WAVES):
        for times, score in zip(seconds, (apart, actor.score.remote), strict=True):
            start = time.perf_counter()
            await score(next(waves))
            times.append(time.perf_counter() - start)
    return {
        "of_batch": median(seconds[1]) / median(seconds[0]),
        "states_per_s": CALLERS / median(seconds[0]),
        "score_error": error,
    }
