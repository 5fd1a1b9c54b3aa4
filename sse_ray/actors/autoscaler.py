"""How far a cluster can grow. Ray does not publish that, so it is read where the autoscaler itself reads it."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import ray
import yaml

NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


class Limits(NamedTuple):
    workers: list[dict[str, float]]
    """The resources of each worker node that may be started, largest first. A fixed cluster has none."""
    at_once: int


def read_limits(most: int) -> Limits | None:
    """List at most `most` nodes of each type. None means that the limits cannot be seen from this process."""
    try:
        config = _config()
    except OSError:
        return None
    if config is None:
        return None
    workers, count = list[dict[str, float]](), config.get("max_workers", most)
    for kind in config.get("available_node_types", {}).values():
        if number := min(kind.get("max_workers", count), most):
            if "CPU" not in kind.get("resources", {}):  # The local provider learns a node's size only as it joins.
                return None
            workers += [kind["resources"]] * number
    return Limits(sorted(workers, key=lambda node: (-node.get("GPU", 0), -node["CPU"])), count)


def _config() -> dict[str, Any] | None:
    """The head's monitor process names the autoscaler's file, or none in a fixed cluster. KubeRay's runs elsewhere."""
    ours = f"--logs-dir={ray._private.worker._global_node.get_logs_dir_path()}"
    for process in psutil.process_iter(["cmdline"]):
        words = process.info["cmdline"] or []
        if ours in words and any(word.endswith("/monitor.py") for word in words):
            file = dict(word.partition("=")[::2] for word in words).get("--autoscaling-config")
            return yaml.safe_load(Path(file).expanduser().read_bytes()) if file else {}
    return _ray_cluster_config() if "RAY_CLUSTER_NAME" in os.environ else None


def _ray_cluster_config() -> dict[str, Any]:
    """With autoscaling on, KubeRay lets the head pod read its own RayCluster."""
    from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr
    from ray.autoscaler._private.kuberay.node_provider import KubernetesHttpApiClient

    resource = KubernetesHttpApiClient(NAMESPACE.read_text()).get(f"rayclusters/{os.environ['RAY_CLUSTER_NAME']}")
    return _derive_autoscaling_config_from_ray_cr(resource) if resource["spec"].get("enableInTreeAutoscaling") else {}
