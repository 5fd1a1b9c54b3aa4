"""Runs' folders, written by the package's own writers from given trees and policies, without Ray."""

import gzip
import json
import re
from base64 import b64decode
from contextlib import closing
from math import log
from threading import Event

from sse_ray.concurrency import LoopThread
from sse_ray.config import load_config, nest_all
from sse_ray.config.agents import stored_settings
from sse_ray.domain import ACTIONS
from sse_ray.evaluation.results import write_results
from sse_ray.rollout.dataset import off_the_loop, replay_all
from sse_ray.rollout.store import Shard, write_shard
from sse_ray.storage import StoragePath
from sse_ray.training.run import TrainingRun
from sse_ray.training.train import train
from tests.trees import write_dataset


def choosing(choose):
    """A policy that gives 70% to the action that `choose` names for a state."""

    async def score(states):
        return [tuple(log(0.7 if action == choose(state) else 0.1) for action in ACTIONS) for state in states]

    return score


def write_run(folder, trees, policies, settings=None, failures=None, metrics=()):
    config = load_config(nest_all({"run_dir": folder, "stop_after": "collect", **(settings or {})}))
    run = StoragePath(config.run_dir)
    facts = {"settings": stored_settings(config), "graph_name": "clinic.csv", "setting": "full graph"}
    dataset = write_dataset(run / "trees", config.reward, 256, facts, held_out=trees)
    if failures:
        shard = run / "trees" / dataset.manifest.shards["held_out"][0]
        write_shard(shard, Shard(trees[:256], failures), dataset.manifest.provenance)
    with closing(LoopThread()) as loop:  # Playwright keeps a loop of its own in the caller's thread.
        loop.run(train(TrainingRun(config, run, None), Event()))
        for policy, score in policies.items():
            batches = off_the_loop(dataset.held_out.in_order())
            write_results(run, policy, loop.run(replay_all(batches, score, config.reward)))
    (run / "config.yaml").write(config.to_yaml())
    (run / "metrics.jsonl").write("".join(json.dumps(row) + "\n" for row in metrics))
    return run


def report_blocks(run):
    blocks = re.findall(r'id="([\w-]+)" type="application/gzip">([^<]*)', (run / "report.html").read().decode())
    return {name: gzip.decompress(b64decode(packed)).decode() for name, packed in blocks}


def report_block(run, name):
    return json.loads(report_blocks(run)[name])
