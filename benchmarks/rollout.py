"""The model calls that a tree takes, and collection's share of a provider's limit."""

import asyncio
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.states import questions_and_memory, quickstart
from sse_ray.actors.cluster import connected
from sse_ray.actors.workers import start_workers
from sse_ray.domain import Action, FixedPolicy, Request
from sse_ray.storage import StoragePath
from sse_ray.training.collect import grow_trees
from tests.provider import CHATTY, Provider, guessing_dev

IN_FLIGHT, TREES = 64, 192
BOTH = FixedPolicy(Action.BOTH)


def measure(scratch: Path) -> dict[str, Any]:
    with connected(), Provider({"graph": "hpo"}) as provider:
        provider.script = guessing_dev
        return asyncio.run(_measure(scratch, provider))


async def _measure(scratch: Path, provider: Provider) -> dict[str, Any]:
    """Both sides play the same questions, of which the rules can read every other one, and have a request cache."""
    questions, memory = await questions_and_memory(TREES)
    questions[::2] = [replace(question, request=Request(CHATTY + question.request.text)) for question in questions[::2]]
    sides = {}
    for name, every_role in (("default", False), ("every_role", True)):
        config = quickstart(provider.settings(scratch / name, concurrency=IN_FLIGHT, every_role=every_role))
        provider.requests, provider.delay = [], float(every_role)
        async with start_workers(config, memory, StoragePath(str(scratch / name / "run"))) as pool:
            start = time.perf_counter()
            trees = (await grow_trees(config, questions, pool, BOTH)).trees
            seconds, calls = time.perf_counter() - start, len(provider.requests)
            assert (await grow_trees(config, questions, pool, BOTH)).trees == trees
        sides[name] = {
            "calls_a_tree": calls / TREES,
            "repeated_requests": provider.repeats(),
            "second_epoch_calls": len(provider.requests) - calls,
        }
    return sides["default"] | {
        "calls_a_tree_with_every_role": sides["every_role"]["calls_a_tree"],
        "calls_saved": sides["every_role"]["calls_a_tree"] / sides["default"]["calls_a_tree"],
        "of_limit": calls / seconds / IN_FLIGHT,
        "calls_per_s": calls / seconds,
        "most_in_flight": provider.most_in_flight,
    }
