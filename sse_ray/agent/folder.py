"""The agent folder: all that a trained agent is. It holds data alone, so opening one runs no code from it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

from pydantic import BaseModel, Field, ValidationError

from sse_ray.errors import InputError, first_fault
from sse_ray.memory.memory import Memory
from sse_ray.storage import StoragePath, check_format, digest

FORMAT = 1
MANIFEST, TEMPLATES, MODEL = "agent.json", "templates.json", "model"


class Manifest(BaseModel):
    format: int = FORMAT
    id: str = Field(default_factory=lambda: uuid4().hex)
    """New for each export, so that a copy of an older agent at the same address is never taken for this one."""
    settings: dict[str, Any]
    graph_name: str
    graph_fingerprint: str
    trained_on: list[str]
    """A hash of each question that training or validation saw."""


@dataclass(frozen=True)
class AgentFolder:
    place: StoragePath
    path: Path
    """The same folder on this node."""
    manifest: Manifest
    memory: Memory

    @property
    def model(self) -> Path:
        return self.path / MODEL


def seal(place: StoragePath, manifest: Manifest, memory: Memory) -> None:
    """Call once the model is in place. A folder is an agent only when it has its manifest, which comes last."""
    (place / TEMPLATES).write(memory.to_json())
    (place / MANIFEST).write(manifest.model_dump_json(indent=1))


def open_folder(location: str | Path) -> AgentFolder:
    place = StoragePath.named(location)
    if not (place / MANIFEST).exists() and (place / "agent" / MANIFEST).exists():
        place /= "agent"
    try:
        text = (place / MANIFEST).read()
        check_format(place, json.loads(text).get("format"), FORMAT)
        path = place.mirror(digest(text))
        return AgentFolder(
            place, path, Manifest.model_validate_json(text), Memory.from_json((path / TEMPLATES).read_bytes())
        )
    except ValidationError as error:
        raise InputError(f"{place} is a damaged agent folder: {first_fault(error.errors())}") from None
    except (OSError, ValueError, AttributeError) as error:
        raise InputError(f"{place} is not an agent folder: {error}") from None
