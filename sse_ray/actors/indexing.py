"""The dense index as a stage: Ray Data encodes its blocks across the cluster, and the driver's cache keeps them."""

import asyncio
import sys
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import cached_property
from typing import Any

import ray

from sse_ray.actors.cluster import TENSOR_ENV, ActorFault, actor, answer_of
from sse_ray.agent.environment import AgentEnv
from sse_ray.agent.settings import RoundSettings
from sse_ray.config.stages import RolloutSettings
from sse_ray.errors import InputError, first_line
from sse_ray.knowledge.linking import Linker
from sse_ray.knowledge.query import hops_in
from sse_ray.knowledge.sources import open_graph
from sse_ray.progress import Countdown, counted
from sse_ray.questions.question import Question
from sse_ray.retrieval.dense import kinds_searched
from sse_ray.retrieval.encoder import check_encoder, encoder_named
from sse_ray.retrieval.passages import Corpus
from sse_ray.retrieval.vectors import PASSAGES, TripletVectors, VectorFile, what_is_in
from sse_ray.roles.rules.reader import Reader

Say = Callable[[str], None]
OnWorker = Callable[..., Awaitable[Any]]
"""Runs `work(env, *args)` on one rollout worker."""
PROGRESS_S = 10
ENCODER_BYTES = 1.5e9


def to_stderr(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def build_index(config: RolloutSettings, say: Say, gpus: int = 0, questions: Sequence[Question] | None = None) -> None:
    """`complete_index`, for a caller with no event loop."""
    asyncio.run(complete_index(config, say, gpus, questions))


async def complete_index(
    config: RolloutSettings, say: Say, gpus: int = 0, questions: Sequence[Question] | None = None
) -> None:
    """Encode what is missing of the passages, and of the triplets that `questions`, or any question, can search.

    Every GPU that is free is used, and an autoscaling cluster is asked for `gpus`. With neither, the CPUs encode.
    """
    if config.without == "triplets" or config.retrieval.retriever == "closed_book":
        return
    kinds = {PASSAGES} if config.passages else set()
    if config.retrieval.retriever == "dense" and config.oracle in (None, "template"):
        kinds |= _kinds_needed(config, open_graph(config), questions)
    await _encode(config, list(map(IndexSources(config).checked_file, kinds)), say, gpus)


class IndexSources:
    """The triplets and the passages behind this node's vector files. Each is opened when it is first needed."""

    def __init__(self, settings: RoundSettings) -> None:
        self._settings, self._encoder = settings, encoder_named(settings.retrieval.encoder)

    def file(self, kind: int) -> VectorFile:
        return self._source(kind).file(kind)

    def checked_file(self, kind: int) -> VectorFile:
        (file := self.file(kind)).discard_damaged()
        return file

    def own_copy(self, file: VectorFile) -> VectorFile:
        if (own := self.file(file.kind)).folder.name != file.folder.name:
            raise InputError("the nodes have different copies of the graph, aliases, vocabulary, passages or encoder")
        return own

    def encode(self, file: VectorFile, block: range) -> bytes:
        return self._source(self.own_copy(file).kind).encode(block)

    def _source(self, kind: int) -> Corpus | TripletVectors:
        return self._corpus if kind == PASSAGES else self._triplets

    @cached_property
    def _corpus(self) -> Corpus:
        assert self._settings.passages
        return Corpus(self._settings.passages, self._encoder)

    @cached_property
    def _triplets(self) -> TripletVectors:
        return TripletVectors(open_graph(self._settings), self._encoder)


def _kinds_needed(config: RolloutSettings, linker: Linker, questions: Sequence[Question] | None) -> set[int]:
    """A model can ask for anything. Rules follow a question's pattern, or a template's, which waits until it is met."""
    texts = {question.request.text for question in questions or () if not question.request.passages}
    if questions is None or (texts and config.roles != "graph"):
        return kinds_searched(linker.graph.schema, ())
    patterns = {hops_in(reading.query.entities) for reading in map(Reader(linker).read, texts) if reading.query}
    return {kind for pattern in patterns for kind in kinds_searched(linker.graph.schema, pattern)}


async def _encode(config: RolloutSettings, files: list[VectorFile], say: Say, gpus: int = 0) -> None:
    if not (blocks := [(file, block) for file in files for block in file.missing()]):
        return
    check_encoder(config.retrieval.encoder)
    count, resources = _encoders(config, gpus)
    count, total = min(count, len(blocks)), sum(len(file.rows) for file in files)
    device, stall_s = "GPU" if resources["num_gpus"] else "CPU", config.cluster.stall_s
    # An actor runs the pipeline, so that one kill ends it and frees its GPUs, and Ray Data's logs stay in its own.
    pipeline = actor(Pipeline, runtime_env={"env_vars": TENSOR_ENV}).remote()
    running = asyncio.ensure_future(answer_of("index's encoder", pipeline.run.remote(config, blocks, count, resources)))
    try:
        countdown = Countdown(missing := sum(len(block) for _, block in blocks))
        done, moved = total - missing, time.monotonic()
        while True:
            before, done = done, total - sum(len(block) for file in files for block in file.missing())
            if done != before:
                moved = time.monotonic()
            if running.done():
                running.result()
                say(f"Dense index: {total:,} {what_is_in(files)} are encoded")
                return
            if time.monotonic() - moved > stall_s:
                raise ActorFault(f"no {device} encoded a block in {stall_s:g} s (cluster.stall_s)")
            left = countdown.advance(done - before)
            say(f"Dense index: {done:,}/{total:,} {what_is_in(files)}, on up to {counted(count, device)}{left}")
            await asyncio.wait([running], timeout=min(PROGRESS_S, stall_s))
    finally:
        running.cancel()
        ray.kill(pipeline)


def _encoders(config: RolloutSettings, gpus: int) -> tuple[int, dict[str, Any]]:
    """How many encoders to start, and what each asks of Ray."""
    free, cluster = ray.available_resources(), config.cluster
    if count := max(int(free.get("GPU", 0)), gpus):
        return count, {"num_cpus": 0, "num_gpus": 1}
    count = int(min(free.get("CPU", 0), free.get("memory", 0) / ENCODER_BYTES))
    if cluster.autoscaling:  # The nodes that the rollout workers will need can as well come now.
        count = max(count, int((cluster.workers or 1) * cluster.worker_cpus))
    # Workers that wait for the index may hold part of every CPU, and an encoder must not then wait for them.
    has_whole_cpu = cluster.autoscaling or free.get("CPU", 0) >= sum(node["Alive"] for node in ray.nodes())
    return max(count, 1), {"num_cpus": int(has_whole_cpu), "num_gpus": 0}


class Pipeline:
    async def run(
        self, config: RolloutSettings, blocks: list[tuple[VectorFile, range]], count: int, resources: dict[str, Any]
    ) -> None:
        from ray.data import ActorPoolStrategy, DataContext, from_items

        DataContext.get_current().raise_original_map_exception = True
        # Work starts with the first encoder that is up, and none queues for one that is slow.
        pool = ActorPoolStrategy(min_size=1, max_size=count, initial_size=count, max_tasks_in_flight_per_actor=2)
        numbers = from_items([{"number": number} for number in range(len(blocks))], override_num_blocks=len(blocks))
        encoded = numbers.map(BlockEncoder, fn_constructor_args=(config, blocks), compute=pool, **resources)
        try:
            for table in encoded.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
                for row in table.to_pylist():
                    file, block = blocks[row["number"]]
                    file.write(block, row["content"])
        except Exception as error:
            cause = getattr(error, "cause", error)  # Ray Data adds lines of its own advice to the message.
            if isinstance(cause, InputError | OSError):
                raise InputError(first_line(cause)) from None
            raise ActorFault(f"the index's encoder failed: {first_line(cause)}") from None


class BlockEncoder:
    def __init__(self, config: RolloutSettings, blocks: list[tuple[VectorFile, range]]) -> None:
        self._sources, self._blocks = IndexSources(config), blocks  # Ray would report a fault here as a mere death.

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        return row | {"content": self._sources.encode(*self._blocks[row["number"]])}


class IndexSupply:
    """Gives a rollout worker the vectors that its node lacks, encoding them first if the driver lacks them too."""

    def __init__(self, config: RolloutSettings) -> None:
        self._config, self._sources, self._turn = config, IndexSources(config), asyncio.Lock()
        self._wanted: dict[int, VectorFile] = {}

    async def supply(self, on_worker: OnWorker, kinds: Sequence[int]) -> None:
        for kind in set(kinds) - self._wanted.keys():  # Those that are asked for during one stage share the next.
            self._wanted[kind] = self._sources.checked_file(kind)
        async with self._turn:
            await _encode(self._config, list(self._wanted.values()), to_stderr)
            said = time.monotonic()
            for file in (self._wanted[kind] for kind in kinds):
                there, blocks = await on_worker(_missing_blocks, file)
                for number, block in enumerate(blocks):
                    await on_worker(_store_block, there, block, file.read(block))
                    if time.monotonic() - said > PROGRESS_S:
                        said = time.monotonic()
                        to_stderr(f"Dense index: {number + 1:,}/{len(blocks):,} blocks copied to a worker's node")


async def _missing_blocks(env: AgentEnv, file: VectorFile) -> tuple[VectorFile, list[range]]:
    own = IndexSources(env.settings).own_copy(file)
    return own, own.missing()


async def _store_block(_: AgentEnv, file: VectorFile, block: range, content: bytes) -> None:
    file.write(block, content)
