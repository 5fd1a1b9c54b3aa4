"""All that can be refused before any actor starts."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path

from sse_ray.actors.cluster import connected
from sse_ray.actors.placement import place_on_cluster
from sse_ray.agent.environment import check_role
from sse_ray.config import Config
from sse_ray.config.stages import CollectStage
from sse_ray.errors import InputError, InputErrors
from sse_ray.knowledge.formats.datasets import DATA_SETS
from sse_ray.llm.settings import ROLES, Role
from sse_ray.prompts import own_prompts
from sse_ray.proxy.models import LARGE, ModelShape, check_model, model_folder, model_shape
from sse_ray.proxy.prompt import Prompter
from sse_ray.proxy.scorer import check_engine
from sse_ray.retrieval.encoder import check_encoder
from sse_ray.settings import input_files
from sse_ray.training.dashboards import check_wandb

KNOWN_MODELS = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": ModelShape(134_515_008, 30, 576, 1536, 49_152),
    "Qwen/Qwen2.5-7B-Instruct": ModelShape(7_615_616_512, 28, 3584, 18_944, 152_064),
    "Qwen/Qwen2.5-72B-Instruct": ModelShape(72_706_203_648, 80, 8192, 29_568, 152_064),
    "meta-llama/Llama-3.1-8B-Instruct": ModelShape(8_030_261_248, 32, 4096, 14_336, 128_256),
    "meta-llama/Llama-3.1-70B-Instruct": ModelShape(70_553_706_496, 80, 8192, 28_672, 128_256),
}
"""The shipped jobs' models, as published. They are known to be usable as the Proxy, so they are not built to see."""
Check = Callable[[], object]
"""Raises an `InputError` if something is wrong."""


def check_job(config: Config, collects: bool, trains: bool) -> None:
    """Raise one error that names every problem.

    `collects`: the roles, their keys and the encoders will be used. `trains`: the Proxy will be loaded.
    """
    checks = list(offline_checks(config, collects, trains))
    if collects:
        checks += [partial(check_encoder, name) for name in encoders(config)]
    if trains:
        checks += [partial(check_proxy, config), partial(check_wandb, config)]
    if problems := problems_in(checks):
        # A job with no other problem meets this check when it is placed.
        raise InputErrors(*dict.fromkeys(problems + problems_in([partial(_check_cluster, config)])))


def problems_in(checks: Iterable[Check]) -> list[str]:
    problems = []
    for check in checks:
        try:
            check()
        except InputError as error:
            problems.append(str(error))
    return list(dict.fromkeys(problems))


def offline_checks(config: Config, collects: bool, trains: bool) -> Iterator[Check]:
    """The checks that need no download."""
    yield partial(_check_policy, config)
    yield partial(own_prompts, config.prompts)
    yield partial(_check_reward, config)
    if collects:
        yield from (partial(_check_file, source) for source in input_files(CollectStage, config).values())
        yield from (partial(check_role, config, role, config.budget.usd is not None) for role in roles_called(config))
    if trains:
        yield partial(check_engine, config.proxy)


def check_proxy(config: Config) -> None:
    name = config.proxy.model
    if name not in KNOWN_MODELS:
        check_model(name, config.proxy.max_tokens)
    is_small = name in KNOWN_MODELS and KNOWN_MODELS[name].parameters < LARGE
    Prompter(model_folder(name, weights=is_small), config.proxy.max_tokens, config.prompts)


def proxy_shape(name: str) -> ModelShape:
    return KNOWN_MODELS.get(name) or model_shape(name)


def connected_if_named() -> AbstractContextManager[None]:
    """A private cluster need not be started to see what it could hold."""
    return connected() if os.environ.get("RAY_ADDRESS") else nullcontext()


def roles_called(config: Config) -> tuple[Role, ...]:
    if config.roles == "direct":  # The Manager only writes templates.
        return ("manager", "dev") if config.memory.share else ("dev",)
    return ROLES if config.roles == "llm" else ()


def encoders(config: Config) -> list[str]:
    matching = [config.matching.encoder] if config.matching.threshold < 1 else []
    return list(dict.fromkeys([config.retrieval.encoder, *matching]))


def _check_cluster(config: Config) -> None:
    with connected_if_named():
        place_on_cluster(config)


def _check_policy(config: Config) -> None:
    if config.policy:
        raise InputError("policy= is for ask, eval and serve; leave it out, as training reports every fixed action")


def _check_reward(config: Config) -> None:
    if (function := config.reward.function) and not callable(function.target):
        raise InputError(f"reward.function: {function.name} is not a function")


def _check_file(source: str) -> None:
    if source not in ("hpo", *DATA_SETS) and not Path(source).exists():
        raise InputError(f"{source}: no such file")
