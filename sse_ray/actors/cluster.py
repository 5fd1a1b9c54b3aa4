"""Joining a Ray cluster, seeing that a job can fit it, and waiting on actors without hanging."""

import asyncio
import logging
import os
import signal
import socket
from collections.abc import AsyncIterator, Awaitable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlsplit

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.placement_group import PlacementGroup
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from sse_ray.actors.autoscaler import Limits, read_limits
from sse_ray.errors import InputError, SseRayError
from sse_ray.progress import counted

T = TypeVar("T")
HEAD = "node:__internal_head__"
QUIET_WAIT_S, CONNECT_S = 3, 5
LOOPBACK_ENV = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "VLLM_HOST_IP": "127.0.0.1",
}
"""Keeps a cluster of one machine off the network. Ray reads the first when it is imported."""
OWN_GPUS_ENV = {"RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "1"}
"""Without this, Ray lets an actor that asks for no GPU see all those of its node."""
TENSOR_ENV = OWN_GPUS_ENV | {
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
    if address := os.environ.get("RAY_ADDRESS"):
        if address.startswith(("http://", "https://")):
            raise InputError(f"RAY_ADDRESS={address} is a job server's address; use `sse-ray submit`, or unset it")
        check_address(address)
    else:
        os.environ.update(LOOPBACK_ENV)
        ray._private.ray_constants.ENABLE_RAY_CLUSTER = False
        options |= {"address": "local", "include_dashboard": False, "object_store_memory": 2 << 30}
    on_terminate = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(**options)
        if signal.getsignal(signal.SIGTERM) is not on_terminate:  # Ray's own prints a stack dump.
            signal.signal(signal.SIGTERM, on_terminate)
    except ConnectionError as error:
        raise InputError(f"RAY_ADDRESS={address}: {error}") from None
    try:
        yield
    finally:
        ray.shutdown()


def check_address(address: str) -> None:
    """Ray would try a dead head for minutes, in silence. It reports a dead job server at once."""
    try:
        head = address if "://" in address else ray._private.services.canonicalize_bootstrap_address(address)
        if head and not head.startswith(("http://", "https://")):
            url = urlsplit("//" + head.removeprefix("ray://"))
            socket.create_connection((url.hostname, url.port), CONNECT_S).close()
    except (OSError, ValueError) as error:
        raise InputError(f"no Ray answers at RAY_ADDRESS={address} ({error}); unset it to use this machine") from None


def actor(kind: type, cpus: float = 0, **options: Any) -> Any:
    """An asyncio actor of a plain class. One that needs no CPU stays beside the driver, safe from scaling down."""
    if not cpus and "scheduling_strategy" not in options:
        options["label_selector"] = {ray._raylet.RAY_NODE_ID_KEY: ray.get_runtime_context().get_node_id()}
    runtime_env = options.pop("runtime_env", {})
    runtime_env = runtime_env | {"env_vars": OWN_GPUS_ENV | runtime_env.get("env_vars", {})}
    return ray.remote(**{"max_concurrency": 100_000} | options, num_cpus=cpus, runtime_env=runtime_env)(kind)


def gpus_now() -> float:
    return sum(node.get("GPU", 0) for node in nodes_now())


def nodes_now() -> list[dict[str, float]]:
    """Each node's resources. Before Ray is joined, those of the one node that a private cluster would have."""
    if ray.is_initialized():
        return [node["Resources"] for node in ray.nodes() if node["Alive"]]
    nvidia = ray._private.accelerators.NvidiaGPUAcceleratorManager
    gpus, visible = nvidia.get_current_node_num_accelerators(), nvidia.get_current_process_visible_accelerator_ids()
    return [{"CPU": ray._private.utils.get_num_cpus(), "GPU": gpus if visible is None else min(gpus, len(visible))}]


def check_fit(needs: Sequence[Need], autoscaling: bool) -> bool:
    """Refuse actors that the cluster can never hold at once. Return False where that cannot be known."""
    nodes = nodes_now()
    if _nodes_used(needs, nodes) is not None:
        return True
    limits = read_limits(most=sum(need.number for need in needs)) if ray.is_initialized() else Limits([], 0)
    if limits is None and autoscaling:
        return False
    if limits and limits.workers:
        nodes = [node for node in nodes if HEAD in node] + limits.workers
        used = _nodes_used(needs, nodes)
        if used is not None and sum(HEAD not in node for node in used) <= limits.at_once:
            return True
        nodes = nodes[: 1 + limits.at_once]
    cpus, gpus = (sum(node.get(key, 0) for node in nodes) for key in ("CPU", "GPU"))
    advice = "" if limits else "; if it can add nodes, set cluster.autoscaling=true"
    raise InputError(
        f"the job needs {in_words(needs)}, but the cluster can give at most "
        f"{cpus:g} CPU and {gpus:g} GPU, on {counted(len(nodes), 'node')}{advice}"
    )


def in_words(needs: Sequence[Need]) -> str:
    wanted = (need for need in needs if need.number)
    return ", ".join(f"{counted(need.number, need.name)} of {need.cpus:g} CPU and {need.gpus:g} GPU" for need in wanted)


def _nodes_used(needs: Sequence[Need], nodes: list[dict[str, float]]) -> list[dict[str, float]] | None:
    """Put each actor, largest first, on the first node with room. None if one finds no room."""
    free, used = [(node.get("CPU", 0), node.get("GPU", 0)) for node in nodes], set()
    for need in sorted(needs, key=lambda need: (-need.gpus, -need.cpus)):
        for _ in range(need.number):
            left = [(cpus - need.cpus, gpus - need.gpus) for cpus, gpus in free]
            at = next((at for at, room in enumerate(left) if min(room) > -1e-9), None)
            if at is None:
                return None
            free[at] = left[at]
            used.add(at)
    return [nodes[at] for at in used]


@asynccontextmanager
async def reserved(needs: Sequence[Need], wait_s: float) -> AsyncIterator[PlacementGroup]:
    """Hold one bundle for each actor, all or none. Leaving ends the actors in them and gives the nodes back."""
    group = ray.util.placement_group(bundles(needs))
    ready = asyncio.ensure_future(group.ready())
    try:
        if not (await asyncio.wait([ready], timeout=min(QUIET_WAIT_S, wait_s)))[0]:
            print(f"Waiting up to {wait_s:g} s for nodes with room for {in_words(needs)}", flush=True)
            if not (await asyncio.wait([ready], timeout=max(wait_s - QUIET_WAIT_S, 0)))[0]:
                raise SseRayError(
                    f"no nodes had room for {in_words(needs)} in {wait_s:g} s (cluster.nodes_wait_s); see `ray status`"
                )
        yield group
    finally:
        ready.cancel()
        ray.util.remove_placement_group(group)


def bundles(needs: Sequence[Need]) -> list[dict[str, float]]:
    # Ray refuses an empty bundle.
    return [{"CPU": max(need.cpus, 0.001), "GPU": need.gpus} for need in needs for _ in range(need.number)]


def in_bundle(group: PlacementGroup, bundle: int) -> dict[str, Any]:
    return {"scheduling_strategy": PlacementGroupSchedulingStrategy(group, bundle)}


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
