"""The model calls that trees save, and collection's share of a provider's limit."""

import asyncio
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.states import questions_and_memory, quickstart
from sse_ray.actors.cluster import connected
from sse_ray.actors.workers import start_workers
from sse_ray.agent.round import begin, play_round
from sse_ray.agent.world import open_world
from sse_ray.domain import Action, FixedPolicy
from sse_ray.llm.ledger import Ledger
from sse_ray.storage import StoragePath
from sse_ray.training.collect import grow_trees
from tests.provider import Provider

IN_FLIGHT, TREES = 64, 24
BOTH = FixedPolicy(Action.BOTH)


def measure(scratch: Path) -> dict[str, Any]:
    with connected(), Provider({"graph": "hpo"}) as provider:
        return asyncio.run(_measure(scratch, provider))


async def _measure(scratch: Path, provider: Provider) -> dict[str, Any]:
    config = quickstart(provider.settings(scratch / "calls", concurrency=IN_FLIGHT))
    questions, memory = await questions_and_memory(TREES + 192)

    def calls_since(start: int) -> int:
        return len(provider.requests) - start

    async with start_workers(config, memory, StoragePath(str(scratch / "run"))) as pool:
        trees = (await grow_trees(config, questions[:TREES], pool, BOTH)).trees
        in_trees = calls_since(0)
        assert (await grow_trees(config, questions[:TREES], pool, BOTH)).trees == trees
        again, provider.delay, start = calls_since(in_trees), 1.0, time.perf_counter()
        await grow_trees(config, questions[TREES:], pool, BOTH)
        rate = calls_since(in_trees + again) / (time.perf_counter() - start)
    repeats, timed, provider.delay = provider.repeats(), len(provider.requests), 0

    world = replace(open_world(config, caller=Ledger(config.llm)), memory=memory)
    for question, tree in zip(questions, trees, strict=False):
        for path in tree.paths():
            episode = await begin(question.request, world)
            for step in path:
                episode = await play_round(episode, step.branch.action, world)
            assert len(episode.draft.claims) == path[-1].branch.answer_count
    return {
        "calls_saved": calls_since(timed) / in_trees,
        "calls_a_tree": in_trees / TREES,
        "calls_as_episodes": calls_since(timed) / TREES,
        "repeated_requests": repeats,
        "second_epoch_calls": again,
        "of_limit": rate / IN_FLIGHT,
        "calls_per_s": rate,
        "most_in_flight": provider.most_in_flight,
    }
