"""The rollout workers and their ledger in the test's own process, where a stage's logic needs no Ray."""

from contextlib import asynccontextmanager
from dataclasses import replace

from sse_ray.actors.workers import WorkerPool
from sse_ray.agent import environment
from sse_ray.llm.ledger import Ledger


class LocalPool(WorkerPool):
    def __init__(self, config, run):
        ledger = Ledger(config.llm, [run / "calls"])
        self._config, self.usage, self.spent = config, ledger.usage, 0.0
        self._env = environment.open_env(config, caller=ledger)

    async def set_memory(self, memory):
        self._env = replace(self._env, memory=memory)

    async def run(self, work, *args):
        return await work(self._env, *args)


@asynccontextmanager
async def start_local_workers(config, memory, run):
    await (pool := LocalPool(config, run)).set_memory(memory)
    yield pool
