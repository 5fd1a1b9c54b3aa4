"""The Proxy's scorer as an actor."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cache, partial
from math import exp
from pathlib import Path
from queue import Queue
from typing import Any

import ray
from ray.util.placement_group import PlacementGroup

from sse_ray.actors.cluster import (
    TENSOR_ENV,
    Need,
    actor,
    answer_of,
    check_fit,
    gpus_now,
    in_bundle,
    reserved,
    use_cores,
)
from sse_ray.agent.folder import MODEL, open_folder
from sse_ray.config.stages import ClusterSettings
from sse_ray.domain import Scores, State
from sse_ray.prompts import Folders
from sse_ray.proxy.models import model_folder
from sse_ray.proxy.prompt import Prompter, Tokens
from sse_ray.proxy.scorer import Engine, Scorer, check_engine, start_engine, with_engine
from sse_ray.proxy.settings import ProxySettings

SCORER_CPUS = 0.25


class ScorerActor:
    def __init__(self, settings: ProxySettings, model: str, trains: bool) -> None:
        self._scorer = Scorer(partial(start_engine_in_actor, settings, model, trains))
        self._incoming: Queue[Any] = Queue(1)

    async def ready(self) -> int:
        return (await self._scorer.ready()).gpu_workers

    async def score(self, prompts: Sequence[Tokens]) -> list[Scores]:
        return await self._scorer.score(prompts)

    async def reload(self, by_broadcast: bool) -> None:
        """Take new weights from what `deliver` is given, up to a None. Scores wait meanwhile."""
        from sse_ray.actors.pieces import join_weights

        messages = iter(self._incoming.get, None)
        if by_broadcast:
            await self._scorer.reload(lambda engine: engine.receive(messages))
        else:
            await self._scorer.reload(lambda engine: engine.load(join_weights(messages)))

    async def deliver(self, message: Any) -> None:
        """Returns once the engine has taken the message before, which holds the sender to the engine's pace."""
        await asyncio.to_thread(self._incoming.put, message)


@dataclass(frozen=True)
class RemoteScorer:
    actor: Any
    stall_s: float | None = None

    async def score(self, prompts: Sequence[Tokens]) -> list[Scores]:
        return await answer_of("scorer", self.actor.score.remote(prompts), self.stall_s)


def scorer_need(settings: ProxySettings) -> Need:
    """The scorer's bundles, which must come first in their placement group."""
    if settings.spans_nodes:
        return Need("scorer worker", int(settings.gpus or 0), SCORER_CPUS, 1)
    return Need("scorer", int(settings.scorer != "learner"), SCORER_CPUS, settings.gpus or 0)


def scorer_options(settings: ProxySettings) -> dict[str, Any]:
    """Ray's options for an actor that calls `start_engine_in_actor`."""
    if not settings.spans_nodes:
        return {"num_gpus": settings.gpus or 0, "runtime_env": {"env_vars": TENSOR_ENV}}
    # vLLM's own actors hold the GPUs. This one only looks at its node's, to choose kernels for them.
    bundles = ",".join(map(str, range(scorer_need(settings).number)))
    variables = {"VLLM_RAY_BUNDLE_INDICES": bundles, "RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1"}
    return {"num_gpus": 0, "runtime_env": {"env_vars": TENSOR_ENV | variables}}


def scorer_actor(settings: ProxySettings, model: str, group: PlacementGroup, trains: bool = False) -> Any:
    kind = actor(ScorerActor, SCORER_CPUS, **scorer_options(settings), **in_bundle(group, 0))
    return kind.remote(settings, model, trains)


def place_scorer(settings: ProxySettings) -> ProxySettings:
    """Choose the engine and its GPUs where there is no learner: in evaluation and serving."""
    scorer = "auto" if settings.scorer == "learner" else settings.scorer
    placed = with_engine(settings.model_copy(update={"scorer": scorer}), gpus_now() >= 1)
    check_engine(placed)
    return placed


@asynccontextmanager
async def start_scorer(
    settings: ProxySettings, model: str, cluster: ClusterSettings, prompts: Folders = None
) -> AsyncIterator["RemoteProxy"]:
    """A scorer on its own, whose weights never change."""
    settings = place_scorer(settings)
    check_fit(needs := [scorer_need(settings)], cluster.autoscaling)
    async with reserved(needs, cluster.nodes_wait_s) as group:
        yield RemoteProxy(scorer_actor(settings, model, group), settings, model, prompts)


def start_engine_in_actor(settings: ProxySettings, model: str, trains: bool = False) -> Engine:
    use_cores()
    if settings.spans_nodes:  # vLLM's actors read the model's files on their own nodes.
        group, fetch = ray.util.get_current_placement_group(), ray.remote(num_cpus=0)(_folder)
        ray.get([fetch.options(**in_bundle(group, at)).remote(model) for at in range(scorer_need(settings).number)])
    return start_engine(_folder(model), settings, trains)


def _folder(model: str, weights: bool = True) -> Path:
    """Each node fetches for itself a model that is in an object store, inside its agent folder."""
    return open_folder(model.removesuffix(MODEL)).model if "://" in model else model_folder(model, weights)


@dataclass(frozen=True)
class RemoteProxy:
    """A policy that any worker can be handed."""

    actor: Any
    settings: ProxySettings
    model: str
    prompts: Folders

    async def probabilities(self, state: State) -> Scores:
        prompt = _prompter(self.model, self.settings.max_tokens, self.prompts)(state)
        return tuple(map(exp, (await RemoteScorer(self.actor).score([prompt]))[0]))


@cache
def _prompter(model: str, max_tokens: int, prompts: Folders) -> Prompter:
    return Prompter(_folder(model, weights=False), max_tokens, prompts)
