"""The learner's ranks under Ray Train, taking orders from the driver so that the recipe stands in one place."""

import asyncio
import os
import tempfile
import threading
from collections import deque
from concurrent.futures import Future
from typing import Any

import ray

from sse_ray.actors.cluster import TENSOR_ENV, ActorFault, actor, answer_of, last_line, use_cores
from sse_ray.actors.scorer import parcel
from sse_ray.config import Config
from sse_ray.errors import SseRayError
from sse_ray.proxy.models import model_folder
from sse_ray.proxy.prompt import Prompter
from sse_ray.storage import StoragePath


class Mailbox:
    """Gives every rank the same orders in the same order."""

    def __init__(self, ranks: int) -> None:
        self._orders = [asyncio.Queue[tuple[Any, ...]]() for _ in range(ranks)]
        self._replies: asyncio.Queue[tuple[int, Any]] = asyncio.Queue()
        self._turn, self._ranks = asyncio.Lock(), list[Any]()

    async def ask(self, *order: Any) -> Any:
        """Return rank 0's reply once all have replied, or raise the first error."""
        async with self._turn:
            for queue in self._orders:
                queue.put_nowait(order)
            replies = {}
            for _ in self._orders:
                rank, replies[rank] = await self._replies.get()
                if isinstance(replies[rank], Exception):
                    raise replies[rank]
            return replies[0]

    async def join(self, rank: int, handle: Any) -> tuple[Any, ...]:
        self._ranks.append(handle)
        return await self._orders[rank].get()

    async def reply(self, rank: int, reply: Any) -> tuple[Any, ...]:
        self._replies.put_nowait((rank, reply))
        return await self._orders[rank].get()

    async def ranks(self) -> list[Any]:
        return self._ranks


class Rank:
    """The orders that a rank can take. Rank 0 alone writes and sends, but all must gather."""

    def __init__(self, config: Config) -> None:
        from sse_ray.learner.engine import Learner

        use_cores(ray.train.get_context().get_local_world_size())
        folder = model_folder(config.proxy.model)
        self._learner = Learner(folder, Prompter(folder, config.proxy.max_tokens).labels, config.learner, config.seed)
        self.update, self.score, self.reset_optimizer = (
            self._learner.update,
            self._learner.score,
            self._learner.reset_optimizer,
        )

    def ready(self) -> None:
        pass

    def publish(self, scorer: Any) -> None:
        if self._learner.rank:
            deque(self._learner.weights(), 0)
        else:
            ray.get(scorer.load.remote(parcel(self._learner.weights())))

    def save(self, what: str, place: StoragePath) -> None:
        (self._learner.export if what == "weights" else self._learner.save)(place)

    def restore(self, place: StoragePath) -> None:
        self._learner.restore(place)


def _take_orders(given: dict[str, Any]) -> None:
    mailbox, number, rank = given["mailbox"], ray.train.get_context().get_world_rank(), Rank(given["config"])
    name, *args = ray.get(mailbox.join.remote(number, ray.get_runtime_context().current_actor))
    while name != "stop":
        try:
            reply = getattr(rank, name)(*args)
        except (SseRayError, OSError) as error:
            reply = error
        name, *args = ray.get(mailbox.reply.remote(number, reply))


class Learners:
    def __init__(self, config: Config) -> None:
        self._stall_s = config.cluster.stall_s
        self.mailbox = actor(Mailbox).remote(config.learner.ranks)
        self._ended: Future[None] = Future()
        self._ended.set_running_or_notify_cancel()
        threading.Thread(target=self._fit, args=(config,), daemon=True).start()

    async def ask(self, *order: Any) -> Any:
        reply = asyncio.ensure_future(answer_of("learner", self.mailbox.ask.remote(*order), self._stall_s))
        try:
            await asyncio.wait([reply, asyncio.wrap_future(self._ended)], return_when=asyncio.FIRST_COMPLETED)
            if not reply.done():
                raise ActorFault(f"a learner rank failed: {self._failure}")
            return reply.result()
        finally:
            reply.cancel()

    async def close(self) -> None:
        """Ray Train frees the group's nodes once its ranks are gone."""
        try:
            for rank in await answer_of("learner", self.mailbox.ranks.remote(), 10):
                ray.kill(rank)
        except ActorFault:
            pass  # Ranks that lose their mailbox end by themselves.
        ray.kill(self.mailbox)
        await asyncio.wait([asyncio.wrap_future(self._ended)], timeout=30)

    def _fit(self, config: Config) -> None:
        self._failure = "it ended"
        try:
            os.environ["RAY_TRAIN_HEALTH_CHECK_INTERVAL_S"] = "0.5"
            from ray.train import RunConfig, ScalingConfig
            from ray.train.torch import TorchConfig, TorchTrainer

            learner = config.learner
            resources = {"CPU": learner.cpus} | ({"GPU": 1} if learner.gpus else {})
            with tempfile.TemporaryDirectory() as scratch:  # Ray Train's own records. Checkpoints are ours.
                TorchTrainer(
                    _take_orders,
                    train_loop_config={"mailbox": self.mailbox, "config": config},
                    torch_config=TorchConfig(timeout_s=round(config.cluster.stall_s) + 60),
                    scaling_config=ScalingConfig(
                        num_workers=learner.ranks, use_gpu=bool(learner.gpus), resources_per_worker=resources
                    ),
                    run_config=RunConfig(storage_path=scratch, worker_runtime_env={"env_vars": TENSOR_ENV}),
                ).fit()
        except Exception as error:
            self._failure = last_line(error)
        finally:
            self._ended.set_result(None)
