"""The four GPU jobs, held to their table in docs/cluster.md and to the clusters that the recipes start."""

import re
from functools import cache
from pathlib import Path

import pytest
import yaml

from sse_ray.actors.placement import place_on_cluster
from sse_ray.cli.options import job_config
from sse_ray.experiments import forecast
from sse_ray.experiments.study_plan import read_study
from sse_ray.training.preflight import KNOWN_MODELS
from tests.stand_ins import ROOT

SIZES = {
    "gh200-7b": forecast.SplitSizes(4000, 444, 2000),
    "gh200-72b": forecast.SplitSizes(4000, 444, 2000),
    "paper-small": forecast.SplitSizes(1200, 0, 800),
    "paper": forecast.SplitSizes(21372, 0, 9160),
}
"""Each job's share of BioHopR's 30,532 questions."""
PAGE = (ROOT / "docs" / "cluster.md").read_text()
GPU_BYTES, WRITTEN_A_SECOND = 96e9, 2e9


@cache
def estimate(job):
    config = job_config(Path(job), [])
    training = forecast.assumed_training(config, KNOWN_MODELS[config.proxy.model])
    return config, forecast.Forecast(config, forecast.assumed_collection(config, SIZES[job]), training)


def cluster_file(name):
    return yaml.safe_load((ROOT / "cluster" / name).read_text())


def in_bytes(quantity):
    return int(quantity[:-2]) << {"Gi": 30, "Ti": 40}[quantity[-2:]]


@pytest.mark.parametrize("job", SIZES)
def test_the_table_shows_what_the_code_estimates(job):
    config, figures = estimate(job)
    sizes = (*figures.training.memory, figures.disk_bytes)
    cells = [
        f"`{job}`",
        config.proxy.model.removeprefix("Qwen/").removesuffix("-Instruct"),
        f"{config.learner.ranks} + {config.proxy.gpus:g}",
        *(f"{size / 1e9:,.0f} GB" for size in sizes),
        "${:,.0f} to ${:,.0f}".format(*figures.dollars),
        f"${config.budget.usd:,.0f}",
    ]
    assert f"| {' | '.join(cells)} |" in PAGE


def test_the_readme_gives_the_price_of_the_paper_s_job():
    assert "${:,.0f} to ${:,.0f}".format(*estimate("paper")[1].dollars) in (ROOT / "README.md").read_text()


@pytest.mark.parametrize("job", SIZES)
def test_the_cap_is_above_the_least_that_the_job_can_cost(job):
    config, figures = estimate(job)
    assert figures.dollars[0] < config.budget.usd


def test_both_models_are_sent_a_low_effort():
    from litellm.utils import get_optional_params

    llm, sent = estimate("paper")[0].llm, []
    for model in (llm.of("manager"), llm.of("dev")):
        provider, name = model.model.split("/")
        sent.append(get_optional_params(name, custom_llm_provider=provider, reasoning_effort=model.reasoning_effort))
    assert (sent[0]["thinkingConfig"]["thinkingLevel"], sent[1]["output_config"]["effort"]) == ("low", "low")


def test_every_job_and_study_row_fits_the_recipes_clusters_with_no_gpu_idle():
    configs = [estimate(job)[0] for job in SIZES]
    for study in ("main", "policies", "ablations"):
        configs += [config for (config,) in read_study(ROOT / "jobs" / "studies" / f"{study}.yaml", {})[1].values()]
    group = cluster_file("raycluster.yaml")["spec"]["workerGroupSpecs"][-1]
    pod = group["template"]["spec"]["containers"][0]["resources"]["limits"]
    for config in configs:
        shape = KNOWN_MODELS[config.proxy.model]
        memory, cluster = forecast.assumed_training(config, shape).memory, config.cluster
        assert (config.proxy.scorer, cluster.autoscaling) == ("vllm", False)
        assert (config.learner.ranks, config.proxy.gpus) == ((6, 2) if shape.parameters > 10e9 else (1, 1))
        assert max(memory.gpu, 2 * shape.parameters / config.proxy.gpus) < 0.8 * GPU_BYTES
        assert memory.host + int(group["rayStartParams"]["object-store-memory"]) < 0.8 * in_bytes(pod["memory"])
        assert config.learner.cpus + cluster.workers * cluster.worker_cpus < int(pod["cpu"])

    slurm_nodes = re.search(r"#SBATCH --nodes=(\d+)", (ROOT / "cluster" / "slurm" / "train.sbatch").read_text())[1]
    machines = 1 + len(cluster_file("launcher.yaml")["provider"]["worker_ips"])
    assert group["maxReplicas"] == machines == int(slurm_nodes) == 6 + 2


def test_the_paper_s_job_holds_under_3_tb_and_saves_for_under_a_tenth_of_its_time():
    config, figures = estimate("paper")
    claim = in_bytes(cluster_file("storage.yaml")["spec"]["resources"]["requests"]["storage"])
    assert figures.disk_bytes + 2 * figures.training.shape.parameters < 3e12 < claim

    most_sft_steps = SIZES["paper"].train * (1 + 4) / config.sft.batch
    assert config.learner.checkpoint_every > 2 * most_sft_steps  # So only time and the stages' ends bring a save.
    minutes, save = 23 * 60, figures.training.checkpoint.whole / WRITTEN_A_SECOND / 60
    saves = int(minutes / config.learner.checkpoint_minutes) + 2
    share = saves * save / (minutes + saves * save)
    assert share < 0.1
    assert f"takes {save:.1f} minutes" in PAGE
    assert f"{saves} saves, or {share:.0%} of the time" in PAGE


def test_collecting_for_a_gpu_job_needs_no_gpu_and_no_vllm(monkeypatch):
    monkeypatch.setattr("sse_ray.proxy.scorer.find_spec", lambda name: None)
    config = job_config(Path("paper"), ["later_rounds=both", "stop_after=collect", "cluster.worker_cpus=0.25"])
    assert place_on_cluster(config).learner.gpus == 0
