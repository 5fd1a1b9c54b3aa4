"""The learner's side of vLLM's own weight transfer, which goes from GPU to GPU over NCCL."""

import socket
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from vllm.distributed.weight_transfer import ParamMeta, WeightSource, WeightTransferTrainerFactory
from vllm.distributed.weight_transfer.nccl_engine import NCCLTrainerInitInfo

Weights = Callable[[], Iterator[tuple[str, Tensor]]]
Send = Callable[[dict[str, Any]], None]


def broadcaster(weights: Weights, rank: int, host: str, receivers: int, send: Send) -> Callable[[], None]:
    """Return a function that all ranks call to transfer their weights. `send` reaches `VllmEngine.receive`."""
    with socket.create_server((host, 0)) as probe:
        port = probe.getsockname()[1]
    # Until a stream has been set, vLLM moves the thread to a new one, and DeepSpeed goes on using the default.
    torch.cuda.set_stream(torch.cuda.current_stream())
    # Packing would keep a gathered tensor past the next gather, and read it on another CUDA stream.
    info = NCCLTrainerInitInfo(master_address=host, master_port=port, world_size=1 + receivers, rank=rank, packed=False)
    return WeightTransferTrainerFactory.trainer_init(info, client=_Client(send), source=_Source(weights)).send_weights


@dataclass
class _Source(WeightSource):
    weights: Weights

    def __iter__(self) -> Iterator[tuple[str, Tensor]]:
        return self.weights()

    def metadata(self) -> list[ParamMeta]:
        return self._described

    @cached_property
    def _described(self) -> list[ParamMeta]:
        return [ParamMeta(name, tensor.dtype, tuple(tensor.shape)) for name, tensor in self]


@dataclass
class _Client:
    """The engine starts and finishes an update itself, so that no score can come between the two."""

    send: Send

    def init_weight_transfer_engine(self, init_info: dict[str, Any]) -> None:
        self.send({"init_info": init_info})

    def update_weights(self, update_info: dict[str, Any]) -> None:
        self.send({"update_info": update_info})

    def start_weight_update(self) -> None:
        pass

    def finish_weight_update(self) -> None:
        pass
