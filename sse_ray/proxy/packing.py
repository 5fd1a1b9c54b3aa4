"""Prompts as one run of tokens with no padding, in which every shared prefix stands once."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from math import ceil
from os.path import commonprefix
from typing import NamedTuple

import torch
from torch import Tensor

Tokens = tuple[int, ...]


class Pack(NamedTuple):
    """A prefix tree in depth-first order, cut into blocks for attention.

    All that a token may see lies in its own block or on the path to that block's first token. So attention costs
    the same for each token, however long the pack.
    """

    tokens: Tensor  # [tokens]
    positions: Tensor  # [tokens], and then those of any that a `PrefixCache` adds
    last: Tensor  # [prompts]: where each prompt ends
    keys: Tensor  # [blocks, keys]: the tokens that each block looks at
    visible: Tensor  # [blocks, block, keys]

    def to(self, device: torch.device) -> "Pack":
        return Pack(*(tensor.to(device, non_blocking=True) for tensor in self))


def pack(prompts: Sequence[Tokens]) -> Pack:
    block = 64 * max(1, max(map(len, prompts)) // 128)
    tokens, positions, ends, last = list[int](), list[int](), list[int](), [0] * len(prompts)
    path, previous, ancestors = list[int](), (), list[list[int]]()
    for at in sorted(range(len(prompts)), key=prompts.__getitem__):
        prompt, start = prompts[at], len(tokens)
        shared = _shared(previous, prompt)
        for token in path[shared:]:
            ends[token] = start
        path[shared:] = range(start, start + len(prompt) - shared)
        tokens += prompt[shared:]
        positions += range(shared, len(prompt))
        ends += [1 << 40] * (len(prompt) - shared)
        ancestors += [path[: positions[first]] for first in range(len(ancestors) * block, len(tokens), block)]
        last[at], previous = path[-1], prompt  # type: ignore[assignment]

    # A token is seen from itself up to the end of its subtree. Filler keys point past the end, and are never seen.
    count, width = len(tokens), 8 * ceil(max(map(len, ancestors)) / 8)
    queries = torch.arange(len(ancestors) * block).view(-1, block).clamp(max=count - 1)
    own = torch.arange(len(ancestors) * block).view(-1, block).clamp(max=count)
    before = torch.tensor([seen + [count] * (width - len(seen)) for seen in ancestors], dtype=torch.long)
    keys = torch.cat([before, own], dim=1)
    visible = (keys[:, None] <= queries[..., None]) & (queries[..., None] < torch.tensor([*ends, 0])[keys][:, None])
    return Pack(torch.tensor(tokens), torch.tensor(positions), torch.tensor(last), keys.clamp(max=count - 1), visible)


def micro_batches(prompts: Sequence[Tokens], budget: int, ranks: int = 1) -> list[list[int]]:
    """Cut the prompts' indices into groups of about equal packed size, near `budget`, and equally many for each rank.

    Sorting keeps shared prefixes together. A group is empty only if there are too few prompts to fill it.
    """
    order = sorted(range(len(prompts)), key=prompts.__getitem__)
    sizes = [len(now) - _shared(before, now) for before, now in pairwise([(), *(prompts[at] for at in order)])]
    total = sum(sizes)
    count = ranks * ceil(total / (budget * ranks))
    groups: list[list[int]] = [[] for _ in range(count)]
    for at, size, reached in zip(order, sizes, accumulate(sizes), strict=True):
        groups[min(count * (2 * reached - size) // (2 * total), count - 1)].append(at)
    return groups


def _shared(first: Tokens, second: Tokens) -> int:
    return len(commonprefix([first, second]))  # noqa: RUF071
