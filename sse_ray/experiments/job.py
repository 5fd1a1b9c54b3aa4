"""A whole job: training, the PPO baseline that it is compared with, and the report."""

import asyncio
from collections.abc import Callable
from threading import Event
from typing import Any

from sse_ray.config import Config
from sse_ray.evaluation.report import write_report
from sse_ray.evaluation.results import PPO, write_results
from sse_ray.progress import now_doing
from sse_ray.rollout.dataset import replay_all
from sse_ray.training.run import open_run
from sse_ray.training.sources import StoredSource
from sse_ray.training.train import train


def run_job(config: Config, stop: Event | None = None, run_async: Callable[[Any], Any] = asyncio.run) -> None:
    with open_run(config) as run:
        dataset = run_async(train(run, stop or Event()))
        if run.config.ppo.iterations and not (run.folder / "results" / f"{PPO}.json").exists():
            from sse_ray.experiments.ppo import train_ppo

            policy, held_out = train_ppo(run.config, list(dataset.train)), StoredSource(dataset).split("held_out")
            write_results(run.folder, PPO, run_async(replay_all(held_out, policy, run.config.reward)))
        now_doing("writing the report")
        write_report(run.folder)
