"""A job on Ray's real autoscaler, whose nodes are processes on this machine and whose GPUs are only declared."""

import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import yaml

from sse_ray.cli.launch import free_ports, local_cluster
from tests.jobs import Job, actors, assert_same_agent, kill, wait_for
from tests.samples import cli

pytestmark = pytest.mark.slow
SCALING = """
cluster_name: fake
max_workers: 5
idle_timeout_minutes: 0.15
upscaling_speed: 5
provider:
  type: fake_multinode
  use_node_id_as_ip: true
  disable_node_updaters: true
  disable_launch_config_check: true
head_node_type: ray.head.default
available_node_types:
  ray.head.default: {resources: {CPU: 0}, node_config: {}, max_workers: 0}
  cpu: {resources: {CPU: 1, object_store_memory: 200000000}, node_config: {}, min_workers: 0, max_workers: 1}
  gpu: {resources: {CPU: 1, GPU: 1, object_store_memory: 200000000}, node_config: {}, min_workers: 0, max_workers: 4}
auth: {}
docker: {}
file_mounts: {}
file_mounts_sync_continuously: false
cluster_synced_files: []
rsync_exclude: []
rsync_filter: []
initialization_commands: []
setup_commands: []
head_setup_commands: []
worker_setup_commands: []
head_start_ray_commands: []
worker_start_ray_commands: []
"""


@pytest.fixture
def autoscaled(tmp_path):
    (port,), scaling = free_ports(1), yaml.safe_load(SCALING)
    scaling["provider"]["gcs_address"] = f"127.0.0.1:{port}"
    (tmp_path / "scaling.yaml").write_text(yaml.safe_dump(scaling))
    options = ["--num-cpus=0", f"--port={port}", f"--autoscaling-config={tmp_path / 'scaling.yaml'}"]
    variables = {
        "RAY_FAKE_CLUSTER": "1",
        "RAY_enable_autoscaler_v2": "0",
        "AUTOSCALER_UPDATE_INTERVAL_S": "1",
        "AUTOSCALER_HEARTBEAT_TIMEOUT_S": "30",
        "DS_ACCELERATOR": "cpu",
    }
    with tempfile.TemporaryDirectory(prefix="sse") as scratch:
        with local_cluster(Path(scratch), *options, **variables) as environment:
            yield environment | {"RAY_ADDRESS": f"127.0.0.1:{port}"}


def gpu_nodes():
    nodes = set()
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if process.name() == "raylet" and "GPU,1" in " ".join(process.cmdline()):
                nodes.add(process)
    return nodes


def test_gpus_come_together_survive_a_lost_node_and_are_given_back_after_a_rehearsal_and_after_training(
    trained, job, tmp_path, autoscaled
):
    run = tmp_path / "run"
    words = [job, f"run_dir={run}", "learner.gpus=1", "learner.ranks=2", "learner.cpus=0.5", "cluster.stall_s=120"]
    refused = cli("train", *words, "learner.ranks=4", "cluster.autoscaling=true", env=autoscaled, status=1)
    assert "and 4 GPU" in refused.stderr
    assert not (run / "trees").exists()

    with Job("train", *words, "--rehearse", env=autoscaled) as rehearsal:
        wait_for(lambda: len(gpu_nodes()) == 3)
        rehearsal.finish()
    wait_for(lambda: not gpu_nodes(), 90, 1)

    with Job("train", *words, env=autoscaled, pauses=["Trees, train", "SFT 1/"]) as training:
        with training.paused():
            assert not gpu_nodes()
        with training.paused():
            nodes = {actor.parent() for actor in actors("LearnerRank") + actors("ScorerActor")}
            assert len(nodes) == 3
            assert nodes == gpu_nodes()
            kill([lost := actors("LearnerRank")[0].parent(), *lost.children(recursive=True)])
        training.until("Starting the stage again").finish()
    wait_for(lambda: not gpu_nodes(), 90, 1)
    assert_same_agent(trained[0], run)
