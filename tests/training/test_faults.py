"""Each fault is caused for real, and the run must end as an unbroken one does."""

import json
import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from sse_ray.rollout.dataset import TreeDataset
from sse_ray.rollout.settings import RewardSettings
from sse_ray.storage import StoragePath
from tests.jobs import Job, actors, assert_same_agent, kill, steps, wait_for
from tests.object_store import ObjectStore
from tests.provider import Provider, completion, failure
from tests.samples import KEY, cli

pytestmark = pytest.mark.slow


def harm(job, victims, how=psutil.Process.kill):
    with job.paused():
        for victim in actors(victims):
            how(victim)


def test_a_paid_collection_survives_its_faults_within_its_cap_and_leaks_no_key(job, generated, tmp_path, cluster):
    def collect(name, provider, *more):
        words = [
            "split.drawn=48",
            "stop_after=collect",
            "llm.concurrency=4",
            "llm.api_key_env=TEST_API_KEY",
            "llm.usd_per_million=[0,1]",
            "llm.max_tokens=200",
        ]
        return Job(
            "train",
            job,
            f"run_dir={tmp_path / name}",
            *provider.words(tmp_path / f"{name}-calls"),
            *words,
            *more,
            env=cluster,
        )

    with Provider({"graph": generated}) as provider:
        with collect("unbroken", provider) as unbroken:
            unbroken.finish()
        needed = len(provider.requests)
    with Provider({"graph": generated}, delay=0.01) as provider:
        provider.script = lambda *_: failure(401, f"bad key {KEY}")
        with collect("run", provider) as refused:
            assert "bad key <TEST_API_KEY>" in refused.finish(status=1)
        assert len(provider.requests) <= 12
        provider.script = lambda *_: completion("", "length", tokens=(1, 0))
        with collect("run", provider) as cut:
            assert "can be resumed" in cut.finish(status=1)
        provider.requests.clear()
        provider.script = lambda *_: None
        with collect("run", provider, "budget.usd=0.004") as capped:
            assert "budget.usd=0.004 is reached" in capped.finish(status=1)
        assert 0.003 < json.loads((tmp_path / "run" / "spend.json").read_text())["usd"] <= 0.9 * 0.004

        with collect("run", provider, "budget.usd=1") as run:
            for victim in ("RolloutWorker", "LedgerActor"):
                wait_for(lambda mark=len(provider.requests) + 60: len(provider.requests) > mark)  # noqa: B008
                kill(actors(victim))
                run.until("died")
            outage = []
            provider.script = lambda form, data, body: outage.append(body) or failure(503) if len(outage) < 8 else None
            run.finish()
        assert len(outage) == 8
        assert needed <= len(provider.requests) - len(outage) <= needed + 4
    # The two servers' addresses differ, and so do the stamps on the shards.
    run, unbroken = (
        TreeDataset(StoragePath(f"{tmp_path}/{name}/trees"), RewardSettings()) for name in ("run", "unbroken")
    )
    assert (run.memory.to_json(), run.failures) == (unbroken.memory.to_json(), {})
    assert [list(split) for split in run.splits.values()] == [list(split) for split in unbroken.splits.values()]
    for folder in (tmp_path, Path(cluster["TEST_RAY_DIR"]) / "session_latest" / "logs"):
        assert folder.is_dir()
        assert not [file for file in folder.rglob("*") if file.is_file() and KEY.encode() in file.read_bytes()]


def test_training_survives_dead_and_hung_actors_a_killed_driver_and_another_number_of_ranks(
    trained, job, tmp_path, cluster
):
    run = tmp_path / "run"
    words = ["train", job, f"run_dir={run}", "cluster.stall_s=60"]
    pauses = ["Proxy:", "SFT 4/", "GRPO 1/", "GRPO 2/", "step-000009/.partial-.*/progress.json"]
    with Job(*words, env=cluster, pauses=pauses) as first:
        with first.paused():
            assert "in use by another run" in cli(*words, env=cluster, status=1).stderr
        harm(first, "LearnerRank")
        first.until("Resumed after step 3")
        harm(first, "ScorerActor")  # It is found dead as it is sent new weights.
        first.until("Resumed after step 6")
        harm(first, "LearnerRank", psutil.Process.suspend)
        first.until("gave no answer in 60 s").until("Resumed after step 6")
        with first.paused():  # The weights are saved, but not the mark that makes a checkpoint whole.
            first.process.kill()
    assert (run / "checkpoints" / "step-000009" / "weights").exists()
    with Job(*words, "learner.ranks=2", env=cluster, pauses=["Resumed after step 6"]) as second:
        with second.paused():
            second.process.send_signal(signal.SIGUSR1)
        assert "stopped at a checkpoint" in second.finish(status=75)
    cli(*words, "learner.ranks=2", env=cluster)
    assert steps(run) == list(range(1, 13))
    assert_same_agent(trained[0], run)


def test_a_run_in_an_object_store_survives_its_whole_cluster_and_ctrl_c_leaves_no_process(
    trained, job, monkeypatch, cluster
):
    words = ["submit", job, "run_dir=s3://runs/small"]
    with ObjectStore("runs") as store:
        for name, value in store.environment.items():
            monkeypatch.setenv(name, value)
        # A submitted job's lines come late, so it is the store that holds the job where it is to be stopped.
        with store.holding("trees/held_out") as reached, Job(*words) as interrupted:
            wait_for(reached.is_set, 300)
            family = interrupted.family()
            interrupted.process.send_signal(signal.SIGINT)
            interrupted.finish(status=130)
            assert not [each for each in family if each.is_running() and each.status() != psutil.STATUS_ZOMBIE]
        with store.holding("step-000006") as reached, Job(*words) as lost:
            wait_for(reached.is_set, 300)
            kill(lost.family())
        assert "Resumed after step 3" in cli(*words).stdout
        assert_same_agent(trained[0], "s3://runs/small")
        assert json.loads(
            cli("ask", "Which genes underlie Syndrome 1?", "--agent", "s3://runs/small/agent", "--json").stdout
        )["answers"]
    cli("train", job, "--dry-run", env=cluster)  # The other cluster on this machine was left alone.


@pytest.mark.skipif(os.geteuid() != 0, reason="mounting a small disk needs root")
def test_a_full_disk_ends_the_run_in_one_line_and_it_resumes_once_there_is_room(trained, job, tmp_path, cluster):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", tmp_path], check=True)
    try:
        words = ["train", job, f"run_dir={tmp_path / 'run'}"]
        (line,) = cli(*words, env=cluster, status=1).stderr.splitlines()
        assert "No space left on device" in line
        subprocess.run(["mount", "-o", "remount,size=64m", tmp_path], check=True)
        assert "Resumed after step" in cli(*words, env=cluster).stdout
        assert_same_agent(trained[0], tmp_path / "run")
    finally:
        subprocess.run(["umount", tmp_path], check=True)


def test_a_loss_that_is_never_finite_stops_the_run_before_any_such_weights_are_kept(trained, job, tmp_path, cluster):
    done = cli("train", job, f"run_dir={tmp_path}", f"trees={trained[0]}", "grpo.kl=1e300", env=cluster, status=1)
    assert ("update was skipped" in done.stdout, "not finite in 3 updates" in done.stderr) == (True, True)
    assert [each.name for each in (tmp_path / "checkpoints").glob("step-*")] == ["step-000006"]
