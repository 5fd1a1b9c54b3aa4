"""The rollout workers and their ledger in the test's own process, where a stage's logic needs no Ray."""

from contextlib import asynccontextmanager
from dataclasses import replace

from sse_ray.actors.workers import WorkerPool
from sse_ray.agent import world
from sse_ray.llm.ledger import Ledger


class LocalPool(WorkerPool):
    def __init__(self, config, run):
        ledger = Ledger(config.llm, [run / "calls"])
        self._config, self.usage, self.spent = config, ledger.usage, 0.0
        self._world = world.open_world(config, caller=ledger)

    async def remember(self, memory):
        self._world = replace(self._world, memory=memory)

    async def run(self, work, *args):
        return await work(self._world, *args)


@asynccontextmanager
async def start_local_workers(config, memory, run):
    await (pool := LocalPool(config, run)).remember(memory)
    yield pool
