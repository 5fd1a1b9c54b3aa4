"""Where a job's actors go, and whether the cluster can hold them."""

from sse_ray.actors.cluster import Need, check_fit, gpus_now
from sse_ray.actors.scorer import SCORER_CPUS
from sse_ray.config import Config
from sse_ray.proxy.scorer import engine_name


def place_on_cluster(config: Config) -> Config:
    """Settle what was left to the hardware, and see that the cluster can hold the largest stage."""
    learner, proxy = config.learner, config.proxy
    gpus = int(gpus_now() >= 1) if learner.gpus is None else learner.gpus
    # With no GPU to spare for a scorer, the learner's ranks score between their updates.
    crowded = gpus and proxy.scorer == "auto" and proxy.gpus is None and 0 < gpus_now() <= learner.ranks
    scorer = "learner" if crowded else engine_name(proxy)
    scorer_gpus = 0 if scorer == "learner" else gpus if proxy.gpus is None else proxy.gpus

    workers = Need("rollout workers", 0 if config.trees else config.cluster.workers or 1, config.cluster.worker_cpus)
    check_fit([workers], config.cluster.autoscaling)
    if not config.stop_after:
        needs = [Need("learner ranks", learner.ranks, learner.cpus, gpus), Need("scorer", 1, SCORER_CPUS, scorer_gpus)]
        check_fit([*needs, workers] if config.is_proxy_led else needs, config.cluster.autoscaling)
    placed = {
        "learner": learner.model_copy(update={"gpus": gpus}),
        "proxy": proxy.model_copy(update={"scorer": scorer, "gpus": scorer_gpus}),
    }
    return config.model_copy(update=placed)
