"""The same fp32 arithmetic through oneDNN. PyTorch's default, MKL, runs at half speed on AMD processors."""

from typing import Any

import torch
from torch import Tensor, nn


def use_onednn(model: nn.Module) -> None:
    """Switch the linear layers that hold fp32 weights on an AMD processor. On Intel's, MKL is the faster."""
    for module in model.modules():
        is_suited = type(module) is nn.Linear and module.weight.is_cpu and module.weight.dtype == torch.float32
        if is_suited and "AMD" in torch.cpu.get_capabilities()["cpu_name"]:
            module.__class__ = OneDnnLinear


def prepack_weights(model: nn.Module) -> None:
    """For inference alone, and again whenever the weights change: copy them into oneDNN's own layout.

    Otherwise each product rearranges its weight, which for a few tokens takes nearly as long as the arithmetic.
    """
    for module in model.modules():
        if isinstance(module, OneDnnLinear):
            module.prepacked = torch.ops.mkldnn._reorder_linear_weight(module.weight.detach())


class OneDnnLinear(nn.Linear):
    prepacked: Tensor | None = None

    def forward(self, input: Tensor) -> Tensor:
        if self.prepacked is not None:
            return _times_transposed(input, self.prepacked, self.bias)
        rows = input.flatten(0, -2).contiguous()  # With gaps between rows, the backward pass is 100 times slower.
        output = _Product.apply(rows, self.weight).unflatten(0, input.shape[:-1])
        return output if self.bias is None else output + self.bias


def _times_transposed(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(left, right, bias, "none", [], "")


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, input: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(input, weight)
        return _times_transposed(input, weight)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
        input, weight = ctx.saved_tensors
        return (
            _times_transposed(gradient, weight.T) if ctx.needs_input_grad[0] else None,
            _times_transposed(gradient.T, input.T) if ctx.needs_input_grad[1] else None,
        )
