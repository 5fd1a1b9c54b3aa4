"""Streams of named tensors as safetensors files, so that no process ever holds a whole model."""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from sse_ray.storage import StoragePath

T = TypeVar("T")
SHARD_BYTES = 1 << 28
INDEX = "model.safetensors.index.json"


def bounded_groups(items: Iterable[T], size: Callable[[T], int], limit: int) -> Iterator[list[T]]:
    """Runs of consecutive items. A run ends with the item that brings its size to `limit`."""
    group, total = list[T](), 0
    for item in items:
        group.append(item)
        if (total := total + size(item)) >= limit:
            yield group
            group, total = [], 0
    if group:
        yield group


def shards(tensors: Iterable[tuple[str, Tensor]]) -> Iterator[dict[str, Tensor]]:
    copies = ((name, tensor.to("cpu", copy=True).contiguous()) for name, tensor in tensors)
    return map(dict, bounded_groups(copies, lambda named: named[1].nbytes, SHARD_BYTES))


def write_shards(tensors: Iterable[tuple[str, Tensor]], folder: StoragePath) -> None:
    """Write the layout of a sharded Hugging Face model."""
    files, size = dict[str, str](), 0
    for number, shard in enumerate(shards(tensors), 1):
        name = f"model-{number:05}.safetensors"
        with (folder / name).writing() as file:
            try:
                save_file(shard, file, {"format": "pt"})
            except SafetensorError as error:  # A full disk, for one.
                raise OSError(f"{folder / name}: {error}") from None
            file.chmod(file.parent.parent.stat().st_mode & 0o666)  # It is written for its owner alone.
        files |= dict.fromkeys(shard, name)
        size += sum(tensor.nbytes for tensor in shard.values())
    (folder / INDEX).write(json.dumps({"metadata": {"total_size": size}, "weight_map": files}))


def read_shards(folder: StoragePath) -> Iterator[tuple[str, Tensor]]:
    for name in dict.fromkeys(json.loads((folder / INDEX).read())["weight_map"].values()):
        with (folder / name).reading() as file, safe_open(file, "pt") as tensors:
            yield from ((key, tensors.get_tensor(key)) for key in tensors.keys())  # noqa: SIM118
