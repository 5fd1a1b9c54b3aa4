import json
import re
from pathlib import Path

import pytest
import yaml

from sse_ray.errors import InputError
from sse_ray.experiments.study_plan import read_study
from tests.provider import Provider, completion
from tests.samples import cli

JOBS = Path(__file__).parents[2] / "jobs"


def test_a_study_anywhere_extends_a_shipped_one_whatever_the_order_of_its_keys(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (file := tmp_path / "s.yaml").write_text(
        f"extends: {JOBS}/studies/laptop.yaml\nset: {{aliases: a.csv, graph: g.csv}}"
    )
    config = read_study(file, {})[1]["SFT"][0]
    assert (config.aliases, config.graph, config.rounds) == (tmp_path / "a.csv", f"{tmp_path}/g.csv", 2)
    (tmp_path / "mine.yaml").write_text("rounds: 3")
    for job, rounds in (("mine.yaml", 3), ("../paper-small.yaml", 4)):
        assert read_study(JOBS / "studies" / "laptop.yaml", {"job": job})[1]["SFT"][0].rounds == rounds
    with pytest.raises(InputError, match=r"set seeds="):
        read_study(file, {"seed": 7})


@pytest.mark.slow
def test_a_study_shares_its_trees_and_marks_rows_that_were_not_run(job, tmp_path, cluster):
    rows = [
        {"name": "Both", "policy": "both"},
        {"name": "Nothing", "policy": "none", "paper": 10.62},
        {"name": "PPO", "policy": "ppo", "set": {"ppo.iterations": 6, "ppo.steps": 1024}},
        {"name": "Skipped"},
        {"name": "Twin", "policy": "both", "set": {"llm.max_tokens": 99}},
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
    assert "Seeds done: 1 of 2." in output
    assert "Twin is the same run as Both" in output

    # On stored trees, PPO still runs, and a row that stop_after holds back is only "not run".
    (trees,) = tmp_path.glob("*/trees")
    again = (f"trees={trees}", "stop_after=collect", "ppo.steps=256", f"run_dir={tmp_path / 'again'}", "seeds=[0]")
    output = cli("study", "studies/laptop", *again, "--only=PPO, no LLM", "--only=SFT", env=cluster).stdout
    assert re.search(r"^SFT +not run.*^PPO, no LLM +0\.\d+ ±", output, re.MULTILINE | re.DOTALL)


@pytest.mark.slow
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
            *(
                f"proxy.model={tiny_model}",
                "proxy.scorer=learner",
                "learner={ranks: 1, gpus: 0, cpus: 1, offload: none}",
            ),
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
    # At 600 + 100 tokens, and 1,000 of the thinking that the job asks for, a call costs half a cent.
    most = sum(int(each.replace(",", "")) for each in re.findall(r"([\d,]+), less any that repeat", plan))
    assert (f"to ${most / 200:,.2f};" in plan, made <= most) == (True, True)

    agent, direct, stella, _ = main["rows"]
    assert (agent["value"]["mean"], direct["value"]["mean"], agent["difference"]["mean"]) == (
        policies["rows"][-1]["value"]["mean"],
        0,
        agent["value"]["mean"],
    )
    assert (agent["failed"], direct["failed"] > 0, stella["seeds"], stella["paper"]) == (0, True, [], 9.96)
    assert 0 < direct["per_question"]["tokens"] < agent["per_question"]["tokens"]
    assert re.findall(r"Setting: (.*?);", " ".join(main["notes"])) == ["full graph", "closed book"]
    assert [row["seeds"] for row in policies["rows"]] == [[0]] * 6
