"""ZeRO-3 on one CPU rank, without the copies that only serve to add up several ranks' gradients.

DeepSpeed passes over each gradient six times before Adam reads it, which on a CPU can take as long as the backward
pass. This leaves two. It replaces parts of DeepSpeed's optimizer, so the tests compare the result with plain PyTorch.
"""

from typing import Any

import torch
from torch import Tensor

NORM_CHUNK = 1 << 20
"""A longer sum would lose digits in fp32."""


def skip_gradient_copies(optimizer: Any) -> None:
    def store_gradient(parameter: Tensor) -> None:
        if parameter.grad is not None:
            optimizer.partition_grads([parameter], [parameter.grad.flatten()])

    optimizer.reduce_independent_p_g_buckets_and_remove_grads = store_gradient
    optimizer.flatten = _joined
    optimizer.get_grad_norm_direct = lambda gradients, _: _norm(_joined(gradients))


def _joined(gradients: list[Tensor]) -> Tensor:
    """A group's gradients lie side by side in one buffer, so a view holds them all."""
    return gradients[0].as_strided([sum(map(len, gradients))], [1])


def _norm(gradient: Tensor) -> Tensor:
    return torch.stack([chunk @ chunk for chunk in gradient.split(NORM_CHUNK)]).double().sum().sqrt()
