"""The keys and values of prompts' prefixes, kept from one batch to the next."""

from collections import OrderedDict
from collections.abc import Sequence
from math import ceil

import torch
from torch import Tensor, nn

from sse_ray.proxy.packing import Pack, Tokens, pack


class PrefixCache:
    """A slot holds the keys and values of one prefix's last token. The least recently used gives way."""

    def __init__(self, size: int) -> None:
        self._size, self._slots, self._layers = size, OrderedDict[Tokens, int](), dict[nn.Module, list[Tensor]]()

    def clear(self) -> None:
        self._slots.clear()
        self._layers.clear()

    def begin(self, prompts: Sequence[Tokens]) -> "tuple[Pack, PrefixCache | None]":
        """Pack the tokens that must be computed: those with no slot, and each prompt's last.

        The cache comes with the pack, unless the prompts are too many for it and are packed whole.
        """
        if len((whole := pack(prompts)).tokens) > self._size:
            return whole, None
        prefixes = dict.fromkeys(prompt[:end] for prompt in sorted(prompts) for end in range(1, len(prompt) + 1))
        is_new = torch.tensor([prefix not in self._slots or prefix in prompts for prefix in prefixes])
        for prefix in sorted(prefixes, key=self._slots.__contains__, reverse=True):  # So none of these is evicted.
            if prefix not in self._slots:
                is_full = len(self._slots) == self._size
                self._slots[prefix] = self._slots.popitem(last=False)[1] if is_full else len(self._slots)
            self._slots.move_to_end(prefix)
        new_first = is_new.argsort(descending=True, stable=True)
        self._used = torch.tensor([self._slots[prefix] for prefix in prefixes])[new_first]
        return _reordered(whole, new_first, int(is_new.sum())), self

    def complete(self, layer: nn.Module, *keys_and_values: Tensor) -> list[Tensor]:
        """Store the new tokens' [1, heads, tokens, size], and return them followed by the kept tokens'."""
        if layer not in self._layers:
            self._layers[layer] = [new.new_empty(1, new.shape[1], self._size, new.shape[3]) for new in keys_and_values]
        return [
            kept.index_copy_(2, self._used[: new.shape[2]], new).index_select(2, self._used)
            for kept, new in zip(self._layers[layer], keys_and_values, strict=True)
        ]


def _reordered(whole: Pack, order: Tensor, count: int) -> Pack:
    """The same tokens in another order. Only the first `count` are computed, and the rest are only looked at."""
    block, places = whole.visible.shape[1], order.argsort()
    size = min(block, count)
    queries = order[torch.arange(size * ceil(count / size)).clamp(max=count - 1)].view(-1, size)
    visible = whole.visible.new_zeros(*queries.shape, len(order))
    visible.scatter_add_(2, places[whole.keys[queries // block]], whole.visible.flatten(0, 1)[queries])
    is_seen = visible.any(1)
    keys = is_seen.argsort(descending=True, stable=True)[:, : is_seen.sum(1).max()]
    visible = visible.take_along_dim(keys[:, None], 2)
    return Pack(whole.tokens[order[:count]], whole.positions[order], places[whole.last], keys, visible)
