"""A vLLM platform plugin that runs its Ray executor and its NCCL weight transfer on CPUs.

Only CUDA's streams and NCCL's wire are replaced. The wire is the TCP store at which the real group meets.
"""

import torch


def register():
    return f"{__name__}.Platform"


def install(folder):
    """Declare the plugin in `folder`, for processes that have it on their path."""
    (declared := folder / "fake_gpus-0.dist-info").mkdir()
    (declared / "METADATA").write_text("Name: fake-gpus\nVersion: 0\n")
    (declared / "entry_points.txt").write_text("[vllm.platform_plugins]\nfake = tests.actors.fake_gpus:register\n")


class Wire:
    def __init__(self, host, port, rank, world_size, device):
        from vllm.distributed.utils import StatelessProcessGroup

        self.group = StatelessProcessGroup.create(host, port, rank, world_size)

    def broadcast(self, tensor, src, stream):
        tensor.copy_(self.group.broadcast_obj(tensor, src))


def replace_nccl(*_):
    from vllm.distributed.weight_transfer import nccl_common

    nccl_common.stateless_init_process_group = Wire
    torch.accelerator.current_device_index = torch.cuda.current_stream = lambda: None
    torch.cuda.set_stream = lambda stream: None


class WorkerExtension:
    def act_as_gpu_worker(self):
        replace_nccl()
        self.model_runner._dummy_run(1)  # The CPU worker skips this warm-up, which makes the pipeline's buffers.


def __getattr__(name):
    """vLLM loads this module while its own platforms are still being imported."""
    if name != "Platform":
        raise AttributeError(name)
    from vllm.platforms.cpu import CpuPlatform

    return type("Platform", (CpuPlatform,), {"ray_device_key": "GPU"})
