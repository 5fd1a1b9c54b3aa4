"""Rollout workers: asyncio actors that each hold an environment and keep many episodes in flight."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any, Concatenate, ParamSpec, TypeVar

import ray

from sse_ray.actors.cluster import TENSOR_ENV, ActorFault, actor, answer_of
from sse_ray.actors.indexing import IndexSupply
from sse_ray.actors.ledger import LedgerActor, RemoteLedger
from sse_ray.agent.environment import AgentEnv, open_env, shared_calls
from sse_ray.concurrency import together
from sse_ray.config.stages import RolloutSettings
from sse_ray.errors import CallError
from sse_ray.llm.budget import SPEND
from sse_ray.llm.calls import PURPOSE, Guesses, Purpose, Usage, calls_for
from sse_ray.memory.memory import Memory
from sse_ray.questions.question import Question
from sse_ray.retrieval.vectors import VectorFile, VectorsMissing
from sse_ray.rollout.episodes import attempt
from sse_ray.storage import StoragePath

P = ParamSpec("P")
T = TypeVar("T")
RUN_PATIENCE_S = 900


class RolloutWorker:
    def __init__(self, config: RolloutSettings, ledger: RemoteLedger | None) -> None:
        self._config, self._ledger = config, ledger
        self._env: AgentEnv | None = None
        VectorFile.encodes_missing = False

    async def set_memory(self, memory: Memory) -> None:
        """The first call opens the graph, so that a fault in that reaches the driver as it was raised."""
        self._env = replace(self._env or open_env(self._config, caller=self._ledger), memory=memory)

    async def run(self, purpose: Purpose, work: Callable[..., Awaitable[T]], *args: Any) -> T:
        with calls_for(purpose):
            return await work(self._env, *args)


class WorkerPool:
    """The workers and their ledger. Work goes to whichever has least, and only so much is out at a time."""

    def __init__(self, config: RolloutSettings, run: StoragePath | None) -> None:
        self._config, self._stall_s, count = config, config.cluster.stall_s, config.cluster.workers or 1
        self.usage, self.guesses, self.spent = Usage(), Guesses(), 0.0
        self._ledger = None
        if config.roles != "graph":
            llm = config.llm.model_copy(update={"patience_s": RUN_PATIENCE_S} if config.llm.patience_s is None else {})
            cache_dirs = [*([run / "calls"] if run else []), shared_calls(config)]
            self._ledger = actor(LedgerActor).remote(llm, config.budget, cache_dirs, run and run / SPEND)
        encodes = (
            {"runtime_env": {"env_vars": TENSOR_ENV}}
            if config.retrieval.retriever == "dense" or config.passages
            else {}
        )
        worker = actor(RolloutWorker, config.cluster.worker_cpus, **encodes)
        self._load = {worker.remote(config, self._ledger and RemoteLedger(self._ledger)): 0 for _ in range(count)}
        self._room = asyncio.Semaphore(max(2 * config.llm.concurrency, 16 * count))
        self._index = IndexSupply(config)

    async def set_memory(self, memory: Memory) -> None:
        await asyncio.gather(
            *(answer_of("rollout worker", worker.set_memory.remote(memory), self._stall_s) for worker in self._load)
        )

    async def run(self, work: Callable[Concatenate[AgentEnv, P], Awaitable[T]], *args: P.args, **_: P.kwargs) -> T:
        async with self._room:
            worker = min(self._load, key=self._load.__getitem__)
            self._load[worker] += 1
            try:
                while True:
                    try:
                        return await self._run_on(worker, work, *args)
                    except VectorsMissing as missing:  # The work starts again, and the ledger has its calls.
                        await self._index.supply(partial(self._run_on, worker), missing.args)
            finally:
                self._load[worker] -= 1

    async def _run_on(self, worker: Any, work: Callable[..., Awaitable[T]], *args: Any) -> T:
        answer = asyncio.ensure_future(answer_of("rollout worker", worker.run.remote(PURPOSE.get(), work, *args)))
        try:
            # Under a rate limit a tree can take any time, so it has hung only if no call ends meanwhile.
            calls = None if self._ledger else 0
            while not (await asyncio.wait([answer], timeout=self._stall_s))[0]:
                if calls == (calls := await self._calls()):
                    raise ActorFault(f"the rollout worker gave no answer in {self._stall_s:g} s (cluster.stall_s)")
            return answer.result()
        finally:
            answer.cancel()

    async def map(
        self, work: Callable[..., Awaitable[T]], questions: Sequence[Question], *args: Any
    ) -> list[T | CallError]:
        """Run `work(env, question, *args)` for each question. A call that failed for good costs only its question."""
        return await together([self.run(attempt, work, question, self._config.oracle, *args) for question in questions])

    async def count_as_used(self, keys: list[str]) -> None:
        """Tell the ledger that these guessed calls were not wasted."""
        if self._ledger:
            await answer_of("ledger", self._ledger.count_as_used.remote(keys), self._stall_s)

    async def _calls(self) -> int:
        return await answer_of("ledger", self._ledger.calls.remote(), self._stall_s) if self._ledger else 0

    async def close(self) -> None:
        for worker in self._load:
            ray.kill(worker)
        if self._ledger:
            with suppress(ActorFault, OSError):
                patience = min(self._stall_s, self._config.llm.timeout_s)
                totals = await answer_of("ledger", self._ledger.close.remote(), patience)
                self.usage, self.guesses, self.spent = totals
            ray.kill(self._ledger)


@asynccontextmanager
async def start_workers(
    config: RolloutSettings, memory: Memory, run: StoragePath | None = None
) -> AsyncIterator[WorkerPool]:
    pool = WorkerPool(config, run)
    try:
        await pool.set_memory(memory)
        yield pool
    finally:
        await pool.close()
