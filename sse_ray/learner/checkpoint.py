"""Checkpoints in torch's distributed format, of which each rank writes and reads only its own part.

ZeRO-3 flattens a parameter and gives each rank an equal slice of it. That is a one-dimensional `DTensor`, which torch
can load on any other number of ranks. A parameter's shape is kept in its key, as in `model.norm.weight [896]`.
"""

import io
import json
import pickle
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.checkpoint import filesystem, metadata
from torch.distributed.checkpoint.api import CheckpointException
from torch.distributed.checkpoint.planner import SavePlan
from torch.distributed.checkpoint.state_dict_loader import load
from torch.distributed.checkpoint.state_dict_saver import save
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Shard

from sse_ray.errors import InputError, first_line
from sse_ray.learner.shards import INDEX, SHARD_BYTES, bounded_groups, read_shards
from sse_ray.storage import StoragePath

WEIGHTS, OPTIMIZER, METADATA = "weights", "optimizer", ".metadata"


class Slice(NamedTuple):
    """A view of this rank's share of a flattened tensor, padded to the same length on every rank."""

    values: Tensor
    shape: torch.Size
    """The whole tensor's."""

    def span(self) -> range:
        """The places in the flattened tensor that this rank holds."""
        start = dist.get_rank() * len(self.values)
        return range(self.shape.numel())[start : start + len(self.values)]


class TrainingState(NamedTuple):
    weights: dict[str, Slice]
    """The trained parameters in fp32, by name."""
    moments: dict[str, Slice]
    """Adam's, as `exp_avg/NAME` and `exp_avg_sq/NAME`."""
    step: Tensor


def save_state(state: TrainingState, folder: StoragePath, with_optimizer: bool) -> None:
    _run(save, _distributed(state.weights), storage_writer=_Writer(folder / WEIGHTS))
    if with_optimizer:
        _run(save, _distributed(state.moments) | {"step": state.step}, storage_writer=_Writer(folder / OPTIMIZER))


def load_state(state: TrainingState, folder: StoragePath) -> None:
    """Fill `state` in place. A checkpoint with no optimizer leaves the moments and the step as they are."""
    if (folder / INDEX).exists():
        _load_whole_tensors(state, folder)
        return
    _load(_distributed(state.weights), folder / WEIGHTS)
    if (folder / OPTIMIZER / METADATA).exists():
        _load(_distributed(state.moments) | {"step": state.step}, folder / OPTIMIZER)


def read_weights(folder: StoragePath) -> Iterator[tuple[str, Tensor]]:
    """The trained parameters as whole tensors, in one process. With LoRA those are the adapters alone."""
    if (folder / INDEX).exists():
        for key, tensor in read_shards(folder):
            if key.startswith("weight/"):
                yield key.removeprefix("weight/"), tensor
        return
    stored = _Reader(folder / WEIGHTS).read_metadata().state_dict_metadata
    sizes = {key: description.size.numel() for key, description in stored.items()}
    # Every group reads from each rank's files, so large groups read them fewer times.
    for keys in bounded_groups(sizes, lambda key: 4 * sizes[key], 16 * SHARD_BYTES):
        tensors = {key: torch.empty(sizes[key]) for key in keys}
        _load(tensors, folder / WEIGHTS, no_dist=True)
        for key, tensor in tensors.items():
            name, shape = key.split(" ", 1)
            yield name, tensor.view(json.loads(shape))


def _load_whole_tensors(state: TrainingState, folder: StoragePath) -> None:
    """Release 0.2.0 stored whole tensors in safetensors files."""
    slices = {f"weight/{name}": part for name, part in state.weights.items()} | state.moments
    for key, tensor in read_shards(folder):
        if key == "step":
            state.step.copy_(tensor)
        else:
            span = slices[key].span()
            slices[key].values[: len(span)] = tensor.flatten()[span.start : span.stop]


def _distributed(slices: Mapping[str, Slice]) -> dict[str, Tensor]:
    assert dist.group.WORLD
    # A mesh on the slices' own device, since torch would copy offloaded slices to any other.
    mesh = DeviceMesh.from_group(dist.group.WORLD, next(iter(slices.values())).values.device.type)
    return {
        f"{name} {list(part.shape)}": DTensor.from_local(
            part.values[: len(part.span())], mesh, [Shard(0)], shape=torch.Size([part.shape.numel()]), stride=(1,)
        )
        for name, part in slices.items()
    }


def _load(tensors: dict[str, Tensor], folder: StoragePath, no_dist: bool = False) -> None:
    try:
        _run(load, tensors, storage_reader=_Reader(folder), no_dist=no_dist)
    except (RuntimeError, ValueError, EOFError, pickle.UnpicklingError) as error:
        raise InputError(f"{folder} is damaged, or is another model's: {first_line(error)}") from None


def _run(operation: Callable[..., object], tensors: dict[str, Tensor], **options: Any) -> None:
    """Torch tells every rank of any rank's failure. Raise that failure itself, such as a full disk's OSError."""
    try:
        operation(tensors, **options)
    except CheckpointException as error:
        cause, _ = next(iter(error.failures.values()))
        raise cause from None


class _Files(filesystem.FileSystem):
    """Torch's files as `StoragePath`s. Each is made in memory, as `torch.save` hides why a write failed."""

    @contextmanager
    def create_stream(self, path: Any, mode: str) -> Iterator[io.IOBase]:
        stream = _Buffer(path.read() if mode == "rb" else b"")
        yield stream
        if mode == "wb":
            path.write(stream.getvalue())

    def concat_path(self, path: Any, suffix: str) -> Any:
        return path / suffix.removesuffix(".tmp")

    def exists(self, path: Any) -> bool:
        return path.exists()

    def rename(self, path: Any, new_path: Any) -> None:
        """A file arrives whole and replaces any other, so torch's temporary file is written under its final name."""

    def rm_file(self, path: Any) -> None:
        """Torch removes a file only to rename another to it."""

    def mkdir(self, path: Any) -> None:
        """Writing a file makes its folder."""


class _Buffer(io.BytesIO):
    def close(self) -> None:
        """Torch closes a stream before its content is taken."""


class _Writer(filesystem.FileSystemWriter):
    def __init__(self, folder: Any) -> None:
        super().__init__("", sync_files=False, per_thread_copy_ahead=0)
        self.fs, self.path = _Files(), folder

    def storage_meta(self) -> None:
        """It would only record the folder's path, and a run may move."""

    def write_data(self, plan: SavePlan, planner: Any) -> torch.futures.Future[Any]:
        """Torch holds a copy of all that goes into one file, so a rank's part is cut into files of bounded size."""
        results = []
        for number, items in enumerate(
            bounded_groups(plan.items, lambda item: planner.resolve_data(item).nbytes, SHARD_BYTES)
        ):
            files = replace(plan.storage_data, prefix=f"{plan.storage_data.prefix}{number}_")
            results += super().write_data(replace(plan, items=items, storage_data=files), planner).wait()
        written = torch.futures.Future[Any]()
        written.set_result(results)
        return written


class _Reader(filesystem.FileSystemReader):
    def __init__(self, folder: Any) -> None:
        super().__init__("")
        self.fs, self.path = _Files(), folder
        try:
            self._metadata = _MetadataUnpickler(io.BytesIO((folder / METADATA).read())).load()
        except (EOFError, pickle.UnpicklingError) as error:
            raise InputError(f"{folder} is damaged: {first_line(error)}") from None

    def read_metadata(self, *_: Any, **__: Any) -> Any:
        return self._metadata


class _MetadataUnpickler(pickle.Unpickler):
    """Torch's metadata is a pickle. Allowing only what describes tensors keeps a checkpoint from running code."""

    MODULES = ("torch", "torch.serialization", metadata.__name__, filesystem.__name__)
    NAMES = (
        *("Metadata", "MetadataIndex", "TensorStorageMetadata", "ChunkStorageMetadata", "TensorProperties"),
        *("Size", "float32", "_get_layout", "_MEM_FORMAT_ENCODING", "_StorageInfo"),
    )

    def find_class(self, module: str, name: str) -> Any:
        if module not in self.MODULES or name not in self.NAMES:
            raise pickle.UnpicklingError(f"its metadata names {module}.{name}")
        return super().find_class(module, name)
