"""Studies, on a real Ray cluster."""

import json
import re

import pytest
import yaml

from tests.provider import Provider, completion
from tests.samples import cli

pytestmark = pytest.mark.slow


def test_a_study_shares_its_trees_and_marks_rows_that_were_not_run(job, tmp_path, cluster):
    rows = [
        {"name": "Both", "policy": "both"},
        {"name": "Nothing", "policy": "none", "paper": 10.62},
        {"name": "PPO", "policy": "ppo", "set": {"ppo.iterations": 6, "ppo.steps": 1024}},
        {"name": "Skipped"},
    ]
    study = {
        "title": "T",
        "job": str(job),
        "set": {"run_dir": str(tmp_path), "rounds": 2},
        "metric": "reward",
        "baseline": "Both",
        "rows": rows,
    }
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(study))
    output = cli("study", tmp_path / "study.yaml", "--only=Both", "--only=Nothing", "--only=PPO", env=cluster).stdout
    assert re.search(r"^Nothing +-0.0200 ± 0.0000 +-0.\d+ ± 0.\d+ +\S+e-\d+ .* 10.62$", output, re.MULTILINE)
    assert re.search(r"^Skipped +not run", output, re.MULTILINE)
    both, ppo = (float(re.search(rf"^{name} +(\S+) ±", output, re.MULTILINE)[1]) for name in ("Both", "PPO"))
    assert ppo > both - 0.1
    assert len(list(tmp_path.glob("*/trees"))) == 1

    # A run that was cut short is not a result, even once it has a report.
    (unfinished,) = tmp_path.glob("*/results/ppo.json")
    unfinished.unlink()
    output = cli("study", tmp_path / "study.yaml", "--no-run", "seeds=[0, 1]").stdout
    assert re.search(r"^PPO +not run", output, re.MULTILINE)
    assert "Both has 1 of the 2 seeds." in output


def test_the_paper_s_studies_run_on_a_small_job_and_share_one_training(generated, tiny_model, tmp_path, cluster):
    refused = []

    def refuse_one_question(form, data, body):
        if form == "Names" and not refused:
            refused.append(data["question"])
        return completion("", "content_filter") if form == "Names" and data["question"] in refused else None

    with Provider({"graph": generated}) as provider:
        provider.script = refuse_one_question
        small = [
            *(f"graph={generated}", "questions=null", "split.drawn=48", "retrieval.retriever=walk", "rounds=3"),
            *("retrieval.encoder=sentence-transformers/all-MiniLM-L6-v2", "matching.threshold=1", "budget.usd=null"),
            *(f"proxy.model={tiny_model}", "learner={ranks: 1, gpus: 0, cpus: 1, offload: none}"),
            *("cluster={workers: 1, worker_cpus: 0.25}", "llm.dev.model=openai/local", f"run_dir={tmp_path / 'runs'}"),
            *provider.words(tmp_path / "calls"),
        ]
        plan = cli("study", "studies/main", *small, "llm.usd_per_million=[1, 4]", "--dry-run", env=cluster).stdout
        assert (provider.requests, (tmp_path / "runs").exists()) == ([], False)
        main = json.loads(cli("study", "studies/main", *small, "--json", env=cluster).stdout)
        made = len(provider.requests)
        policies = json.loads(cli("study", "studies/policies", *small, "--json", env=cluster).stdout)
        assert (len(provider.requests), len(list(tmp_path.glob("runs/*/agent")))) == (made, 1)
        assert "Nothing was spent" in (again := cli("study", "studies/main", *small, "--dry-run").stdout)

    assert (re.findall(r"^Run .* for (.*)", plan, re.MULTILINE), "Run" in again) == (
        ["SSE-Bio", "Direct LLM", "Direct LLM"],
        False,
    )
    # At 600 + 100 tokens, a call costs a tenth of a cent.
    most = sum(int(each.replace(",", "")) for each in re.findall(r"Model calls: \S+ to (\S+),", plan))
    assert (f"to ${most / 1000:.2f};" in plan, made <= most) == (True, True)

    agent, direct, stella, _ = main["rows"]
    assert (agent["value"]["mean"], direct["value"]["mean"], agent["difference"]["mean"]) == (
        policies["rows"][-1]["value"]["mean"],
        0,
        agent["value"]["mean"],
    )
    assert (agent["failed"], direct["failed"] > 0, stella["seeds"], stella["paper"]) == (0, True, [], 9.96)
    assert 0 < direct["per_question"]["tokens"] < agent["per_question"]["tokens"]
    assert [note.split(";")[0] for note in main["notes"]] == ["Setting: full graph", "Setting: closed book"]
    assert [row["seeds"] for row in policies["rows"]] == [[0]] * 6
