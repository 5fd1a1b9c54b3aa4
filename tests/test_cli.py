import importlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import sse_ray
from sse_ray import cli as command_line
from sse_ray.config import load_config, parse_overrides, read_layer
from sse_ray.experiments.study_plan import read_study
from sse_ray.rollout.dataset import TreeDataset
from sse_ray.storage import StoragePath

ROOT = Path(__file__).parents[1]
STORED = Path(__file__).with_name("stored")


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    def run(*words):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["sse-ray", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            command_line.main()
        return ended.value.code or 0, *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train quickstart grpo.batchh=3", "grpo.batchh: no such setting; did you mean grpo.batch?"),
        ("train quickstart grpo.clip=7", "grpo.clip: Input should be less than 1"),
        ("train quickstart rounds", "rounds: expected a setting as key=value"),
        ("train missing.yaml", "missing.yaml: No such file"),
        ("train quickstart graph=missing.csv", "missing.csv: no such file"),
        ("train quickstart reward.prune=true", "reward.prune needs grpo.advantage=zscore"),
        ("train quickstart roles=llm", "roles=llm needs llm.model"),
        ("train quickstart graph={graph} proxy.model=.", "proxy.model: "),
        ("train quickstart trees=.", "no finished collection"),
        ("ask Why? llm.api_base=https://me:secret@host/v1", "llm.api_base: String should match"),
        ("ask Why? --agent .", "not an agent folder"),
        ("ask --graph {graph}", "give a question"),
        ("ask Why? --colour", "No such option"),
        ("eval --graph {graph} --questions {graph}", "expected the columns question and answers"),
        ("data download imagenet", "no such data set"),
        ("report .", "is not a run"),
    ],
)
def test_bad_input_is_refused_in_one_line_and_leaves_nothing_behind(run, generated, tmp_path, words, message):
    status, output, errors = run(*words.format(graph=generated).split())
    (line,) = errors.splitlines()
    assert (status != 0, output, message in line, "secret" in line, list(tmp_path.iterdir())) == (
        True,
        "",
        True,
        False,
        [],
    )


def test_ask_prints_evidence_and_imports_nothing_heavy(clinic):
    code = (
        "import sys, atexit; from sse_ray.cli import main; "
        "atexit.register(lambda: print({'torch', 'ray', 'litellm'} & set(sys.modules))); main()"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", code, "ask", "Which drugs treat asthma?", "--graph", clinic["graph"]], text=True
    )
    assert "Salbutamol -[treats (indication)]-> asthma (pmid 101; 102)" in output
    assert "the policy is fixed at kg" in output
    assert output.endswith("Not for diagnosis or treatment.\nset()\n")


def test_a_graph_is_described_and_an_edited_vocabulary_is_never_overwritten(run, clinic):
    described = " ".join(run("data", "describe", clinic["graph"])[1].split())
    assert "drug_protein:target drug targets gene/protein head to tail 4" in described
    assert [run("data", "vocabulary", clinic["graph"], "--out", "words.yaml")[0] for _ in range(2)] == [0, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nsplit: {drawn: 10}\nsplit: {max_train: 5}", "job.yaml: line 3: split is given twice"),
        pytest.param("seed: " + "[" * 2000 + "]" * 2000, "job.yaml: it is nested too deeply", id="deep"),
        ("seed: 1\n\trounds: 2", "job.yaml: line 2: "),
    ],
)
def test_a_faulty_job_file_is_refused_in_one_line(run, tmp_path, text, message):
    (tmp_path / "job.yaml").write_text(text)
    (line,) = run("train", "job.yaml")[2].splitlines()
    assert message in line


def test_no_edge_is_hidden_from_a_user_s_own_questions_unless_they_ask(tmp_path):
    quickstart, own = read_layer(ROOT / "jobs" / "quickstart.yaml"), {"questions": "q.csv"}
    cases = [], [own], [own, {"hidden_edges": 0.3}], [{"hidden_edges": 0.1}, own], [{"hidden_edges": 0}]
    assert [load_config(quickstart, *layers).hidden_edges for layers in cases] == [0.3, 0, 0.3, 0.1, 0]


def test_values_that_look_like_other_things_stay_text():
    config = load_config(
        parse_overrides(["columns.head=no", "columns.tail=007", "policy=none", "llm.usd_per_million=[1, 2]", "seed=3"])
    )
    assert (config.columns.head, config.columns.tail, config.policy, config.llm.usd_per_million, config.seed) == (
        "no",
        "007",
        "none",
        (1, 2),
        3,
    )


@pytest.mark.parametrize("file", sorted((ROOT / "jobs").rglob("*.yaml")), ids=lambda file: file.stem)
def test_every_shipped_config_loads_and_survives_being_written(file, tmp_path):
    rows = read_study(file, {})[1].values() if file.parent.name == "studies" else [[load_config(read_layer(file))]]
    for config in (each for row in rows for each in row):
        (tmp_path / "again.yaml").write_text(config.to_yaml())
        assert load_config(read_layer(tmp_path / "again.yaml")) == config


def test_a_price_does_not_outlive_its_model_and_a_run_outlives_ray_s_working_directory(tmp_path, monkeypatch):
    assert (
        load_config({"llm": {"model": "a", "usd_per_million": [0, 0]}}, {"llm": {"model": "b"}}).llm.usd_per_million
        is None
    )
    (tmp_path / "runtime_resources").mkdir()
    monkeypatch.chdir(tmp_path / "runtime_resources")
    assert load_config().run_dir == str(Path.home() / "sse-ray" / "runs" / "run")


def test_the_settings_page_is_what_the_settings_descriptions_give():
    made = subprocess.check_output([sys.executable, ROOT / "tools" / "settings_page.py"], text=True)
    page = (ROOT / "docs" / "settings.md").read_text()
    assert page == made, "run: python tools/settings_page.py > docs/settings.md"


def test_a_run_of_format_1_opens_whole(run, clinic, tmp_path):
    stored = shutil.copytree(STORED / "run-1", tmp_path / "run")
    dataset = TreeDataset(StoragePath(str(stored / "trees")), load_config().reward)
    assert (len(list(dataset.train)) > 0, next(iter(dataset.held_out)).nodes[0].branches[1].action) == (True, "kg")
    answer = sse_ray.load(stored / "agent", graph=clinic["graph"]).ask("Which drugs treat asthma?")
    assert (answer.policy, len(answer.answers)) == ("proxy", 2)
    assert "Per-state best" in run("report", stored)[1]


def test_a_graph_keeps_the_fingerprint_that_agents_of_format_1_know_it_by():
    stored = json.loads((STORED / "run-1-stopped" / "trees" / "trees.json").read_text())
    graph = sse_ray.load(graph=STORED / "run-1-inputs" / "graph.csv").env.linker.graph
    assert graph.fingerprint == stored["graph_fingerprint"]


def test_every_benchmark_can_be_imported():
    modules = [file.stem for file in (ROOT / "benchmarks").glob("[a-z]*.py")]
    assert len([importlib.import_module(f"benchmarks.{name}") for name in modules]) > 10
