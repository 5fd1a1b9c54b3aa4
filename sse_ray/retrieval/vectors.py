"""Vectors in the cache: a file for each kind of edge and one for the passages, each filled a block at a time."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, ClassVar

import numpy as np
from xxhash import xxh3_64_hexdigest

from sse_ray.errors import SseRayError
from sse_ray.knowledge.linking import Linker
from sse_ray.retrieval.encoder import Encoder, Vectors
from sse_ray.storage import cache_dir, digest

VECTORS, FLOAT_BYTES = "vectors.f32", 4
ALIASES_SHOWN = 2
BLOCK = 512
"""One batch on a GPU, and some seconds' work on a CPU. A kill loses only the blocks in hand."""
PASSAGES = -1
"""The `kind` of the passages' file. Any other is the number of a group of edges."""


class VectorsMissing(SseRayError):
    """Its arguments are the kinds whose vectors this node lacks."""


@dataclass(frozen=True)
class VectorFile:
    """A block is a range of rows. It is stored once there is an empty file named START-WIDTH-CHECKSUM.stored."""

    folder: Path
    kind: int
    rows: range

    encodes_missing: ClassVar[bool] = True
    """A rollout worker turns this off for its process, and leaves that work to the cluster."""

    @classmethod
    def named(cls, made_from: tuple[object, ...], kind: int, rows: range) -> "VectorFile":
        return cls(cache_dir().resolve() / "indexes" / digest(BLOCK, *made_from), kind, rows)

    def missing(self) -> list[range]:
        stored = {int(marker.name.partition("-")[0]) for marker in self._markers()}
        blocks = (self.rows[row : row + BLOCK] for row in range(0, len(self.rows), BLOCK))
        return [block for block in blocks if block.start not in stored]

    def discard_damaged(self) -> None:
        """Read every block. One that is not as it was written is then missing."""
        for marker in self._markers():
            start, width, checksum = marker.stem.split("-")
            block = self.rows[self.rows.index(int(start)) :][:BLOCK]
            with self._open(block, int(width)) as file:
                if xxh3_64_hexdigest(file.read(len(block) * int(width) * FLOAT_BYTES)) != checksum:
                    marker.unlink(missing_ok=True)

    def write(self, block: range, content: bytes) -> None:
        """Blocks can come in any order, and from several processes."""
        width = len(content) // len(block) // FLOAT_BYTES
        self.folder.mkdir(parents=True, exist_ok=True)
        with self._open(block, width) as file:
            file.write(content)
            file.flush()
            os.fsync(file)
        (self.folder / f"{block.start}-{width}-{xxh3_64_hexdigest(content)}.stored").touch()

    def read(self, block: range) -> bytes:
        return self.mapped()[self.rows.index(block.start) :][: len(block)].tobytes()

    def mapped(self) -> Vectors:
        """(rows, width), once no block is missing. The processes of a node share one copy."""
        width = int(next(self._markers()).name.split("-")[1])
        return np.memmap(self.folder / VECTORS, np.float32, "r", shape=(len(self.rows), width))

    def _markers(self) -> Iterator[Path]:
        return self.folder.glob("*-*-*.stored")

    def _open(self, block: range, width: int) -> BinaryIO:
        (self.folder / VECTORS).touch()
        file = (self.folder / VECTORS).open("r+b")
        file.seek(self.rows.index(block.start) * width * FLOAT_BYTES)
        return file


def what_is_in(files: Iterable[VectorFile]) -> str:
    return " and ".join(dict.fromkeys("passages" if file.kind == PASSAGES else "triplets" for file in files))


def encode_missing(files: list[VectorFile], encode: Callable[[range], bytes]) -> None:
    """In this process, with progress on standard error."""
    from tqdm import tqdm

    for file in files:
        file.discard_damaged()
    missing = [(file, block) for file in files for block in file.missing()]
    if missing and not VectorFile.encodes_missing:
        raise VectorsMissing(*{file.kind for file, _ in missing})
    total = sum(len(block) for _, block in missing)
    with tqdm(desc="Dense index", total=total, unit=f" {what_is_in(files)}", delay=1, mininterval=1) as bar:
        for file, block in missing:
            file.write(block, encode(block))
            bar.update(len(block))


class TripletVectors:
    """Hidden edges are encoded too, so that one index serves every seed."""

    def __init__(self, linker: Linker, encoder: Encoder) -> None:
        self._graph, self._linker, self._encoder = linker.graph, linker, encoder

    def file(self, number: int) -> VectorFile:
        kind = self._graph.schema.groups[number]
        made_from = (self._linker.fingerprint, self._encoder.fingerprint, kind, self.text(kind.start))
        return VectorFile.named(made_from, number, range(kind.start, kind.stop))

    def encode(self, block: range) -> bytes:
        return self._encoder.encode_once([self.text(edge) for edge in block]).astype(np.float32).tobytes()

    def text(self, edge: int) -> str:
        triplet, ends = self._graph.triplet(edge), self._graph.ends_of([edge])[0].tolist()
        aliases = dict(zip(self._graph.names(ends), map(self._linker.aliases.get, ends), strict=True))
        head, tail = (
            f"{end.name} ({', '.join(known[:ALIASES_SHOWN])})" if (known := aliases[end.name]) else end.name
            for end in (triplet.head, triplet.tail)
        )
        return f"{head} {self._graph.schema.vocabulary.relations[triplet.relation].phrase(triplet.subtype)} {tail}"
