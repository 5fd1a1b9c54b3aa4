"""The files behind a plug-in that is given by name: finding them, and importing them on any node."""

import ast
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module, invalidate_caches
from importlib.util import resolve_name
from pathlib import Path
from pkgutil import resolve_name as import_object
from typing import Any

from sse_ray.storage import cached, digest

_imported: dict[str, bytes] = {}
"""Each file as it was when this process last imported it."""


@dataclass(frozen=True)
class Sources:
    folder: Path | None
    """None for an installed package, which every node must have for itself."""
    files: dict[str, bytes]

    def load(self, name: str) -> Any:
        if not self.folder:
            return import_object(name)
        is_here = all(_content(self.folder / file) == content for file, content in self.files.items())
        if any(_imported.get(file, content) != content for file, content in self.files.items()):
            for file in self.files:  # Edited since, as happens between a notebook's cells.
                sys.modules.pop(file.removesuffix(".py").removesuffix("/__init__").replace("/", "."), None)
        _imported.update(self.files)
        sys.path.insert(0, folder := str(self.folder if is_here else folder_with(self.files)))
        invalidate_caches()
        try:
            return import_object(name)
        finally:
            sys.path.remove(folder)
            if folder not in sys.path:
                sys.path.append(folder)  # For what it imports later. At the end, it hides no other package.


def folder_with(files: dict[str, bytes]) -> Path:
    def write(folder: Path) -> None:
        for file, content in files.items():
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / file).write_bytes(content)

    return cached("plugins", digest(files), write)


def find_sources(module: str) -> Sources:
    """The module's file, and those in the same folder that it imports, directly or not."""
    for folder in (Path(entry).resolve() for entry in ["", *sys.path]):
        if any(is_users_file(folder / file) and (folder / file).is_file() for file in _files_of(module)[-2:]):
            break
    else:
        return Sources(None, {module: Path(import_module(module).__file__ or "").read_bytes()})
    files, pending = dict[str, bytes](), [module]
    while pending:
        for file in _files_of(pending.pop()):
            if file not in files and is_users_file(folder / file) and (content := _content(folder / file)) is not None:
                files[file] = content
                pending += _imports(file, content)
    return Sources(folder, dict(sorted(files.items())))


def is_users_file(file: str | Path) -> bool:
    """Neither Python's, nor an installed package's, nor ours."""
    path, others = Path(file), (sysconfig.get_path("stdlib"), str(Path(__file__).parents[1]))
    is_installed = {"site-packages", "dist-packages"} & set(path.parts) or str(file).startswith("<frozen")
    return not (is_installed or any(map(path.is_relative_to, others)))


def _files_of(module: str) -> list[str]:
    """Where it and the packages above it could be, outermost first."""
    parts = module.split(".")
    return ["/".join(parts[: depth + 1]) + ending for depth in range(len(parts)) for ending in ("/__init__.py", ".py")]


def _imports(file: str, content: bytes) -> Iterator[str]:
    package = ".".join(file.split("/")[:-1])
    for node in ast.walk(ast.parse(content, file)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)


def _content(file: Path) -> bytes | None:
    return file.read_bytes() if file.is_file() else None
