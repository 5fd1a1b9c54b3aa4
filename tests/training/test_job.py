"""Whole jobs, on a real Ray cluster."""

import json
import os
import re
import shutil
from importlib.util import find_spec

import pytest
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from sse_ray.evaluation.metrics import averages
from sse_ray.evaluation.results import StoredResults
from sse_ray.storage import StoragePath
from tests.jobs import assert_same_agent, steps
from tests.provider import Provider
from tests.samples import cli


def test_a_submitted_job_shows_its_progress_and_leaves_a_whole_run(trained):
    run, output = trained
    assert re.search(r"GRPO 6/6 +reward \S+ +kl \S+ +entropy \S+ +clipped \S+ +loss", output)
    assert re.search(r"SFT 1/6 +loss \S+ +\(\d+:\d\d left\)", output)
    for title in (
        "Untrained Proxy",
        "SFT",
        "GRPO",
        "Fixed none",
        "Fixed kg",
        "Fixed template",
        "Fixed both",
        "Per-state best",
    ):
        assert re.search(rf"^{title}( +-?[\d.]+%?){{4,5}}$", output, re.MULTILINE)
    assert {"config.yaml", "metrics.jsonl", "trees", "checkpoints", "report.html", "agent"} <= {
        each.name for each in run.iterdir()
    }
    assert steps(run) == list(range(1, 13))
    assert len(list((run / "checkpoints").glob("step-*"))) <= 2
    assert [event.step for event in EventAccumulator(str(run / "tensorboard")).Reload().Scalars("grpo/kl")] == list(
        range(7, 13)
    )


def test_the_agent_folder_stands_alone_and_does_live_what_replay_said(trained, generated, tmp_path):
    agent = shutil.copytree(trained[0] / "agent", tmp_path / "moved")
    summary = json.loads(cli("eval", "--agent", agent, "--graph", generated, "--json", "hidden_edges=0.3").stdout)
    replayed = StoredResults(StoragePath(str(trained[0])))["grpo"]
    with open(summary["predictions"]) as lines:  # noqa: PTH123
        live = {
            row["id"]: ([each["action"] for each in row["rounds"]], row["scores"]) for row in map(json.loads, lines)
        }
    assert live == {each.id: (list(each.actions), each.scores._asdict()) for each in replayed}
    assert (summary["policy"], summary["setting"], summary["split"]) == ("proxy", "hidden edges (30%)", "held_out")
    assert "trained on" in cli("eval", "--agent", trained[0] / "agent", "--split", "all", status=1).stderr


def test_the_agent_folder_holds_no_path_and_no_question(trained):
    stored = b"".join(file.read_bytes() for file in (trained[0] / "agent").rglob("*") if file.is_file())
    assert [text for text in (str(trained[0].parents[1]), "Syndrome") if text.encode() in stored] == []


def test_an_agent_says_when_it_is_used_with_another_graph(trained, clinic):
    answer = json.loads(
        cli(
            "ask",
            "Which drugs treat asthma?",
            "--agent",
            trained[0],
            "--graph",
            clinic["graph"],
            "policy=both",
            "--json",
        ).stdout
    )
    assert (len(answer["answers"]), answer["notes"]) == (2, ["This agent was trained on another graph: generated.csv."])


def test_memory_is_listed_shown_and_exported(trained):
    templates = json.loads(cli("memory", "export", trained[0]).stdout)
    assert templates[0]["history"][0]["question"] in cli("memory", "history", trained[0], 1).stdout
    assert len(cli("memory", "list", trained[0]).stdout.strip().splitlines()) == 2 + len(templates)


def test_resuming_with_other_settings_or_data_is_refused_by_name(trained, job, generated, tmp_path, cluster):
    run = f"run_dir={trained[0]}"
    assert "grpo.kl was 0.002 and is now 0.5" in cli("train", job, run, "grpo.kl=0.5", env=cluster, status=1).stderr
    (tmp_path / "edited.csv").write_text(generated.read_text() + "\ngene,NEW1,underlies,disease,Syndrome 1")
    assert (
        "its graph changed" in cli("train", job, run, f"graph={tmp_path / 'edited.csv'}", env=cluster, status=1).stderr
    )


def test_a_job_brings_its_plug_in_to_the_cluster_and_fails_if_that_cannot_hold_it(job, tmp_path, cluster):
    (tmp_path / "prices.py").write_text("print('Imported from', __file__)\nPRICE = 1")
    (tmp_path / "mine.py").write_text("from prices import PRICE\ndef reward(path): return PRICE")
    words = ["run_dir=run", "learner.ranks=5", "reward.function=mine:reward"]
    output = cli("submit", job, *words, env=cluster, cwd=tmp_path, status=1).stdout
    assert re.search(r"Imported from \S+/runtime_resources/", output)
    assert "5 learner ranks of 1 CPU" in output
    assert "at most 4 CPU and 0 GPU" in output


def test_a_run_in_which_no_branch_does_better_says_so(job, tmp_path, cluster):
    assert (
        "nothing to learn"
        in cli("train", job, f"run_dir={tmp_path / 'run'}", "hidden_edges=0.9999", env=cluster, status=1).stderr
    )


@pytest.mark.slow
def test_stored_trees_alone_give_the_same_agent_on_two_ranks_that_score_for_themselves(trained, job, tmp_path, cluster):
    trees = shutil.copytree(trained[0] / "trees", tmp_path / "trees")
    cli(
        "train",
        job,
        f"run_dir={tmp_path / 'run'}",
        f"trees={trees}",
        "graph=gone.csv",
        "learner.ranks=2",
        "proxy.scorer=learner",
        env=cluster,
    )
    assert_same_agent(trained[0], tmp_path / "run")


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("vllm") and not os.environ.get("CI"), reason="vLLM is not installed")
def test_a_job_with_vllm_as_the_scorer_gives_the_same_agent(trained, job, tmp_path, cluster):
    assert "scorer: vllm" in cli("submit", job, f"run_dir={tmp_path / 'run'}", "proxy.scorer=vllm", env=cluster).stdout
    assert_same_agent(trained[0], tmp_path / "run")


@pytest.mark.slow
def test_the_paper_s_settings_run_with_lora_and_model_roles_and_the_agent_is_evaluated_on_ray(
    job, generated, tmp_path, cluster
):
    paper = yaml.safe_load(open("jobs/paper.yaml"))  # noqa: PTH123, SIM115
    words = [
        f"reward={json.dumps(paper['reward'])}",
        "later_rounds=policy",
        "grpo.advantage=zscore",
        "learner.lora_rank=4",
    ]
    with Provider({"graph": generated}) as provider:
        cli(
            "submit",
            job,
            f"run_dir={tmp_path / 'run'}",
            "split.drawn=48",
            "grpo.max_steps=2",
            *words,
            *provider.words(tmp_path / "calls"),
            env=cluster,
        )
        assert provider.repeats() == 0
        made = len(provider.requests)
        evaluation = [
            "eval",
            "--agent",
            tmp_path / "run",
            "--json",
            "hidden_edges=0.3",
            f"llm.cache={tmp_path / 'calls'}",
        ]
        summary = json.loads(cli(*evaluation, "cluster.workers=2", "proxy.scorer=transformers", env=cluster).stdout)
        assert len(provider.requests) == made
    replayed = averages(StoredResults(StoragePath(str(tmp_path / "run")))["grpo"])
    # A LoRA checkpoint holds the adapters alone, and the agent has them merged in.
    last = max((tmp_path / "run" / "checkpoints").glob("step-*"))
    both = cli("replay", tmp_path / "run", "--agent", tmp_path / "run", "--checkpoint", last, "--json").stdout
    agent, checkpoint = json.loads(both)["rows"][4:6]
    assert agent["per_question"] == checkpoint["per_question"]
    assert summary["per_question"] == pytest.approx(
        {name: replayed[name] for name in summary["per_question"]}, abs=1e-3
    )
