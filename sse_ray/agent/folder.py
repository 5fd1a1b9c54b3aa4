"""The agent folder: all that a trained agent is. It may be a stranger's, so it is data, and leads nowhere else."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from uuid import uuid4

from pydantic import BaseModel, Field, ValidationError

from sse_ray.errors import InputError, first_fault, first_line
from sse_ray.memory.memory import Memory
from sse_ray.storage import StoragePath, check_format, digest

FORMAT = 2
MANIFEST, TEMPLATES, MODEL = "agent.json", "templates.json", "model"
VOCABULARY, ALIASES, PROMPTS = "vocabulary.yaml", "aliases", "prompts"
HUB = "hf://"
REDIRECTION = re.compile(r'"(configuration_files|speculators_config|\w+_implementation(?=": (\{|"[^"]*/)))"')
"""The keys with which a model's config.json has Transformers or vLLM load other files, or kernels from the hub."""


class AgentManifest(BaseModel):
    format: int = FORMAT
    id: str = Field(default_factory=lambda: uuid4().hex)
    """New for each export, so that a copy of an older agent at the same address is never taken for this one."""
    settings: dict[str, Any]
    """A file is known by its name alone. Format 1 has its whole path."""
    graph_name: str
    graph_fingerprint: str
    trained_on: list[str]
    """A hash of each question that training or validation saw."""


@dataclass(frozen=True)
class AgentFolder:
    storage: StoragePath
    """On the hub, this names one commit, so that every node opens the same agent."""
    path: Path
    """The same folder on this node."""
    manifest: AgentManifest
    memory: Memory

    @property
    def model(self) -> Path:
        return self.path / MODEL


def copy_inputs(files: Mapping[str, Any], prompts: Mapping[str, str], storage: StoragePath) -> None:
    """Copy in the files that travel with an agent. `files` names them as the settings do."""
    aliases = files.get("aliases") or ()
    copies = {storage / VOCABULARY: files["vocabulary"]} if files.get("vocabulary") else {}
    for number, file in enumerate([aliases] if isinstance(aliases, str) else aliases):
        copies[storage / ALIASES / f"{number:02}{''.join(Path(file).suffixes[-2:])}"] = file
    for target, file in copies.items():
        target.write(Path(file).read_bytes())
    for name, text in prompts.items():
        (storage / PROMPTS / f"{name}.txt").write(f"{text}\n")


def copied_inputs(folder: Path) -> dict[str, Any]:
    """The settings that name what `copy_inputs` has put in a folder."""
    vocabulary, prompts = folder / VOCABULARY, folder / PROMPTS
    files = {
        "vocabulary": vocabulary.is_file() and str(vocabulary),
        "aliases": sorted(map(str, (folder / ALIASES).glob("[0-9]*"))),
        "prompts": prompts.is_dir() and prompts,
    }
    return {key: value for key, value in files.items() if value}


def finish_folder(storage: StoragePath, manifest: AgentManifest, memory: Memory) -> None:
    """Call once the rest is in place. A folder is an agent only when it has its manifest, which comes last."""
    without_history = Memory(tuple(replace(template, history=()) for template in memory.templates))
    (storage / TEMPLATES).write(without_history.to_json())  # The history quotes training questions.
    (storage / MANIFEST).write(manifest.model_dump_json(indent=1))


def open_folder(location: str | Path) -> AgentFolder:
    try:
        storage, path = _download(str(location)) if str(location).startswith(HUB) else _mirror(location)
        _check_links(path)
        text = (path / MANIFEST).read_bytes()
        check_format(storage, json.loads(text).get("format"), FORMAT)
        _check_model(path / MODEL)
        memory = Memory.from_json((path / TEMPLATES).read_bytes())
        return AgentFolder(storage, path, AgentManifest.model_validate_json(text), memory)
    except ValidationError as error:
        raise InputError(f"{location} is a damaged agent folder: {first_fault(error.errors())}") from None
    except (OSError, ValueError, AttributeError) as error:
        raise InputError(f"{location} is not an agent folder: {error}") from None


def _mirror(location: str | Path) -> tuple[StoragePath, Path]:
    storage = StoragePath.named(location)
    if not (storage / MANIFEST).exists() and (storage / "agent" / MANIFEST).exists():
        storage /= "agent"
    return storage, storage.mirror(digest((storage / MANIFEST).read())) if storage.is_remote else Path(storage.uri)


def _download(location: str) -> tuple[StoragePath, Path]:
    from huggingface_hub import hf_hub_download, snapshot_download

    name, _, revision = location.removeprefix(HUB).rstrip("/").partition("@")
    try:
        # The manifest comes first, so that a mistaken name does not fetch some other model's gigabytes.
        commit = Path(hf_hub_download(name, MANIFEST, revision=revision or None)).parent.name
        return StoragePath(f"{HUB}{name}@{commit}"), Path(snapshot_download(name, revision=commit))
    except Exception as error:  # The hub's client raises many unrelated kinds.
        raise InputError(
            f"{location} is not an agent that can be downloaded (a private one needs `hf auth login`): "
            f"{first_line(error)}"
        ) from None


def _check_links(folder: Path) -> None:
    for link in filter(Path.is_symlink, folder.rglob("*")):
        from huggingface_hub.constants import HF_HUB_CACHE

        downloads = Path(HF_HUB_CACHE).resolve()  # There, every file is a link to a blob.
        bounds = downloads if folder.resolve().is_relative_to(downloads) else folder.resolve()
        if not link.resolve().is_relative_to(bounds):
            raise InputError(f"{link} is a link that leaves the agent folder; put a copy of the file in its place")


def _check_model(model: Path) -> None:
    if (model / "adapter_config.json").exists():
        raise InputError(f"{model} holds an adapter, which names a model outside the agent folder")
    if found := REDIRECTION.search(json.dumps(json.loads((model / "config.json").read_bytes()))):
        raise InputError(f"{model / 'config.json'} sets {found[1]}, which can name code or files outside the folder")
