"""A biomedical multi-hop QA agent that learns when to retrieve, and the system that trains it."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sse_ray.agent.agent import Agent
    from sse_ray.agent.answer import Answer
    from sse_ray.api import Evaluation, Run, evaluate, open_run, to_frame, train
    from sse_ray.domain import Entity, Triplet
    from sse_ray.errors import SseRayError
    from sse_ray.rollout.reward import RewardPath

    __version__: str

__all__ = ["evaluate", "load", "open_run", "to_frame", "train"]
__all__ += ["Agent", "Answer", "Entity", "Evaluation", "RewardPath", "Run", "SseRayError", "Triplet"]
_HOMES = {"Agent": "agent.agent", "Answer": "agent.answer", "RewardPath": "rollout.reward", "SseRayError": "errors"}
_HOMES |= {"Entity": "domain", "Triplet": "domain"}
"""The modules of the names that are not in `api`."""

# These libraries call out unless told otherwise, and read the setting when they are first imported.
for _name, _value in {
    "RAY_USAGE_STATS_ENABLED": "0",
    "VLLM_NO_USAGE_STATS": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "WANDB_ERROR_REPORTING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
}.items():
    os.environ.setdefault(_name, _value)


def load(agent: "str | os.PathLike[str] | None" = None, **settings: Any) -> "Agent":
    """Open an agent folder, or with none the fixed `kg` policy: `load("runs/quickstart/agent", graph="hpo").ask(…)`."""
    from dataclasses import replace

    from sse_ray.agent.agent import Agent
    from sse_ray.config import nest_all
    from sse_ray.config.agents import configure

    config, folder = configure(None if agent is None else os.fspath(agent), layer := nest_all(settings))
    return replace(Agent.open(config, folder), loaded_with=(folder.storage.uri if folder else None, layer))


def __getattr__(name: str) -> Any:
    """Names are imported when first used, so that `import sse_ray` is instant."""
    if name == "__version__":
        return import_module("importlib.metadata").version("sse-ray")
    if name not in __all__:
        raise AttributeError(f"module 'sse_ray' has no attribute {name!r}")
    return getattr(import_module(f"sse_ray.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__, "__version__"]
