"""Files that are whole or absent, on a disk or in an object store, and the cache of what is derived from them."""

import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from sse_ray.errors import InputError

T = TypeVar("T")


def cache_dir() -> Path:
    import platformdirs  # Like the other libraries here, only when needed: the GPU benchmark runs without them.

    return Path(os.environ.get("SSE_RAY_CACHE") or platformdirs.user_cache_dir("sse-ray"))


def digest(*parts: object) -> str:
    import xxhash

    return xxhash.xxh3_128_hexdigest(repr(parts).encode())


def file_digest(path: Path) -> str:
    import xxhash

    if not path.is_file():
        raise InputError(f"{path}: no such file")
    state = xxhash.xxh3_128()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            state.update(block)
    return state.hexdigest()


def files_in(folder: Path) -> list[Path]:
    """In every subfolder too, but for hidden ones."""
    found = (file for file in folder.rglob("[!.]*") if file.is_file())
    return sorted(file for file in found if not any(part[0] == "." for part in file.relative_to(folder).parts))


def content_digest(path: Path) -> str:
    """Of a file, or of the names and contents of a folder's files."""
    if not path.is_dir():
        return file_digest(path)
    return digest([(str(file.relative_to(path)), file_digest(file)) for file in files_in(path)])


@contextmanager
def whole(path: Path) -> Iterator[Path]:
    """Yield a scratch path for a file or folder, which becomes `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as scratch:
        draft = Path(scratch) / path.name
        yield draft
        if draft.is_dir() and path.is_dir():
            shutil.move(path, Path(scratch) / ".replaced")
        draft.replace(path)


def cached(kind: str, key: str, build: Callable[[Path], object]) -> Path:
    """Return the cache's folder for `key`. If it is missing or damaged, one process builds it while the others wait."""
    folder = cache_dir() / kind / key
    listing = Path(f"{folder}.json")
    if not _is_intact(folder, listing):
        from filelock import FileLock

        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not _is_intact(folder, listing):
                with whole(folder) as draft:
                    draft.mkdir()
                    build(draft)
                files = {str(file.relative_to(folder)): file for file in folder.rglob("*") if file.is_file()}
                listing.write_text(
                    json.dumps([(name, _stamp(file), file_digest(file)) for name, file in files.items()])
                )
    return folder


def _is_intact(folder: Path, listing: Path) -> bool:
    """Whether each file is as it was built. One is read only if its size or time has changed."""
    try:
        files = json.loads(listing.read_bytes())
        return all(
            _stamp(folder / name) == stamp or file_digest(folder / name) == known for name, stamp, known in files
        )
    except (OSError, ValueError, TypeError):
        return False


def _stamp(file: Path) -> str:
    status = file.stat()
    return f"{status.st_size} {status.st_mtime_ns}"


def check_format(what: object, found: object, newest: int) -> None:
    if found not in range(1, newest + 1):
        raise InputError(f"{what} has format version {found}, and this release reads versions 1 to {newest}")


@dataclass(frozen=True)
class StoragePath:
    """A file or folder that every node can reach: a shared path, or a URI such as `s3://bucket/run`."""

    uri: str

    @classmethod
    def named(cls, location: str | Path) -> "StoragePath":
        """From what a user typed."""
        return cls(str(location) if "://" in str(location) else str(Path(location).expanduser().resolve()))

    def __truediv__(self, name: str) -> "StoragePath":
        return StoragePath(f"{self.uri.rstrip('/')}/{name}")

    def __str__(self) -> str:
        return self.uri

    @property
    def parent(self) -> "StoragePath":
        return StoragePath(self.uri.rstrip("/").rpartition("/")[0])

    @property
    def name(self) -> str:
        return self.uri.rstrip("/").rpartition("/")[2]

    @property
    def is_remote(self) -> bool:
        return "://" in self.uri

    def exists(self) -> bool:
        if not self.is_remote:
            return Path(self.uri).exists()
        system, path = self._locate()
        return system.get_file_info(path).type.name != "NotFound"

    def names(self) -> list[str]:
        from pyarrow.fs import FileSelector

        system, path = self._locate()
        found = system.get_file_info(FileSelector(path, allow_not_found=True))
        return sorted(info.base_name for info in found if not info.base_name.startswith("."))

    def read(self) -> bytes:
        if not self.is_remote:
            return Path(self.uri).read_bytes()
        system, path = self._locate()
        with system.open_input_stream(path, compression=None) as stream:
            return stream.read()

    def parsed(self, parse: Callable[[bytes], T]) -> T:
        try:
            return parse(self.read())
        except ValueError:  # Both json's errors and Pydantic's are.
            raise InputError(f"{self} is damaged: it is cut short, or is not what this release stores there") from None

    def write(self, content: str | bytes) -> None:
        with self.writing() as draft:
            draft.write_bytes(content.encode() if isinstance(content, str) else content)

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield a local path to write one file to. It arrives here whole, or not at all."""
        if self.is_remote:
            with tempfile.TemporaryDirectory() as scratch:
                yield Path(scratch) / "file"
                StoragePath(f"{scratch}/file")._copy_to(self)
        else:
            with whole(Path(self.uri)) as draft:
                yield draft

    @contextmanager
    def reading(self) -> Iterator[Path]:
        """Yield a local path that holds this file."""
        if self.is_remote:
            with tempfile.TemporaryDirectory() as scratch:
                self._copy_to(StoragePath(f"{scratch}/file"))
                yield Path(scratch) / "file"
        else:
            yield Path(self.uri)

    def mirror(self, version: str) -> Path:
        """A local folder with this one's content, which is downloaded once a node for each `version`."""
        if not self.is_remote:
            return Path(self.uri)
        return cached("mirrors", digest(self.uri, version), lambda folder: self._copy_to(StoragePath(str(folder))))

    def delete(self) -> None:
        system, path = self._locate()
        with suppress(FileNotFoundError):
            (system.delete_file if system.get_file_info(path).is_file else system.delete_dir)(path)

    def _copy_to(self, target: "StoragePath") -> None:
        from pyarrow.fs import copy_files

        (source_system, source), (target_system, path) = self._locate(), target._locate()
        copy_files(source, path, source_filesystem=source_system, destination_filesystem=target_system)

    def _locate(self) -> tuple[Any, str]:
        if not self.is_remote:
            return _file_system("file:///"), self.uri
        scheme, path = self.uri.split("://", 1)
        return _file_system(f"{scheme}://{path.split('/')[0]}"), path.rstrip("/")


@cache
def _file_system(root: str) -> Any:
    from pyarrow.fs import FileSystem, S3FileSystem

    if root.startswith("s3://") and (endpoint := os.environ.get("AWS_ENDPOINT_URL")):
        return S3FileSystem(endpoint_override=endpoint)  # Arrow would otherwise go to Amazon.
    return FileSystem.from_uri(root)[0]
