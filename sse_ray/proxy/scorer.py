"""Many callers' prompts as few batches, never across a change of weights."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

from cachetools import LRUCache

from sse_ray.domain import Scores, State
from sse_ray.errors import InputError
from sse_ray.prompts import Folders
from sse_ray.proxy.numpy_llama import NumpyLlama
from sse_ray.proxy.prompt import Prompter, Tokens
from sse_ray.proxy.settings import ProxySettings

GATHER_S = 0.002
"""A batch starts once no caller has arrived for this long."""
FULL_BATCH, KEPT_SCORES = 256, 1 << 14
QUICK_STATES = 8


class Engine(Protocol):
    gpu_workers: int
    """How many processes can take weights by vLLM's broadcast. With none, weights are handed to `load`."""

    def score(self, prompts: Sequence[Tokens]) -> list[Scores]: ...
    def load(self, weights: Any) -> None: ...


def engine_name(settings: ProxySettings) -> str:
    """`auto` is the faster engine: vLLM on GPUs, and Transformers on a CPU."""
    if settings.scorer == "vllm" or (settings.scorer == "auto" and (settings.gpus or 0) > 1):
        return "vllm"
    if settings.scorer == "auto":
        return "vllm" if settings.gpus and find_spec("vllm") else "transformers"
    return settings.scorer


def check_engine(settings: ProxySettings) -> None:
    if engine_name(settings) == "vllm" and not find_spec("vllm"):
        raise InputError("proxy.scorer=vllm and proxy.gpus above 1 need vLLM, which is not installed")


def with_engine(settings: ProxySettings, has_gpu: bool) -> ProxySettings:
    """The same settings with the engine and its GPUs chosen, where the user left them open."""
    if settings.scorer == "learner":
        return settings.model_copy(update={"gpus": 0})
    if settings.gpus is None:
        gpus = 1 if settings.scorer == "transformers" else math.prod(settings.parallel_sizes())
        settings = settings.model_copy(update={"gpus": gpus if has_gpu else 0})
    return settings.model_copy(update={"scorer": engine_name(settings)})


def start_engine(folder: Path, settings: ProxySettings, trains: bool = False) -> Engine:
    """With `trains`, the engine makes room for new weights."""
    from sse_ray.proxy.engines import TransformersEngine, VllmEngine

    check_engine(settings)
    labels = Prompter(folder, settings.max_tokens).labels
    if engine_name(settings) == "vllm":
        return VllmEngine(folder, labels, settings, trains)
    return TransformersEngine(folder, labels, settings)


class Scorer:
    """The engine lives on one thread, so a batch and a reload can never overlap."""

    def __init__(self, start: Callable[[], Engine]) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._engine = self._thread.submit(start)
        self._waiting: list[tuple[Sequence[Tokens], asyncio.Future[list[Scores]]]] = []
        self._draining: asyncio.Task[None] | None = None
        self._known: LRUCache[Tokens, Scores] = LRUCache(KEPT_SCORES)

    async def ready(self) -> Engine:
        return await asyncio.wrap_future(self._engine)

    async def score(self, prompts: Sequence[Tokens]) -> list[Scores]:
        """Log-probabilities of the four actions, from weights at least as new as the last finished `reload`."""
        if all(prompt in self._known for prompt in prompts):
            return [self._known[prompt] for prompt in prompts]
        future: asyncio.Future[list[Scores]] = asyncio.get_running_loop().create_future()
        self._waiting.append((prompts, future))
        if not self._draining or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return await future

    async def reload(self, change: Callable[[Any], None]) -> None:
        """Run `change(engine)` between two batches."""
        self._known = LRUCache(KEPT_SCORES)  # A batch that is under way still holds the old one, and fills that.
        await asyncio.wrap_future(self._thread.submit(self._reload, change))

    def _reload(self, change: Callable[[Any], None]) -> None:
        try:
            change(self._engine.result())
        except Exception as error:
            # Half-loaded weights must never give a score.
            self._engine = Future()
            self._engine.set_exception(error)
            raise

    def _score(self, prompts: list[Tokens]) -> dict[Tokens, Scores]:
        return dict(zip(prompts, self._engine.result().score(prompts), strict=True)) if prompts else {}

    async def _drain(self) -> None:
        while self._waiting:
            seen = 0
            while seen < (seen := len(self._waiting)) < FULL_BATCH:
                await asyncio.sleep(GATHER_S)
            batch, self._waiting = [(prompts, future) for prompts, future in self._waiting if not future.done()], []
            known = self._known
            scores: dict[Tokens, Any] = {prompt: known.get(prompt) for prompts, _ in batch for prompt in prompts}
            scoring = asyncio.wrap_future(self._thread.submit(self._score, [key for key in scores if not scores[key]]))
            await asyncio.wait([scoring])
            if not (error := scoring.exception()):
                scores |= scoring.result()
                known.update(scores)
            for prompts, future in batch:
                if future.done():
                    continue
                if error:
                    future.set_exception(error)
                else:
                    future.set_result([scores[prompt] for prompt in prompts])


@dataclass(frozen=True)
class ProxyPolicy:
    prompter: Prompter
    score: Callable[[Sequence[Tokens]], Awaitable[list[Scores]]]

    async def probabilities(self, state: State) -> Scores:
        return tuple(map(math.exp, (await self.score_states([state]))[0]))

    async def score_states(self, states: Sequence[State]) -> list[Scores]:
        return await self.score([self.prompter(state) for state in states])


def local_policy(folder: Path, settings: ProxySettings, prompt_folders: Folders = None) -> ProxyPolicy:
    """The Proxy in this process. With `auto`, NumPy scores the first few states, and Transformers starts for more."""
    prompter, quick, scored = Prompter(folder, settings.max_tokens, prompt_folders), None, 0
    if settings.scorer in ("auto", "learner"):
        settings = settings.model_copy(update={"scorer": "transformers"})
        quick = NumpyLlama.open(folder, prompter.labels)
    scorer = cache(lambda: Scorer(partial(start_engine, folder, settings)))

    async def score(prompts: Sequence[Tokens]) -> list[Scores]:
        nonlocal scored
        scored += len(prompts)
        await asyncio.sleep(0)  # Callers that come together are all counted first, so a crowd never waits for NumPy.
        return list(map(quick.score, prompts)) if quick and scored <= QUICK_STATES else await scorer().score(prompts)

    return ProxyPolicy(prompter, score if quick else scorer().score)
