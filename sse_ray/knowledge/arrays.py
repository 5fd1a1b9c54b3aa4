"""Arrays and tables on disk, which every process on a node maps rather than copies."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]


def save_arrays(folder: Path, **arrays: Ints) -> None:
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)


def map_array(folder: Path, name: str) -> Ints:
    return np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r"))


def save_table(path: Path, table: pa.Table) -> None:
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write(table.combine_chunks())


def map_table(path: Path) -> pa.Table:
    return pa.ipc.open_file(pa.memory_map(str(path))).read_all()
