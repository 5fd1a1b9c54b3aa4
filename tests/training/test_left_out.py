"""Questions that a failed call left out. The workers and the ledger run in this process."""

import asyncio
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from threading import Event

import pytest

from sse_ray.agent import environment
from sse_ray.config import load_config
from sse_ray.errors import AccessError, InputError
from sse_ray.storage import StoragePath
from sse_ray.training import collect
from sse_ray.training.resuming import SHARED
from sse_ray.training.run import open_run
from sse_ray.training.train import train
from tests.local_workers import start_local_workers
from tests.provider import Provider, failure


@pytest.fixture
def without_ray(monkeypatch):
    monkeypatch.setattr("sse_ray.training.run.connected", nullcontext)
    monkeypatch.setattr("sse_ray.training.run.place_on_cluster", lambda config: config)
    monkeypatch.setattr(collect, "start_workers", start_local_workers)
    monkeypatch.setattr(collect, "SHARD", 3)
    monkeypatch.setenv("MY_KEY", "a key for tests")


@pytest.fixture
def provider(generated):
    with Provider({"graph": generated}) as server:
        yield server


@pytest.fixture
def job(generated, provider, tmp_path, without_ray):
    def settings(name, **more):
        small = {"rounds": 1, "split": {"drawn": 40, "max_train": 6, "max_held_out": 2}, "matching": {"threshold": 1}}
        place = {"graph": str(generated), "run_dir": str(tmp_path / name), "stop_after": "collect"}
        llm = provider.settings(tmp_path / "calls", api_key_env="MY_KEY")
        return load_config(place, small, llm, {"memory": {"share": 0.2}}, more)

    return settings


def run(config):
    with open_run(config) as opened:
        return asyncio.run(train(opened, Event()))


def fail(provider, config, statuses):
    """Give the status of each part's second question."""
    with open_run(config) as opened:
        by_text = {getattr(opened.splits, part)[1].request.text: status for part, status in statuses.items()}
    provider.script = lambda form, data, body: (
        failure(status) if (status := by_text.get(data.get("question"))) else None
    )


def trees(dataset):
    return list(chain(*dataset.splits.values()))


def test_a_resumed_run_ends_with_the_trees_of_an_unbroken_one_and_pays_only_for_the_missing(job, provider):
    fail(provider, job("run"), {"train": 400, "held_out": 402})
    with pytest.raises(AccessError):
        run(job("run"))
    assert {"train-00000.parquet", "trees.json"} & set(StoragePath(job("run").run_dir + "/trees").names()) == {
        "train-00000.parquet"
    }
    fail(provider, job("run"), {"held_out": 400})
    finished = run(job("run"))
    assert (len(finished.train), len(finished.held_out), len(finished.failures)) == (6, 1, 1)

    (stale := Path(job("run").run_dir) / "results" / "ppo.json").write_text("{}")
    provider.script, provider.requests[:] = lambda *_: None, []
    whole = run(job("run"))
    assert (whole.failures, provider.forms().count("Task"), stale.exists()) == ({}, 1, False)
    assert trees(whole) == trees(run(job("unbroken")))


@pytest.mark.parametrize("reason", ["trained on", "shared", "no key", "earlier release"])
def test_a_finished_collection_that_cannot_change_is_used_as_it_is(job, provider, monkeypatch, reason):
    fail(provider, job("run"), {"train": 400})
    before, folder = trees(run(job("run"))), Path(job("run").run_dir)
    if reason == "trained on":
        (folder / "agent").mkdir()
    elif reason == "shared":
        run(job("other", trees=str(folder)))
    elif reason == "no key":
        monkeypatch.delenv("MY_KEY")
    else:
        monkeypatch.setattr(environment, "ROUND_VERSION", environment.ROUND_VERSION + 1)
    provider.script, provider.requests[:] = lambda *_: None, []
    assert (trees(run(job("run"))), provider.requests) == (before, [])


def test_a_run_that_could_not_mark_the_trees_as_shared_never_resumes_on_other_rows(job, provider):
    fail(provider, job("run"), {"train": 400})
    run(job("run"))
    run(sharing := job("other", trees=job("run").run_dir))
    (Path(sharing.run_dir) / "agent").mkdir()
    (Path(sharing.trees) / "trees" / SHARED).unlink()
    provider.script = lambda *_: None
    assert not run(job("run")).failures
    with pytest.raises(InputError, match="its trees changed"):
        run(sharing)
