import asyncio
import json
import shutil
import signal
import subprocess
import sys
import threading
import tomllib
from pathlib import Path

import nbformat
import pandas as pd
import pyarrow.parquet as pq
import pytest
from nbclient import NotebookClient

import sse_ray
from sse_ray.concurrency import LoopThread
from sse_ray.errors import InputError
from sse_ray.rollout.settings import RewardSettings
from tests.trees import SHARED, write_dataset

ROOT = Path(__file__).parents[1]
STORED = Path(__file__).with_name("stored")
ASKED = ["Which drugs treat asthma?", "How tall is the moon?", "Which proteins does Imatinib target?"]


def test_importing_the_package_imports_nothing_else_and_every_name_is_there():
    code = "import sys, sse_ray; sys.exit(any(name.startswith(('sse_ray.', 'pydantic')) for name in sys.modules))"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert [getattr(sse_ray, name).__name__ for name in sse_ray.__all__] == sse_ray.__all__
    assert sse_ray.__version__ == tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]


async def test_many_questions_are_answered_in_order_inside_a_running_loop(clinic):
    agent = sse_ray.load(**clinic, **{"retrieval.max_answers": 1})
    frame = sse_ray.to_frame(answers := agent.ask_many(pd.Series(ASKED)))
    assert answers == [agent.ask(question) for question in ASKED]
    assert (list(frame.question), list(frame.status == "answered")) == (ASKED, [True, False, True])
    assert (len(frame.answers[0]), frame.total[0], agent.ask_many([])) == (1, 2, [])
    for wrong in (ASKED[0], frame, [ASKED[0], float("nan")], [ASKED[0], "x" * 20_000]):
        with pytest.raises(InputError, match="question"):
            agent.ask_many(wrong)
    with pytest.raises(InputError, match="ask_many"):
        agent.ask(ASKED)


def test_a_frame_of_answers_always_has_its_columns_and_can_be_saved(clinic, tmp_path):
    agent = sse_ray.load(**clinic)
    answers = agent.ask_many([*ASKED, "How many drugs treat asthma?", "Does Salbutamol treat asthma?"])
    sse_ray.to_frame(answers).to_parquet(tmp_path / "answers.parquet")
    assert list((saved := pd.read_parquet(tmp_path / "answers.parquet")).value[-2:]) == [2, 1]
    assert list(sse_ray.to_frame([])) == list(sse_ray.to_frame(answers[0])) == list(saved)


def test_many_questions_wait_for_their_models_at_the_same_time(clinic, provider, tmp_path):
    provider.delay = 0.3
    answers = sse_ray.load(**clinic, **provider.settings(tmp_path)).ask_many(ASKED[::2])
    assert ([answer.question for answer in answers], provider.most_in_flight > 1) == (ASKED[::2], True)


def test_an_answer_prints_short_however_much_it_holds():
    edges = {"head_type": "drug", "head": [f"Drug{number}" for number in range(900)], "relation": "indication"}
    agent = sse_ray.load(graph=pd.DataFrame(edges | {"tail_type": "disease", "tail": "gout"}))
    answer = agent.ask("Which drugs treat gout?")
    assert (len(answer.answers), "total=900" in repr(answer)) == (900, True)
    assert max(len(repr(answer)), len(str(answer)), len(repr(agent))) < 300


async def test_a_frame_of_questions_is_scored_by_an_agent_as_it_was_loaded(clinic):
    questions = pd.DataFrame({"question": ASKED[:1], "answers": [["Salbutamol", "Other"]], "topic": ["lungs"]})
    scored = sse_ray.evaluate(questions, graph=clinic["graph"], by="topic")
    assert scored.predictions[["topic", "precision", "recall"]].to_numpy().tolist() == [["lungs", 0.5, 0.5]]
    assert (scored.summary["questions"], list(scored.summary["by"]["topic"])) == (1, ["lungs"])
    with pytest.raises(InputError, match="part: expected one of all, train"):
        sse_ray.evaluate(questions, graph=clinic["graph"], part="test")
    blind = sse_ray.load(**clinic, policy="none")
    assert sse_ray.evaluate(questions, agent=blind).predictions.recall.tolist() == [0]


def test_an_interrupted_call_cancels_its_work_and_the_loop_goes_on():
    loop, cleaned = LoopThread(), []

    async def endless():
        try:
            await asyncio.sleep(0.05)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            await asyncio.sleep(20)
        except asyncio.CancelledError:
            await asyncio.sleep(0.01)
            cleaned.append(True)
            raise

    with pytest.raises(KeyboardInterrupt):
        loop.run(endless())
    assert (cleaned, loop.run(asyncio.sleep(0, "next"))) == ([True], "next")
    loop.close()


def test_a_branch_s_reward_is_that_of_the_best_path_through_it(tmp_path):
    write_dataset(tmp_path / "trees", RewardSettings(), train=[SHARED])
    (tmp_path / "results").mkdir()
    rows = sse_ray.open_run(tmp_path).trees()[["node", "round", "action", "reward"]].to_numpy().tolist()
    assert rows == [
        [0, 1, "none", 0.97], [0, 1, "kg", -0.02], [0, 1, "template", 0.96], [0, 1, "both", 0.92],
        [1, 2, "none", -0.02], [1, 2, "kg", 0.97], [1, 2, "template", 0.74], [1, 2, "both", 0.96],
        [2, 3, "both", 0.74],
    ]  # fmt: skip
    with pytest.raises(InputError, match="is not a run"):
        sse_ray.open_run(tmp_path / "trees")


@pytest.mark.parametrize("name", ["run-1", "run-1-stopped"])
def test_an_earlier_release_s_run_gives_its_frames(name):
    run = sse_ray.open_run(folder := STORED / name)
    rewards = [row["reward"] for row in json.loads((folder / "results" / "kg.json").read_text())]
    assert run.results.set_index("policy").reward["kg"] == pytest.approx(sum(rewards) / len(rewards))
    assert len(run.metrics) == len((folder / "metrics.jsonl").read_text().splitlines())
    stored = [row for file in folder.glob("trees/*.parquet") for row in pq.read_table(file).to_pylist()]
    trees = run.trees()
    assert len(trees) == sum(len(node["branches"]) for row in stored for node in row["nodes"])
    assert (trees.gold.isna().all(), trees.reward.notna().all()) == (True, True)


def test_the_example_notebook_trains_on_its_own_reward_inside_a_kernel(job, cluster, tmp_path, monkeypatch):
    for name, value in (cluster | {"PYTHONPATH": str(ROOT), "IPYTHONDIR": str(tmp_path / "ipython")}).items():
        monkeypatch.setenv(name, value)
    notebook = nbformat.read(ROOT / "examples" / "train_and_compare.ipynb", 4)
    (parameters,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ()))
    parameters.source = f"job, run_dir = {str(job)!r}, 'run'"
    again = """
assert sse_ray.train(job, run_dir=run_dir, **{"reward.function": thrifty}) == run
PRICE = 0.5
try:
    sse_ray.train(job, run_dir=run_dir, **{"reward.function": thrifty})
except sse_ray.SseRayError as error:
    print(error)
"""
    notebook.cells.append(nbformat.v4.new_code_cell(again))
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": str(tmp_path)}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert "reward.function was __main__:thrifty@" in outputs[-1].text

    run = sse_ray.open_run(shutil.move(tmp_path / "run", tmp_path / "moved"))
    trees = run.trees()
    lost = trees[(trees["round"] == 1) & (trees.action == "none") & (trees.reward <= 0)]
    assert set(lost.reward.round(6)) <= {-0.06, -0.09, -0.12}  # The last round is `both`, and rounds are free.
    assert (len(lost) > 0, all(trees.gold.map(len)), run.metrics.step.max()) == (True, True, 12)
