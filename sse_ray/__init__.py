"""A biomedical multi-hop QA agent that learns when to retrieve, and the system that trains it."""

import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sse_ray.agent.agent import Agent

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
    from sse_ray.agent.agent import Agent
    from sse_ray.config.agents import configure

    return Agent.open(*configure(None if agent is None else os.fspath(agent), settings))
