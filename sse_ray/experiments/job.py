"""A whole job: training, and then the baseline that it is compared with."""

from threading import Event

from sse_ray.config import Config
from sse_ray.evaluation.results import PPO, write_results
from sse_ray.rollout.replay import replay
from sse_ray.storage import StoragePath
from sse_ray.training.collecting import Forest
from sse_ray.training.train import train


def run_job(config: Config, stop: Event | None = None) -> None:
    train(config, stop, _ppo_baseline)


async def _ppo_baseline(config: Config, forest: Forest, run: StoragePath) -> None:
    if config.ppo.iterations and not (run / "results" / f"{PPO}.json").exists():
        from sse_ray.experiments.ppo import train_ppo

        write_results(run, PPO, await replay(forest.held_out, train_ppo(config, forest), config.reward))
