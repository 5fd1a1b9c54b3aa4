import json
import shutil

import pytest

from sse_ray.errors import InputError
from sse_ray.evaluation.metrics import averages
from sse_ray.evaluation.results import StoredResults
from sse_ray.experiments.replay import replay_run
from sse_ray.storage import StoragePath
from tests.samples import cli


def replayed(run, agents=(), checkpoints=(), part="held_out", allow_trained=False, **settings):
    comparison = replay_run(StoragePath(str(run)), agents, checkpoints, part, allow_trained, settings)
    return {row.name: row for row in comparison.rows}


def test_replay_of_a_moved_run_gives_what_the_run_reported(trained, tmp_path):
    run = shutil.copytree(trained[0], tmp_path / "moved")
    rows = {row["name"]: row["per_question"] for row in json.loads(cli("replay", run, "--json").stdout)["rows"]}
    two = replayed(run, agents=[str(run), str(trained[0])])
    assert two[str(run / "agent")].per_question == two[str(trained[0] / "agent")].per_question
    results = StoredResults(StoragePath(str(run)))
    for name, policy in ((str(run / "agent"), "grpo"), ("Fixed kg", "kg"), ("Per-state best", "best")):
        assert rows[name] == pytest.approx(averages(results[policy]))


def test_a_checkpoint_earns_on_the_validation_trees_what_training_saw(trained):
    lines = map(json.loads, (trained[0] / "metrics.jsonl").read_text().splitlines())
    seen = {row["step"]: row["reward"] for row in lines if row["stage"] == "validation"}
    checkpoints = {str(each): int(each.name[5:]) for each in (trained[0] / "checkpoints").glob("step-*")}
    rows = replayed(trained[0], checkpoints=list(checkpoints), part="validation", allow_trained=True)
    assert [rows[name].value.mean for name in checkpoints] == pytest.approx([seen[at] for at in checkpoints.values()])
    assert 12 in checkpoints.values()


def test_another_price_is_charged_for_each_retrieval_of_bare_trees(trained):
    cheap, dear = (replayed(trained[0] / "trees", reward={"source_price": price})["Fixed both"] for price in (0, 0.1))
    assert cheap.value.mean - dear.value.mean == pytest.approx(0.1 * dear.per_question["retrievals"])


def test_a_run_s_trees_keep_its_reward_and_a_damaged_file_is_named(trained, tmp_path):
    run = shutil.copytree(trained[0], tmp_path / "run", ignore=shutil.ignore_patterns("agent", "checkpoints"))
    (run / "config.yaml").write_text("reward: {source_price: 0.5}")
    dear = replayed(trained[0] / "trees", reward={"source_price": 0.5})
    assert replayed(run) == replayed(run / "trees") == dear != replayed(trained[0] / "trees")
    (run / "trees" / "trees.json").write_text('{"format": 1, "prov')
    with pytest.raises(InputError, match=r"trees\.json is damaged"):
        replayed(run)


def test_results_say_that_both_played_the_last_round(trained):
    assert "For every policy, both sources are retrieved after round 2." in trained[1]
    assert "whatever the policy" in cli("eval", "--agent", trained[0], "policy=none").stdout


def test_replay_refuses_what_would_mislead(trained, tmp_path):
    run = trained[0]
    for message, arguments in {
        "trained on": {"part": "train"},
        "hidden_edges: the trees are already made": {"hidden_edges": 0.5},
        "is not a checkpoint": {"checkpoints": [str(run)]},
    }.items():
        with pytest.raises(InputError, match=message):
            replayed(run, **arguments)
    with pytest.raises(InputError, match="no finished collection of trees"):
        replayed(tmp_path)
