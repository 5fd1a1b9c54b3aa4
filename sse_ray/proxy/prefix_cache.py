"""The keys and values of prompts' prefixes, kept from one batch to the next."""

from collections import OrderedDict
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from sse_ray.proxy.packing import Tokens


class PrefixCache:
    """A slot holds the keys and values of one prefix's last token. The least recently used gives way."""

    def __init__(self, size: int) -> None:
        self._size, self.slots, self._layers = size, OrderedDict[Tokens, int](), dict[nn.Module, list[Tensor]]()

    def begin(self, prompts: Sequence[Tokens]) -> "PrefixCache | None":
        """Mark the tokens of the prompts' pack that must be computed: those with no slot, and each prompt's last."""
        prefixes = dict.fromkeys(prompt[:end] for prompt in sorted(prompts) for end in range(1, len(prompt) + 1))
        if len(prefixes) > self._size:
            return None
        self.is_new = torch.tensor([prefix not in self.slots or prefix in prompts for prefix in prefixes])
        for prefix in sorted(prefixes, key=self.slots.__contains__, reverse=True):  # So none of these is evicted.
            if prefix not in self.slots:
                self.slots[prefix] = len(self.slots) if len(self.slots) < self._size else self.slots.popitem(False)[1]
            self.slots.move_to_end(prefix)
        self._used = torch.tensor([self.slots[prefix] for prefix in prefixes])
        return self

    def complete(self, layer: nn.Module, query: Tensor, *keys_and_values: Tensor) -> list[Tensor]:
        """From the new tokens' [1, heads, tokens, size] to the whole pack's. The other tokens' queries are zero."""
        if layer not in self._layers:
            self._layers[layer] = [_zeros_for(self._size, new) for new in keys_and_values]
        for kept, new in zip(self._layers[layer], keys_and_values, strict=True):
            kept[:, :, self._used[self.is_new]] = new
        queries = _zeros_for(len(self._used), query)
        queries[:, :, self.is_new] = query
        return [queries, *(kept[:, :, self._used] for kept in self._layers[layer])]


def _zeros_for(tokens: int, like: Tensor) -> Tensor:
    return like.new_zeros(1, like.shape[1], tokens, like.shape[3])
