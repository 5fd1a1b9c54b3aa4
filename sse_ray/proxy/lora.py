"""LoRA whose merged weights are the ones that were trained, even in bf16.

bf16 keeps three digits, so adding a small update to a weight rounds much of it away. If the adapter ran beside the
weight, as it does in peft, the learner would train a policy that neither the scorer nor the exported agent has. So the
forward pass uses the merged and rounded weight, as full training uses the rounded copy of its fp32 weights.
"""

from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

SCALE = 2
"""LoRA's alpha over its rank."""


def add_lora(model: Any, rank: int) -> None:
    """Freeze the model, and adapt each of its linear layers but the output layer. Rank 0 does nothing."""
    if rank:
        model.requires_grad_(False)
        for name, layer in list(model.named_modules()):
            if isinstance(layer, nn.Linear | Conv1D) and layer is not model.get_output_embeddings():
                model.set_submodule(name, LoraLinear(layer, rank))


class LoraLinear(nn.Module):
    """Its parameters have peft's names, which stored checkpoints use."""

    def __init__(self, layer: Any, rank: int) -> None:
        super().__init__()
        self._transposed = isinstance(layer, Conv1D)  # GPT-2's kind of linear layer.
        inputs, outputs = (layer.nx, layer.nf) if self._transposed else (layer.in_features, layer.out_features)
        self.base_layer = layer
        self.lora_A: Any = nn.ModuleDict({"default": nn.Linear(inputs, rank, bias=False)}).to(layer.weight)
        self.lora_B: Any = nn.ModuleDict({"default": nn.Linear(rank, outputs, bias=False)}).to(layer.weight)
        nn.init.zeros_(self.get_parameter("lora_B.default.weight"))

    def forward(self, input: Tensor) -> Tensor:
        if input.dtype == torch.float32:  # Merging loses nothing here, and the layer may have a faster kernel.
            return self.base_layer(input) + SCALE * self.lora_B.default(self.lora_A.default(input))
        output = _MergedProduct.apply(input.flatten(0, -2), *self._matrices()).unflatten(0, input.shape[:-1])
        return output if self.base_layer.bias is None else output + self.base_layer.bias

    def merged(self) -> Tensor:
        """The weight of the plain layer that computes what this one does."""
        weight = _merge(*self._matrices())
        return weight.T if self._transposed else weight

    def _matrices(self) -> tuple[Tensor, Tensor, Tensor]:
        weight = self.base_layer.weight.T if self._transposed else self.base_layer.weight
        return weight, self.lora_A.default.weight, self.lora_B.default.weight


def _merge(weight: Tensor, down: Tensor, up: Tensor) -> Tensor:
    return torch.addmm(weight, up, down, alpha=SCALE)


class _MergedProduct(torch.autograd.Function):
    """The gradient is plain LoRA's, so the merged weight is not kept for the backward pass."""

    @staticmethod
    def forward(ctx: Any, input: Tensor, weight: Tensor, down: Tensor, up: Tensor) -> Tensor:
        ctx.save_for_backward(input, weight, down, up)  # [tokens, in], [out, in], [rank, in], [out, rank]
        return input @ _merge(weight, down, up).T

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, Tensor, Tensor]:
        input, weight, down, up = ctx.saved_tensors
        narrow = SCALE * (gradient @ up)
        return (gradient @ weight).addmm_(narrow, down), None, narrow.T @ input, gradient.T @ (SCALE * (input @ down.T))
