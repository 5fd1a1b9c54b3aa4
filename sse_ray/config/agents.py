"""From an agent folder and the user's own settings to the configuration that `ask`, `eval` and `serve` use."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml

from sse_ray.agent.folder import HUB, AgentFolder, copied_inputs, open_folder
from sse_ray.agent.settings import RoundSettings
from sse_ray.config import GRAPH_KEYS, MODEL_KEYS, PATH_KEYS, PLUGIN_KEYS, Config, Layer, flatten, load_config, nest_all
from sse_ray.errors import InputError
from sse_ray.knowledge.formats.datasets import DATA_SETS
from sse_ray.knowledge.sources import file_fingerprint
from sse_ray.llm.settings import ROLES

Flat = dict[str, Any]
"""Settings by dotted key."""
LOOPBACK = ("localhost", "127.0.0.1", "::1")
LOCAL_SETTINGS = "agent-local.json"
"""In a run, beside its agent folder: the settings that the folder leaves behind, such as where the graph is."""
MODEL_FIELDS = dict.fromkeys(
    ("model", "api_base", "temperature", "reasoning_effort", "max_tokens", "usd_per_million"), True
)
STORED: dict[str, Any] = {
    **dict.fromkeys((*GRAPH_KEYS, "roles", "retrieval", "rounds", "branching_rounds", "later_rounds", "state"), True),
    **dict.fromkeys(("without", "seed", "passages", "questions", "split", "matching"), True),
    "proxy": {"model", "max_tokens"},
    "llm": {"system_prompt": True, "every_role": True, **MODEL_FIELDS, **dict.fromkeys(ROLES, MODEL_FIELDS)},
}
"""The settings that an agent folder keeps, and the only ones that are taken from one."""
NOT_FOR_ANSWERING = ("proxy.model", "questions", "matching.encoder")


def stored_settings(config: RoundSettings) -> dict[str, object]:
    return config.model_dump(mode="json", include=STORED)


def local_settings(settings: Layer) -> Flat:
    """Those that name a file, a server or code. A folder from someone else must not be able to choose them."""
    return {key: value for key, value in flatten(settings) if value not in (None, []) and _is_local(key, str(value))}


def _is_local(key: str, value: str) -> bool:
    if key in PATH_KEYS:
        return not (key in ("graph", "questions") and value in ("hpo", *DATA_SETS))
    if key in MODEL_KEYS:  # A hub's name is a path too, if there is such a folder.
        return value.startswith(("/", ".", "~")) or Path(value).exists()
    if key in PLUGIN_KEYS:
        return ":" in value
    return key.endswith("api_base") or "://" in value  # litellm takes an address in a model's name, too.


def without_paths(settings: Layer) -> dict[str, Any]:
    """The settings as an agent folder stores them. A file has only its name. An address, which may hold a key, none."""
    flat = dict(flatten(settings))
    for key, value in local_settings(settings).items():
        if isinstance(value, list):
            flat[key] = [f"./{Path(file).name}" for file in value]
        elif key not in PLUGIN_KEYS:
            flat[key] = f"./{Path(value).name}" if key in PATH_KEYS + MODEL_KEYS else "https://..."
    return nest_all(flat)


def brought_settings(folder: AgentFolder) -> tuple[Flat, Flat]:
    """The settings that a folder brings, and those that it was trained with and may not choose."""
    known = dict(flatten(stored_settings(Config())))
    stored = {key: value for key, value in flatten(folder.manifest.settings) if key in known}
    files, local = copied_inputs(folder.path), local_settings(stored)
    brought = {key: value for key, value in stored.items() if key not in local} | files
    return brought, {key: value for key, value in local.items() if key not in files}


def configure(agent: str | Path | None, *layers: Layer) -> tuple[Config, AgentFolder | None]:
    if agent is None:
        return load_config({"later_rounds": "policy"}, *layers), None
    folder = open_folder(agent)
    given = dict(flatten(load_config(*layers).model_dump(mode="json", exclude_unset=True)))
    settings, needed = brought_settings(folder)
    here = _settings_here(folder, settings)
    if "graph" in given and given["graph"] != (here | settings).get("graph"):
        needed = _without_graph(needed)
        settings.pop("graph", None)  # Or `load_config` would clear the vocabulary and aliases with it.
        if Path(given["graph"]).name != folder.manifest.graph_name and not _has_its_graph(folder, settings | given):
            settings = _without_graph(settings)
    settings |= {key: here[key] for key in needed if key in here}
    config = load_config(*layers, stored=nest_all(settings))
    if given.get("prompts") and "prompts" in settings:  # The user's files replace only their namesakes.
        own = config.prompts if isinstance(config.prompts, tuple) else (config.prompts,)
        config = config.model_copy(update={"prompts": (settings["prompts"], *own)})
    unused = (*NOT_FOR_ANSWERING, *(["llm."] if config.roles == "graph" else []))
    if missing := [key for key in needed if key not in settings | given and not key.startswith(unused)]:
        before = " ".join(f"{key}={str(needed[key]).removeprefix('./')}" for key in missing)
        wanted = " ".join("--graph FILE" if key == "graph" else f"{key}=..." for key in missing)
        raise InputError(f"{agent} was trained with {before}, which an agent folder does not hold; pass {wanted}")
    return config, folder


def _without_graph(settings: Flat) -> Flat:
    return {key: value for key, value in settings.items() if key.partition(".")[0] not in GRAPH_KEYS}


def _settings_here(folder: AgentFolder, brought: Flat) -> Flat:
    """The files and loopback servers that the agent was trained with, if this is the machine that trained it."""
    run, settings = folder.storage.parent, dict[str, Any]()
    if run.uri.startswith(HUB):
        return {}
    if (run / LOCAL_SETTINGS).exists():
        settings = (run / LOCAL_SETTINGS).parsed(json.loads)
    elif folder.manifest.format == 1:
        settings = local_settings(folder.manifest.settings)
    is_in_its_run = False
    with suppress(OSError, yaml.YAMLError, LookupError, TypeError):  # It may be any other program's file.
        is_in_its_run = str(yaml.safe_load((run / "config.yaml").read())["run_dir"]).rstrip("/") == run.uri
    files = {key: value for key, value in settings.items() if key in PATH_KEYS + MODEL_KEYS}
    if not is_in_its_run and not _has_its_graph(folder, brought | files):
        return {}
    return files | {
        key: address
        for key, address in settings.items()
        if key.endswith("api_base") and is_in_its_run and urlsplit(address).hostname in LOOPBACK
    }


def _has_its_graph(folder: AgentFolder, settings: Flat) -> bool:
    """Whether the settings name, by its real path, a file with the content that the agent was trained on."""
    graph = Path(str(settings.get("graph")))
    if not graph.is_file() or graph != graph.resolve():
        return False
    described = {key: value for key, value in settings.items() if key.startswith(("graph", "nodes", "columns."))}
    return file_fingerprint(load_config(stored=nest_all(described)), graph) == folder.manifest.graph_fingerprint
