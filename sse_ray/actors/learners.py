"""The learner's ranks as Ray actors, and the group through which the driver calls them all."""

import asyncio
import gc
import os
import socket
from collections import deque
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import ray
from ray.util.placement_group import PlacementGroup

from sse_ray.actors.cluster import TENSOR_ENV, actor, answer_of, in_bundle, use_cores
from sse_ray.actors.scorer import RemoteScorer
from sse_ray.concurrency import together
from sse_ray.config.stages import TrainStage
from sse_ray.domain import Scores
from sse_ray.learner.batch import Batch, RankMemory, Update
from sse_ray.proxy.models import model_folder
from sse_ray.proxy.prompt import Prompter, Tokens
from sse_ray.storage import StoragePath


class LearnerRank:
    """One `Learner`, which takes its calls one at a time and in the order that they were sent."""

    def __init__(self, config: TrainStage, rank: int) -> None:
        gc.disable()  # Until `start` ends. A quarter of importing would go on looking for garbage, and find none.
        self._config, self._rank, self._host = config, rank, ray.util.get_node_ip_address()
        self._timeout = timedelta(seconds=config.cluster.stall_s + 60)  # The driver is the first to give up.
        self._broadcast: Callable[[], None] | None = None

    def open_store(self) -> tuple[str, int]:
        """Rank 0 keeps the store at which the ranks meet. Left to itself, torch would listen on every interface."""
        from torch.distributed import TCPStore  # type: ignore[attr-defined]

        listener = socket.create_server((self._host, 0), family=socket.getaddrinfo(self._host, None)[0][0])
        port = listener.getsockname()[1]
        self._store = TCPStore(
            self._host, port, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach()
        )
        return self._host, port

    def start(self, host: str, port: int, ranks_on_node: int) -> bool:
        """Return whether the weights are on a GPU."""
        import torch.distributed as dist

        from sse_ray.learner.engine import Learner

        config, ranks = self._config, self._config.learner.ranks
        os.environ.update(RANK=str(self._rank), WORLD_SIZE=str(ranks), MASTER_ADDR=host, MASTER_PORT=str(port))
        os.environ["LOCAL_RANK"] = "0"  # Ray shows each rank its own GPU alone.
        os.environ.setdefault("TORCH_NCCL_ASYNC_ERROR_HANDLING", "1")  # A collective that times out ends the rank.
        on_gpu = bool(config.learner.gpus) and os.environ.get("DS_ACCELERATOR") != "cpu"
        store = dist.TCPStore(host, port, timeout=self._timeout)  # type: ignore[attr-defined]
        backend = "nccl" if on_gpu else "gloo"
        dist.init_process_group(backend, store=store, rank=self._rank, world_size=ranks, timeout=self._timeout)
        folder = model_folder(config.proxy.model)
        self._learner = Learner(folder, Prompter(folder, config.proxy.max_tokens).labels, config.learner, config.seed)
        # Only now, or gloo's threads would each start a team of OpenMP threads as the weights load. With more of those
        # than cores, OpenMP sleeps after every operation, and an update on a CPU takes a fifth longer.
        use_cores(ranks_on_node)
        gc.collect()
        gc.freeze()
        gc.enable()
        return on_gpu

    def run(self, work: Callable[[Any], Any]) -> Any:
        return work(self._learner)

    def send_weights(self, scorer: Any, receivers: int) -> None:
        """All ranks gather, and rank 0 sends: by broadcast to vLLM's `receivers`, or with none in pieces."""

        def send(message: Any) -> None:
            ray.get(scorer.deliver.remote(message))

        if receivers:
            from sse_ray.proxy.broadcast import broadcaster

            weights = self._learner.weights
            self._broadcast = self._broadcast or broadcaster(weights, self._rank, self._host, receivers, send)
            self._broadcast()
        elif self._rank == 0:
            from sse_ray.actors.pieces import split_weights

            for piece in split_weights(self._learner.weights()):
                send(piece)
        else:
            deque(self._learner.weights(), 0)
        if self._rank == 0:
            send(None)


class LearnerGroup:
    """The methods of `Learner`, run on every rank. After a failure the group cannot be used again."""

    def __init__(self, config: TrainStage, group: PlacementGroup, bundles: range) -> None:
        learner, self._stall_s, self._turn = config.learner, config.cluster.stall_s, asyncio.Lock()
        options = {"num_gpus": learner.gpus or 0, "max_concurrency": 1, "runtime_env": {"env_vars": TENSOR_ENV}}
        self._ranks = [
            actor(LearnerRank, learner.cpus, **options, **in_bundle(group, bundle)).remote(config, rank)
            for rank, bundle in enumerate(bundles)
        ]
        node_of = ray.util.placement_group_table(group)["bundles_to_node_id"]
        self._nodes, self._on_gpu = [node_of[bundle] for bundle in bundles], False

    async def start(self) -> None:
        host, port = await answer_of("learner", self._ranks[0].open_store.remote(), self._stall_s)
        calls = [
            rank.start.remote(host, port, self._nodes.count(node))
            for rank, node in zip(self._ranks, self._nodes, strict=True)
        ]
        self._on_gpu = all(await self._answers(calls))

    async def update(self, batch: Batch, learning_rate: float) -> Update:
        return (await self._run(lambda learner: learner.update(batch, learning_rate)))[0]

    async def score(self, prompts: Sequence[Tokens], before_update: bool = False) -> list[Scores]:
        return (await self._run(lambda learner: learner.score(prompts, before_update)))[0]

    async def reset_optimizer(self) -> None:
        await self._run(lambda learner: learner.reset_optimizer())

    async def save(self, folder: StoragePath, with_optimizer: bool = True) -> None:
        await self._run(lambda learner: learner.save(folder, with_optimizer))

    async def restore(self, folder: StoragePath) -> None:
        await self._run(lambda learner: learner.restore(folder))

    async def export(self, folder: StoragePath) -> None:
        await self._run(lambda learner: learner.export(folder))

    async def peak_memory(self) -> RankMemory:
        peaks = await self._run(lambda learner: learner.peak_memory())
        return RankMemory(max(peak.gpu for peak in peaks), max(peak.host for peak in peaks))

    async def sync(self, scorer: RemoteScorer) -> None:
        """Give the scorer the learner's weights."""
        async with self._turn:
            receivers = await answer_of("scorer", scorer.actor.ready.remote(), self._stall_s) if self._on_gpu else 0
            reloading = answer_of("scorer", scorer.actor.reload.remote(bool(receivers)), self._stall_s)
            sending = self._answers([rank.send_weights.remote(scorer.actor, receivers) for rank in self._ranks])
            await together([reloading, sending])

    async def _run(self, work: Callable[[Any], Any]) -> list[Any]:
        async with self._turn:  # So that `stall_s` times this call alone, and not those before it.
            return await self._answers([rank.run.remote(work) for rank in self._ranks])

    async def _answers(self, calls: list[Any]) -> list[Any]:
        """The first rank to fail ends the wait, since the others may wait for it in a collective."""
        return await together([answer_of("learner", call, self._stall_s) for call in calls])
