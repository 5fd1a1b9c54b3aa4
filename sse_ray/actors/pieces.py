"""Weights as bounded pieces for Ray's object store, for a scorer that cannot take them from GPU to GPU."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

PIECE_BYTES = 1 << 26


class TensorBytes(NamedTuple):
    """Some of one tensor's bytes."""

    name: str
    dtype: torch.dtype
    shape: torch.Size
    start: int
    content: NDArray[np.uint8]
    """An array, since a scorer on the same node then reads it from the store without a copy."""


def split_weights(weights: Iterable[tuple[str, Tensor]]) -> Iterator[list[TensorBytes]]:
    piece, size = list[TensorBytes](), 0
    for name, tensor in weights:
        for number, chunk in enumerate(tensor.reshape(-1).view(torch.uint8).split(PIECE_BYTES)):
            if size + len(chunk) > PIECE_BYTES:
                yield piece
                piece, size = [], 0
            content = chunk.to("cpu", copy=True).numpy()  # A gathered tensor is valid only until the next.
            piece.append(TensorBytes(name, tensor.dtype, tensor.shape, number * PIECE_BYTES, content))
            size += len(chunk)
    yield piece


def join_weights(pieces: Iterable[list[TensorBytes]]) -> Iterator[tuple[str, Tensor]]:
    for part in chain.from_iterable(pieces):
        size, end = part.shape.numel() * part.dtype.itemsize, part.start + len(part.content)
        if len(part.content) == size:
            whole = torch.from_numpy(part.content)
        else:
            whole = whole if part.start else torch.empty(size, dtype=torch.uint8)
            whole[part.start : end] = torch.from_numpy(part.content)
        if end == size:
            yield part.name, whole.view(part.dtype).view(part.shape)
