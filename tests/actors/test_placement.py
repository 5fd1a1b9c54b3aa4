"""What is chosen and what is refused, on clusters that are only described."""

from pathlib import Path

import pytest
import ray
import yaml
from ray.autoscaler._private.kuberay.node_provider import KubernetesHttpApiClient

from sse_ray.actors import autoscaler
from sse_ray.actors.cluster import HEAD, connected
from sse_ray.actors.placement import can_start_beside_workers, describe_fit, place_on_cluster
from sse_ray.cli.launch import free_ports, submit
from sse_ray.config import load_config, nest_all, read_layer
from sse_ray.errors import InputError

ROOT = Path(__file__).parents[2]
FIXED, UNREADABLE = {}, None
GPU_NODE = {"CPU": 8, "GPU": 1}


def growing(*types, **more):
    listed = {str(at): {"resources": resources, "max_workers": most} for at, (resources, most) in enumerate(types)}
    return {"available_node_types": listed, **more}


@pytest.fixture
def job_on(monkeypatch):
    def job(head, scaling, **settings):
        monkeypatch.setattr(ray, "nodes", lambda: [{"Alive": True, "Resources": head | {HEAD: 1}}])
        monkeypatch.setattr(ray, "is_initialized", lambda: True)
        monkeypatch.setattr(autoscaler, "_config", lambda: scaling)
        monkeypatch.setattr("sse_ray.proxy.scorer.find_spec", lambda name: True)
        return load_config(nest_all({"cluster.autoscaling": True} | settings))

    return job


@pytest.mark.parametrize(
    ("head", "scaling", "settings", "expected"),
    [
        ({"CPU": 2}, FIXED, {}, (0, "learner", 0)),
        ({"CPU": 2}, FIXED, {"proxy.scorer": "vllm"}, (0, "vllm", 0)),
        (GPU_NODE, FIXED, {}, (1, "learner", 0)),
        (GPU_NODE, FIXED, {"proxy.gpus": 0}, (1, "transformers", 0)),
        ({"CPU": 8, "GPU": 2}, FIXED, {}, (1, "vllm", 1)),
        ({"CPU": 8, "GPU": 2}, FIXED, {"learner.ranks": 2}, (1, "learner", 0)),
        ({}, growing((GPU_NODE, 2)), {"learner.gpus": 1}, (1, "vllm", 1)),
        ({}, growing((GPU_NODE, 1)), {"learner.gpus": 1}, (1, "learner", 0)),
        ({}, growing((GPU_NODE, 2), max_workers=1), {"learner.gpus": 1}, (1, "learner", 0)),
        ({}, growing(({"CPU": 4}, 9), (GPU_NODE, 3)), {"learner.gpus": 1, "proxy.gpus": 2}, (1, "vllm", 2)),
        ({}, UNREADABLE, {"learner.gpus": 1}, (1, "vllm", 1)),
    ],
)
def test_the_scorer_gets_a_gpu_where_the_cluster_has_or_can_add_one(job_on, head, scaling, settings, expected):
    placed = place_on_cluster(job_on(head, scaling, **settings))
    assert (placed.learner.gpus, placed.proxy.scorer, placed.proxy.gpus) == expected


@pytest.mark.parametrize(
    ("scaling", "settings", "message"),
    [
        (FIXED, {"learner.gpus": 1}, "at most 2 CPU and 0 GPU"),
        (growing((GPU_NODE, 7)), {"learner.gpus": 1, "learner.ranks": 6, "proxy.gpus": 2}, "at most 58 CPU and 7 GPU"),
        (growing((GPU_NODE, 7)), {"learner.cpus": 9}, "1 learner rank of 9 CPU"),
        (growing((GPU_NODE, 1)), {"learner.gpus": 1, "proxy.scorer": "vllm"}, "1 scorer of 0.25 CPU and 1 GPU"),
        (growing((GPU_NODE, 7)), {"learner.gpus": 0, "proxy.gpus": 2}, "the learner need GPUs"),
        (UNREADABLE, {"learner.gpus": 1, "cluster.autoscaling": False}, "set cluster.autoscaling=true"),
    ],
)
def test_a_job_that_can_never_fit_is_refused_whatever_autoscaling_says(job_on, scaling, settings, message):
    with pytest.raises(InputError, match=message):
        place_on_cluster(job_on({"CPU": 2}, scaling, **settings))


@pytest.mark.parametrize("scaling", [UNREADABLE, growing(({}, 5))])
def test_a_fit_that_cannot_be_known_is_called_not_checked(job_on, scaling):
    assert describe_fit(job_on({"CPU": 2}, scaling, **{"learner.gpus": 1})).startswith("Not checked")
    assert describe_fit(job_on({"CPU": 2}, scaling)).startswith("The cluster can hold")


def test_a_ray_cluster_s_limits_are_read_from_its_resource(job_on, monkeypatch, tmp_path):
    resource = yaml.safe_load((ROOT / "cluster" / "raycluster.yaml").read_text())
    resource["metadata"]["namespace"] = "lab"
    (tmp_path / "namespace").write_text("lab")
    monkeypatch.setattr(autoscaler, "NAMESPACE", tmp_path / "namespace")
    monkeypatch.setenv("RAY_CLUSTER_NAME", "ours")
    monkeypatch.setattr(KubernetesHttpApiClient, "get", lambda _, path: {"rayclusters/ours": resource}[path])
    job_on({}, autoscaler._ray_cluster_config())
    job = read_layer(ROOT / "jobs" / "gh200-72b.yaml")
    assert describe_fit(load_config(job)).startswith("The cluster can hold 2 scorer workers")
    with pytest.raises(InputError, match="and 8 GPU"):
        place_on_cluster(load_config(job, {"learner": {"ranks": 7}}))


@pytest.mark.parametrize(
    ("free_cpus", "settings", "expected"),
    [
        (2, {}, True),
        (1, {}, False),
        (2, {"learner.gpus": 1}, False),
        (2, {"roles": "llm"}, False),
        (2, {"passages": "a.jsonl"}, False),
    ],
)
def test_the_proxy_loads_during_collection_only_where_it_holds_nothing_up(
    job_on, monkeypatch, free_cpus, settings, expected
):
    monkeypatch.setattr(ray, "available_resources", lambda: {"CPU": free_cpus})
    assert can_start_beside_workers(job_on(GPU_NODE, FIXED, **settings)) == expected


@pytest.mark.parametrize("command", ["train", "submit"])
@pytest.mark.parametrize("scheme", ["", "ray://"])
def test_a_dead_address_is_an_error_before_ray_is_asked(monkeypatch, command, scheme):
    monkeypatch.setenv("RAY_ADDRESS", f"{scheme}127.0.0.1:{free_ports(1)[0]}")
    monkeypatch.setattr(ray, "is_initialized", lambda: False)
    monkeypatch.delattr(ray, "init")
    with pytest.raises(InputError, match="no Ray answers at RAY_ADDRESS=.*refused"):
        connected().__enter__() if command == "train" else submit(load_config(), "job")
