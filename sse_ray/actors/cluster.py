"""Joining a Ray cluster, seeing that a job can fit it, and waiting on actors without hanging."""

import asyncio
import logging
import os
import signal
from collections.abc import Awaitable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

import ray
from ray.exceptions import RayError, RayTaskError

from sse_ray.errors import InputError, SseRayError

T = TypeVar("T")
LOOPBACK_ENV = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "GLOO_SOCKET_IFNAME": "lo", "VLLM_HOST_IP": "127.0.0.1"}
"""Keeps a cluster of one machine off the network. Ray reads the first when it is imported."""
TENSOR_ENV = {
    # Tensors reuse freed memory. Otherwise a third of a CPU step goes on faulting in fresh pages.
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=17179869184",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
}


class ActorFault(SseRayError):
    """An actor died or hung. The stage can start again from what it has stored."""


class Need(NamedTuple):
    name: str
    number: int
    cpus: float
    gpus: float = 0


@contextmanager
def connected() -> Iterator[None]:
    """Use the cluster that this job was submitted to, or that RAY_ADDRESS names, or else start a private one."""
    if ray.is_initialized():
        yield
        return
    options: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.ERROR}
    if not os.environ.get("RAY_ADDRESS"):
        os.environ.update(LOOPBACK_ENV)
        ray._private.ray_constants.ENABLE_RAY_CLUSTER = False
        options |= {"address": "local", "include_dashboard": False, "object_store_memory": 2 << 30}
    on_terminate = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(**options)
        signal.signal(signal.SIGTERM, on_terminate)  # Ray's own handler prints a stack dump.
    except ConnectionError as error:
        raise InputError(f"RAY_ADDRESS={os.environ.get('RAY_ADDRESS')}: {error}") from None
    try:
        yield
    finally:
        ray.shutdown()


def actor(kind: type, cpus: float = 0, **options: Any) -> Any:
    """An asyncio actor of a plain class. One that needs no CPU stays beside the driver, safe from scaling down."""
    if not cpus:
        options["label_selector"] = {ray._raylet.RAY_NODE_ID_KEY: ray.get_runtime_context().get_node_id()}
    return ray.remote(num_cpus=cpus, max_concurrency=100_000, **options)(kind)


def gpus_now() -> float:
    return ray.cluster_resources().get("GPU", 0)


def check_fit(needs: Sequence[Need], autoscaling: bool) -> None:
    """Put each actor, largest first, on the nodes that the cluster has or can ever add."""
    nodes = [dict(node["Resources"]) for node in ray.nodes() if node["Alive"]]
    if config := ray._private.state.state.get_cluster_config():
        most = sum(need.number for need in needs)
        groups = [
            (dict(group.resources), most if group.max_count < 0 else group.max_count)
            for group in config.node_group_configs
        ]
        layouts = [nodes, [dict(resources) for resources, count in groups for _ in range(min(count, most))]]
    elif autoscaling:
        return
    else:
        layouts = [nodes]
    if not any(_fits(needs, layout) for layout in layouts):
        asked = ", ".join(
            f"{need.number} {need.name} of {need.cpus:g} CPU and {need.gpus:g} GPU" for need in needs if need.number
        )
        cpus, gpus = (max(sum(node.get(key, 0) for node in layout) for layout in layouts) for key in ("CPU", "GPU"))
        raise InputError(f"the job needs {asked}, but the cluster can give at most {cpus:g} CPU and {gpus:g} GPU")


def _fits(needs: Sequence[Need], layout: list[dict[str, float]]) -> bool:
    free = [[node.get("CPU", 0), node.get("GPU", 0)] for node in layout]
    for need in sorted(needs, key=lambda need: (-need.gpus, -need.cpus)):
        for _ in range(need.number):
            if not (
                node := next(
                    (each for each in free if each[0] >= need.cpus - 1e-9 and each[1] >= need.gpus - 1e-9), None
                )
            ):
                return False
            node[:] = node[0] - need.cpus, node[1] - need.gpus
    return True


async def answer_of(name: str, call: Awaitable[T], stall_s: float | None = None) -> T:
    """Await an actor's method. Our own errors arrive as they were raised; death and silence become an `ActorFault`."""
    try:
        async with asyncio.timeout(stall_s):
            return await call
    except RayTaskError as error:
        if isinstance(error.cause, SseRayError | OSError):
            raise error.cause from None
        raise ActorFault(f"the {name} failed: {last_line(error)}") from error
    except RayError as error:
        raise ActorFault(f"the {name} died") from error
    except TimeoutError:
        raise ActorFault(f"the {name} gave no answer in {stall_s:g} s (cluster.stall_s)") from None


def last_line(error: BaseException) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[-1]


def use_cores(sharers: int = 1) -> None:
    """Ray gives an actor one thread. The learner and the scorer take turns, so each can have all the cores."""
    import psutil
    import torch

    cores = min(psutil.cpu_count(logical=False) or 1, ray._private.utils.get_num_cpus())
    torch.set_num_threads(max(1, cores // sharers))
