"""Where a job's actors go, and whether the cluster can hold them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from math import prod

import ray

from sse_ray.actors.cluster import Need, answer_of, check_fit, gpus_now, in_words, nodes_now, reserved
from sse_ray.actors.learners import LearnerGroup
from sse_ray.actors.scorer import RemoteScorer, scorer_actor, scorer_need
from sse_ray.concurrency import together
from sse_ray.config import Config
from sse_ray.config.stages import TrainStage
from sse_ray.errors import InputError
from sse_ray.proxy.scorer import with_engine


def place_on_cluster(config: Config) -> Config:
    """Choose what was left to the hardware, and refuse a job that the cluster is known not to hold."""
    return _place(config)[0]


def describe_fit(config: Config) -> str:
    """What `place_on_cluster` found, as a sentence. It refuses the same jobs."""
    placed, checked = _place(config)
    needs = in_words(_needs(placed)[0])
    if checked:
        return f"The cluster can hold {needs}."
    return f"Not checked: whether the cluster can grow to hold {needs}. Its autoscaler's limits cannot be read here."


def _place(config: Config) -> tuple[Config, bool]:
    if config.stop_after:  # Nothing is trained, so the job asks for no GPU and needs no engine.
        placed = config.model_copy(update={"learner": config.learner.model_copy(update={"gpus": 0})})
        return placed, check_fit(_needs(placed)[0], config.cluster.autoscaling)
    gpus = int(gpus_now() >= 1) if config.learner.gpus is None else config.learner.gpus
    learner, proxy = config.learner.model_copy(update={"gpus": gpus}), with_engine(config.proxy, bool(gpus))
    if config.proxy.scorer == "auto" and not (gpus or proxy.gpus):  # On CPUs, a scorer would only add a copy.
        proxy = proxy.model_copy(update={"scorer": "learner"})
    placed = config.model_copy(update={"learner": learner, "proxy": proxy})
    if proxy.scorer == "vllm" and prod(proxy.parallel_sizes()) > 1 and not (gpus and proxy.gpus):
        raise InputError(
            "several vLLM workers can only be sent weights from GPU to GPU, so they and the learner need GPUs; "
            "to train without, set proxy.scorer=learner"
        )
    try:
        checked = [check_fit(needs, config.cluster.autoscaling) for needs in _needs(placed)]
        return placed, all(checked)
    except InputError:
        if not gpus or config.proxy.scorer != "auto" or config.proxy.gpus is not None:
            raise
    # With no GPU to spare for a scorer, the learner's ranks score between their updates.
    return _place(config.model_copy(update={"proxy": config.proxy.model_copy(update={"scorer": "learner"})}))


def _needs(config: Config) -> list[list[Need]]:
    """The actors that run together, for each stage. The largest stage comes first."""
    workers = Need("rollout worker", 0 if config.trees else config.cluster.workers or 1, config.cluster.worker_cpus)
    if config.stop_after:
        return [[workers]]
    return [[*_proxy_needs(config), *([workers] if config.is_proxy_led else [])], [workers]]


def _proxy_needs(config: TrainStage) -> list[Need]:
    learner = config.learner
    return [scorer_need(config.proxy), Need("learner rank", learner.ranks, learner.cpus, learner.gpus or 0)]


def can_start_beside_workers(config: Config) -> bool:
    """Whether the Proxy may load while trees are collected: it would hold no GPU, nor wait for a role model."""
    needs = [*_proxy_needs(config), *_needs(config)[-1]]
    is_brief = config.roles == "graph" and config.retrieval.retriever != "dense" and not config.passages
    has_room = sum(need.number * need.cpus for need in needs) <= ray.available_resources().get("CPU", 0)
    return is_brief and has_room and len(nodes_now()) == 1 and not any(need.gpus for need in needs)


@asynccontextmanager
async def start_proxy_actors(config: TrainStage) -> AsyncIterator[tuple[LearnerGroup, RemoteScorer | None]]:
    """The learner and the scorer of a placed job, both ready. Their GPUs are held only inside this block."""
    scoring, learning = needs = _proxy_needs(config)
    async with reserved(needs, config.cluster.nodes_wait_s) as group:
        learners = LearnerGroup(config, group, range(scoring.number, scoring.number + learning.number))
        scorer, starting = None, [learners.start()]
        if scoring.number:
            actor = scorer_actor(config.proxy, config.proxy.model, group, trains=True)
            scorer = RemoteScorer(actor, config.cluster.stall_s)
            starting.append(answer_of("scorer", actor.ready.remote(), config.cluster.stall_s))
        await together(starting)
        yield learners, scorer
