"""What a run's folder lets change, for this release's runs and for those of format 1."""

import json
import shutil
from contextlib import nullcontext
from pathlib import Path

import pytest
import torch
import yaml
from safetensors.torch import load_file

from sse_ray.agent import environment
from sse_ray.config import load_config, parse_overrides, read_layer
from sse_ray.errors import InputError
from sse_ray.experiments.study_plan import pending_runs, plan_study
from sse_ray.learner.shards import read_shards
from sse_ray.storage import StoragePath
from sse_ray.training.resuming import RunRecord, file_hashes, given_settings, read_run, record_run, resume
from sse_ray.training.run import open_run
from tests.jobs import steps
from tests.samples import cli


def job(*words):
    return load_config(read_layer(Path("job.yaml")), parse_overrides(["run_dir=run", *words]))


def resumed(*words):
    return resume(read_run(StoragePath.named("run")), job(*words))


def record(*words):
    folder, config = StoragePath.named("run"), job(*words)
    record_run(folder, config, read_run(folder), RunRecord(files=file_hashes(config), given=given_settings(config)))


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture(params=[1, 2], ids="format {}".format)
def run(request, old_run):
    if request.param == 2:
        record()
    return old_run


def test_a_run_of_format_1_ends_as_it_would_have_whatever_the_defaults_have_become(old_run, cluster):
    # The run began with these values, as if they were the defaults of its day. The job no longer gives them.
    settings = read_layer(Path("job.yaml"))
    del settings["rounds"], settings["grpo"]["learning_rate"]
    Path("job.yaml").write_text(yaml.safe_dump(settings))
    trees = contents(old_run / "trees")
    output = cli("submit", "job.yaml", "run_dir=run", "learner.ranks=2", env=cluster).stdout
    assert "Keeping what the run began with: rounds=3, grpo.learning_rate=0.002" in output
    assert ("Resumed after step 5" in output, steps(old_run)) == (True, list(range(1, 8)))
    assert (contents(old_run / "trees"), resumed().rounds) == (trees, 3)
    weights = dict(read_shards(StoragePath.named("run/agent/model")))
    torch.testing.assert_close(weights, load_file("unbroken.safetensors"), atol=1e-4, rtol=0)


@pytest.mark.parametrize("unfinished", ["collection", "live training"])
def test_old_trees_are_never_mixed_with_new_and_the_paid_calls_are_kept(old_run, unfinished):
    (old_run / "calls").mkdir()
    (old_run / "calls" / "paid.json").write_text("{}")
    words = []
    if unfinished == "collection":
        shutil.rmtree(old_run / "checkpoints")
        (old_run / "trees" / "trees.json").unlink()
    else:
        words, stored = ["later_rounds=policy"], old_run / "config.yaml"
        stored.write_text(stored.read_text().replace("later_rounds: both", words[0].replace("=", ": ")))
    before = contents(old_run)
    with pytest.raises(InputError, match=f"a new run_dir and llm.cache={old_run}/calls"), open_run(job(*words)):
        pass
    assert contents(old_run) == before


def test_finished_trees_outlive_a_change_of_the_rules_and_unfinished_ones_do_not(old_run, monkeypatch):
    monkeypatch.setattr("sse_ray.training.run.connected", nullcontext)
    monkeypatch.setattr("sse_ray.training.run.place_on_cluster", lambda config: config)
    config = job("run_dir=new", "stop_after=collect")
    with open_run(config):
        shutil.copytree(old_run / "trees", "new/trees", ignore=shutil.ignore_patterns("trees.json"))
    with open_run(config) as opened:
        assert opened.splits
    monkeypatch.setattr(environment, "ROUND_VERSION", environment.ROUND_VERSION + 1)
    with pytest.raises(InputError, match="cannot be mixed"), open_run(config):
        pass
    shutil.copy(old_run / "trees" / "trees.json", "new/trees")
    with open_run(config) as opened:
        assert opened.splits is None


@pytest.mark.parametrize(
    ("words", "before_training"),
    [
        ("grpo.kl=0.5", True),
        ("reward.source_price=0.5", True),
        ("later_rounds=policy", True),
        ("reward.prune=true grpo.advantage=zscore", False),
        ("llm.api_base=http://127.0.0.1:1/v1", False),
        ("llm.dev.api_base=http://127.0.0.1:1/v1", False),
        ("seed=1", False),
    ],
)
def test_a_setting_may_change_only_until_a_stage_that_reads_it_has_begun(run, words, before_training):
    refusal = pytest.raises(InputError, match=f"holds another run: .*{words.partition('=')[0]} was ")
    with refusal:
        resumed(*words.split())
    shutil.rmtree(run / "checkpoints")
    if before_training:
        assert resumed(*words.split()) == job(*words.split())
    else:
        with refusal:
            resumed(*words.split())


def test_how_the_work_is_done_may_always_change_and_files_may_move_but_not_change(run):
    shutil.move("graph.csv", "moved.csv")
    words = ["graph=moved.csv", "learner.ranks=4", "learner.checkpoint_minutes=1", "llm.max_tokens=9", "budget.usd=1"]
    assert resumed(*words) == job(*words)
    Path("edited.csv").write_text(Path("moved.csv").read_text() + "\ngene,NEW1,underlies,disease,Syndrome 1")
    with pytest.raises(InputError, match="its graph changed"):
        resumed("graph=edited.csv")
    Path("questions.csv").write_text("question,answers\nWhy?,So")
    with pytest.raises(InputError, match="its questions changed"):
        resumed(*words, "questions=questions.csv")


def test_leaving_out_a_setting_that_was_given_is_a_change(old_run):
    record("grpo.kl=0.5")
    with pytest.raises(InputError, match="grpo.kl was 0.5 and is now 0.002"):
        resumed()


def test_a_run_of_a_later_format_is_refused(old_run):
    (old_run / "run.json").write_text(json.dumps({"format": 3}))
    with pytest.raises(InputError, match="format version 3"):
        resumed()


@pytest.mark.parametrize(
    ("words", "kept"), [(["reward.source_price=0.5"], False), (["ppo.iterations=9"], False), ([], True)]
)
def test_ppo_s_result_does_not_outlive_its_settings(old_run, words, kept):
    record("ppo.iterations=3")
    (result := old_run / "results" / "ppo.json").write_text("[]")
    record(*words)
    assert result.exists() == kept


def test_a_study_finds_its_trees_by_their_settings_whatever_their_folder_is_called(run):
    shutil.copytree(run, "study/trees-0ld0ld00")
    rows = [
        {"name": "Same", "set": {"grpo.kl": 0.5}},
        {"name": "Pruned", "set": {"reward.prune": True, "grpo.advantage": "zscore"}},
        {"name": "Elsewhere", "set": {"llm.api_base": "http://127.0.0.1:1/v1"}},
    ]
    study = {"title": "T", "job": "job.yaml", "set": {"run_dir": "study"}, "baseline": "Same", "rows": rows}
    Path("study.yaml").write_text(yaml.safe_dump(study))
    _, plans = plan_study(Path("study.yaml"), {}, None)
    folders = [Path(seeds[0][0].run_dir).name for seeds in plans.values()]
    assert (folders[0], len(set(folders))) == ("trees-0ld0ld00", 3)
    with pytest.raises(InputError, match="new trees cannot be compared with them"):
        pending_runs(plans, ["Pruned"])
    assert len(pending_runs(plans, ["Same"])) == 2


@pytest.mark.parametrize(
    ("other_row", "kept"), [({"without": "templates"}, True), ({"matching.threshold": 0.9}, False)]
)
def test_a_study_of_format_1_keeps_its_defaults_unless_a_row_sets_them(old_run, other_row, kept):
    settings = read_layer(old_run / "config.yaml") | {"matching": {"threshold": 0.9}}
    (old_run / "config.yaml").write_text(yaml.safe_dump(settings))
    shutil.copytree(old_run, "study/trees-0ld0ld00")
    Path("job.yaml").write_text(yaml.safe_dump(read_layer(Path("job.yaml")) | {"matching": {}}))
    rows = [{"name": "Same"}, {"name": "Other", "set": other_row}]
    study = {"title": "T", "job": "job.yaml", "set": {"run_dir": "study"}, "baseline": "Same", "rows": rows}
    Path("study.yaml").write_text(yaml.safe_dump(study))
    study, plans = plan_study(Path("study.yaml"), {}, None)
    same, other = (seeds[0][0] for seeds in plans.values())
    assert (same.run_dir.endswith("0ld0ld00"), other.run_dir.endswith("0ld0ld00")) == (kept, not kept)
    assert (same.matching.threshold, other.matching.threshold) == (0.9 if kept else 1, 0.9)
    assert study.notes == ("Keeping what the study began with: matching.threshold=0.9",) * kept
    assert resumed().matching.threshold == 0.9
