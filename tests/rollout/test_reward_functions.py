import asyncio
import re
import shutil
from pathlib import Path
from threading import Event

import pytest

import sse_ray
from sse_ray.config import load_config
from sse_ray.domain import Action, FixedPolicy
from sse_ray.errors import InputError, PluginError
from sse_ray.evaluation.report import write_report
from sse_ray.experiments.replay import replay_run
from sse_ray.questions.settings import MatchingSettings
from sse_ray.rollout.dataset import CHUNK, TreeDataset
from sse_ray.rollout.growing import Branching, grow_tree
from sse_ray.rollout.reward import default_reward, groups
from sse_ray.rollout.settings import RewardSettings
from sse_ray.storage import StoragePath
from sse_ray.training.preflight import check_job
from sse_ray.training.resuming import RunRecord, StoredRun, read_run, resume
from sse_ray.training.run import TrainingRun
from sse_ray.training.train import train
from tests.runs import report_block, write_run
from tests.samples import env_of, question
from tests.trees import SHARED, leaf, to, tree, write_dataset

OLD_TREES = Path(__file__).parents[1] / "stored" / "run-1" / "trees"


def rewards(one, function):
    paths = groups([one], load_config({"reward": {"function": function}}).reward)[0].paths
    return {" ".join(step.branch.action for step in path.steps): path.reward for path in paths}


def test_the_example_charges_for_tokens_and_its_value_is_the_whole_reward():
    costly = tree([to(1, tokens=500), leaf(1.0, tokens=2000, backing=(0.5,))] * 2, [leaf(1.0, tokens=1000)], tokens=500)
    assert rewards(costly, "examples.token_reward:reward") == {
        "none both": 0.76, "kg": 0.85, "template both": 0.76, "both": 0.85
    }  # fmt: skip


def test_the_built_in_reward_is_such_a_function():
    assert rewards(SHARED, default_reward) == rewards(SHARED, None)


async def test_stored_trees_give_a_reward_the_gold_and_every_answer(tmp_path):
    drugs = [f"Drug{letter}" for letter in "ABCDEFGH"]
    rows = ["head_type,head,relation,tail_type,tail", *(f"drug,{drug},indication,disease,gout" for drug in drugs)]
    (tmp_path / "graph.csv").write_text("\n".join(rows))
    plan = Branching(FixedPolicy(Action.BOTH), MatchingSettings(threshold=1))
    asked = question("Which drugs treat gout?", *drugs[:6], "Other", "Another")
    grown, seen = await grow_tree(env_of(graph=tmp_path / "graph.csv", rounds=2), asked, plan), {}
    settings = RewardSettings(function=lambda path: seen.setdefault(path.actions, path).outcome)
    next(write_dataset(tmp_path / "trees", settings, train=[grown]).train.in_order()).groups(settings)
    path = seen["none", "both"]
    assert (sorted(path.answers), path.gold, path.question) == (drugs, asked.answers, asked.request.text)
    assert (path.outcome, path.support, path.sources, path.rounds, path.tokens) == (0.75, 1, 2, 2, 0)
    assert (seen["none", "none"].answers, len(grown.answer_lists)) == ((), 2)
    assert next(iter(TreeDataset(StoragePath(str(tmp_path / "trees")), RewardSettings()).train)).gold is None


def test_old_trees_serve_any_reward_that_reads_neither_gold_nor_answers():
    def best(function):
        comparison = replay_run(
            StoragePath(str(OLD_TREES)), (), (), "held_out", False, {"reward": {"function": function}}
        )
        return comparison.rows[-1].per_question

    assert (row := best(lambda path: -path.rounds))["reward"] == -row["rounds"]
    for field in ("gold", "answers"):
        with pytest.raises(PluginError, match=f"^the reward reads path.{field}, which trees from release 0.2.0 do not"):
            best(lambda path, field=field: len(getattr(path, field)))


@pytest.mark.parametrize("value", [None, "1", float("nan"), float("-inf"), [1.0], 1j, 10**400])
def test_what_is_not_a_finite_number_is_never_a_reward(value):
    with pytest.raises(PluginError, match=r"<lambda> (returned .* a finite number|raised OverflowError.*)$"):
        rewards(SHARED, lambda path: value)


def test_a_run_is_tied_to_its_reward_s_code_and_is_read_without_running_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "nowhere")  # So that the path is put back.
    (tmp_path / "by_rounds.py").write_text("def reward(path): return 7 + path.rounds")
    given = {"trees": shutil.copytree(OLD_TREES, "trees"), "run_dir": "run", "stop_after": "collect"}
    config = load_config(given, {"reward": {"function": "by_rounds:reward"}})
    asyncio.run(train(TrainingRun(config, folder := StoragePath(config.run_dir), None), Event()))
    (folder / "config.yaml").write(re.sub(r"@\w+", "", config.to_yaml()))  # Even a plain name there is not imported.
    (folder / "run.json").write(RunRecord().model_dump_json())
    (tmp_path / "by_rounds.py").write_text("open('ran', 'w')\ndef reward(path): return 0")

    write_report(folder)
    rewards = report_block(folder, "trees-0")["rewards"]
    assert {reward for paths in rewards.values() for reward in paths} <= {8, 9, 10, 11}
    assert b"Rewards are those of by_rounds:reward." in (folder / "report.html").read()
    with pytest.raises(InputError, match="pass it again"):
        replay_run(folder, (), (), "held_out", False, {})
    with pytest.raises(InputError, match="pass it again"):
        check_job(read_run(folder).config, collects=False, trains=False)
    assert not (tmp_path / "ran").exists()

    (folder / "checkpoints" / "step-000001").write("")
    with pytest.raises(InputError, match=r"reward.function was by_rounds:reward@\w+ and is now by_rounds:reward@\w+"):
        resume(StoredRun(folder, config, RunRecord()), load_config(given, {"reward": {"function": "by_rounds:reward"}}))


def test_each_tree_keeps_its_own_reward_when_they_are_read_in_several_batches(tmp_path):
    settings = {"reward": {"function": lambda path: int(path.question) - path.sources}}
    count = CHUNK + 3
    run = write_run(tmp_path, [tree([leaf(1.0)] * 4, id=str(number)) for number in range(count)], {}, settings)
    branches = sse_ray.open_run(tmp_path).trees()
    assert branches[branches.action == "both"].reward.tolist() == [number - 2 for number in range(count)]
    rows = replay_run(run, (), (), "held_out", False, settings).rows
    assert [row.value.mean for row in rows] == [(count - 1) / 2 - sources for sources in (0, 1, 1, 2, 0)]
