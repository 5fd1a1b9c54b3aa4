"""From an agent folder and the user's own settings to the configuration that `ask`, `eval` and `serve` use."""

from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from sse_ray.agent.folder import AgentFolder, open_folder
from sse_ray.agent.settings import RoundSettings
from sse_ray.config import GRAPH_KEYS, Config, Layer, flatten, load_config
from sse_ray.errors import InputError
from sse_ray.llm.settings import ROLES

LOOPBACK = ("localhost", "127.0.0.1", "::1")
MODEL_FIELDS = dict.fromkeys(
    ("model", "api_base", "temperature", "reasoning_effort", "max_tokens", "usd_per_million"), True
)
STORED: dict[str, Any] = {
    **dict.fromkeys((*GRAPH_KEYS, "roles", "retrieval", "rounds", "branching_rounds", "later_rounds", "state"), True),
    **dict.fromkeys(("without", "seed", "questions", "split", "matching"), True),
    "proxy": {"model", "max_tokens"},
    "llm": {"system_prompt": True, "every_role": True, **MODEL_FIELDS, **dict.fromkeys(ROLES, MODEL_FIELDS)},
}
"""The settings that an agent folder keeps, and the only ones that are taken from one."""


def stored_settings(config: RoundSettings) -> dict[str, object]:
    return config.model_dump(mode="json", include=STORED)


def configure(agent: str | Path | None, *layers: Layer) -> tuple[Config, AgentFolder | None]:
    if agent is None:
        return load_config({"later_rounds": "policy"}, *layers), None
    folder = open_folder(agent)
    stored = stored_settings(load_config(stored=folder.manifest.settings))
    config = load_config(*layers, stored=stored)
    given = dict(flatten(load_config(*layers).model_dump(exclude_unset=True)))
    # A folder from someone else must not be able to send the user's keys and questions to a server of its choosing.
    for key, address in flatten(stored) if config.roles != "graph" else ():
        if key.endswith("api_base") and address and key not in given and urlsplit(address).hostname not in LOOPBACK:
            raise InputError(
                f"{folder.path} was trained with {key}={address}; pass that setting to use it, or {key}=null"
            )
    return config, folder
