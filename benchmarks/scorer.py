"""The scorer actor under 64 callers, against the same engine handed their states as one batch."""

import asyncio
import random
import time
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import ray

from benchmarks.states import quickstart, real_trees
from sse_ray.actors.cluster import connected
from sse_ray.actors.scorer import start_scorer
from sse_ray.proxy.models import model_folder
from sse_ray.proxy.prompt import Prompter
from sse_ray.proxy.scorer import engine_name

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
    with connected():
        engines = {
            name: asyncio.run(_compare(start_scorer(proxy.model_copy(update={"scorer": name}), proxy.model), prompts))
            for name in dict.fromkeys((engine_name(proxy), "transformers"))
        }
    return {"of_batch": min(each["of_batch"] for each in engines.values()), **engines}


async def _compare(actor: Any, prompts: list[tuple[int, ...]]) -> dict[str, float]:
    waves = iter([prompts[start : start + CALLERS] for start in range(0, len(prompts), CALLERS)])

    async def apart(wave: list[tuple[int, ...]]) -> Any:
        return [scores[0] for scores in await asyncio.gather(*(actor.score.remote([prompt]) for prompt in wave))]

    first = next(waves)
    error = float(np.abs(np.subtract(await apart(first), await actor.score.remote(first))).max())
    assert error < 1e-3, error
    seconds: tuple[list[float], list[float]] = [], []
    for _ in range(WAVES):
        for times, score in zip(seconds, (apart, actor.score.remote), strict=True):
            start = time.perf_counter()
            await score(next(waves))
            times.append(time.perf_counter() - start)
    ray.kill(actor)
    return {
        "of_batch": median(seconds[1]) / median(seconds[0]),
        "states_per_s": CALLERS / median(seconds[0]),
        "score_error": error,
    }
