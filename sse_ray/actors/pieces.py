"""Weights as small pieces in Ray's object store, for a scorer that cannot take them from GPU to GPU."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import ray
import torch
from torch import Tensor

PIECE_BYTES = 1 << 24


class Part(NamedTuple):
    """Some of one tensor's bytes."""

    name: str
    dtype: torch.dtype
    shape: torch.Size
    start: int
    content: Any
    """A reference into the object store, from which a scorer on the same node reads without a copy."""


def put_pieces(weights: Iterable[tuple[str, Tensor]]) -> Iterator[list[Part]]:
    piece, size = list[Part](), 0
    for name, tensor in weights:
        for number, chunk in enumerate(tensor.reshape(-1).view(torch.uint8).split(PIECE_BYTES)):
            if size + len(chunk) > PIECE_BYTES:
                yield piece
                piece, size = [], 0
            piece.append(Part(name, tensor.dtype, tensor.shape, number * PIECE_BYTES, ray.put(chunk.cpu().numpy())))
            size += len(chunk)
    yield piece


def get_weights(pieces: Iterable[list[Part]]) -> Iterator[tuple[str, Tensor]]:
    for piece in pieces:
        for part, array in zip(piece, ray.get([part.content for part in piece]), strict=True):
            size, end = part.shape.numel() * part.dtype.itemsize, part.start + len(array)
            if len(array) == size:
                whole = torch.from_numpy(array)
            else:
                whole = whole if part.start else torch.empty(size, dtype=torch.uint8)
                whole[part.start : end] = torch.from_numpy(array)
            if end == size:
                yield part.name, whole.view(part.dtype).view(part.shape)
