"""The Proxy's scorer as an actor, and the weights that reach it through the object store."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from math import exp
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ray

from sse_ray.actors.cluster import TENSOR_ENV, actor, answer_of, gpus_now, use_cores
from sse_ray.agent.folder import MODEL, open_folder
from sse_ray.domain import Scores, State
from sse_ray.proxy.models import model_folder
from sse_ray.proxy.prompt import Prompter, Tokens
from sse_ray.proxy.scorer import Engine, Scorer, start_engine
from sse_ray.proxy.settings import ProxySettings

if TYPE_CHECKING:
    from torch import Tensor

SCORER_CPUS = 0.25


class ScorerActor:
    def __init__(self, settings: ProxySettings, model: str, mailbox: Any = None) -> None:
        self._scorer = Scorer(partial(LearnerEngine, mailbox) if mailbox else partial(_start, model, settings))

    async def ready(self) -> None:
        await self._scorer.ready()

    async def score(self, prompts: Sequence[Tokens]) -> list[Scores]:
        return await self._scorer.score(prompts)

    async def load(self, parcels: list[Any]) -> None:
        await self._scorer.load(unpack(parcels))


def start_scorer(settings: ProxySettings, model: str, mailbox: Any = None) -> Any:
    """With a learner's `mailbox`, the actor only batches, and the learner's ranks score."""
    gpus = 0 if mailbox else min(gpus_now(), 1) if settings.gpus is None else settings.gpus
    kind = actor(ScorerActor, SCORER_CPUS, num_gpus=gpus, runtime_env={"env_vars": TENSOR_ENV})
    return kind.remote(settings, model, mailbox)


def _start(model: str, settings: ProxySettings) -> Engine:
    use_cores()
    return start_engine(_folder(model), settings)


def _folder(model: str, weights: bool = True) -> Path:
    """Each node fetches for itself a model that is in an object store, inside its agent folder."""
    return open_folder(model.removesuffix(MODEL)).model if "://" in model else model_folder(model, weights)


class LearnerEngine:
    """Scores on the learner's own ranks, between its updates. It needs no GPU of its own, and no weights are sent."""

    def __init__(self, mailbox: Any) -> None:
        self._mailbox = mailbox

    def score(self, prompts: Sequence[Tokens]) -> list[Scores]:
        return ray.get(self._mailbox.ask.remote("score", prompts))

    def load(self, weights: Any) -> None:
        raise NotImplementedError("the learner already has its weights")


def parcel(tensors: "Iterable[tuple[str, Tensor]]") -> list[Any]:
    """Put each tensor's bytes in the object store, from which a scorer on the same node reads them without a copy."""
    import torch

    return [(name, tensor.dtype, ray.put(tensor.cpu().view(torch.uint8).numpy())) for name, tensor in tensors]


def unpack(parcels: list[Any]) -> "Iterator[tuple[str, Tensor]]":
    import torch

    for start in range(0, len(parcels), 32):
        some = parcels[start : start + 32]
        for (name, dtype, _), array in zip(some, ray.get([ref for _, _, ref in some]), strict=True):
            yield name, torch.from_numpy(array).view(dtype)


@dataclass(frozen=True)
class RemoteProxy:
    """A policy that any worker can be handed."""

    actor: Any
    settings: ProxySettings
    model: str

    async def probabilities(self, state: State) -> Scores:
        prompt = _prompter(self.model, self.settings.max_tokens)(state)
        return tuple(map(exp, (await answer_of("scorer", self.actor.score.remote([prompt])))[0]))


@cache
def _prompter(model: str, max_tokens: int) -> Prompter:
    return Prompter(_folder(model, weights=False), max_tokens)
