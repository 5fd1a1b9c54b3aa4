import re
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

from sse_ray.cli import launch
from sse_ray.config import load_config
from sse_ray.errors import InputErrors
from sse_ray.experiments.dry_run import dry_run_report
from sse_ray.experiments.forecast import (
    Forecast,
    SplitSizes,
    TrainingSpeed,
    assumed_collection,
    assumed_training,
    training_hours,
)
from sse_ray.llm.prices import thinks
from sse_ray.llm.settings import ModelSettings
from sse_ray.proxy.models import ModelShape
from sse_ray.training.preflight import KNOWN_MODELS, check_job, problems_in

SIZES = SplitSizes(train=10, validation=2, held_out=3)


def report(*layers):
    lines = []
    try:
        for line in dry_run_report({"": load_config(*layers)}):
            lines.append(line)
    except InputErrors as errors:
        return "\n".join(lines), errors.args
    return "\n".join(lines), ()


def test_the_paper_s_job_is_priced_with_no_key_network_ray_or_torch_and_every_problem_is_listed(tmp_path):
    code = """
import atexit, socket, sys, ray
from sse_ray.cli import main
socket.socket.connect = ray.init = lambda *_, **__: sys.exit("it reached out")
atexit.register(lambda: print("torch" in sys.modules))
main()
"""
    words = ["train", "paper", "aliases=missing.csv", "learner.ranks=600", "--dry-run"]
    done = subprocess.run([sys.executable, "-c", code, *words], cwd=tmp_path, capture_output=True, text=True)
    for problem in ("GEMINI_API_KEY", "ANTHROPIC_API_KEY", "missing.csv: no such file", "600 learner ranks"):
        assert sum(problem in line for line in done.stderr.splitlines()) == 1, done.stderr
    # 30,532 questions, each read once and played four ways at three calls a round.
    for text in (
        "Model calls: 396,916 to",
        "Dollars: $",
        "exceeds the cap",
        "72.7B",
        "Disk: ",
        "Not checked: primekg",
    ):
        assert text in done.stdout
    assert (done.returncode, "can hold" in done.stdout, done.stdout.split()[-1]) == (1, False, "False")
    assert list(tmp_path.iterdir()) == []


def test_local_questions_are_counted_and_a_model_of_unknown_shape_is_said_to_be_unchecked(generated, tmp_path):
    job = {"graph": str(generated), "run_dir": str(tmp_path), "split": {"max_train": 20, "max_held_out": 6}}
    text, problems = report(job, {"proxy": {"model": "lab/unpublished"}, "hidden_edges": 0.2})
    assert "Hidden edges: 20% of the graph's; hidden_edges=0 keeps it whole\nThe rules can read all 30 " in text
    assert ("20 to train on, 4 to validate, 6 held out\n" in text, "can hold" in text, problems) == (True, True, ())
    assert ("Not checked: the memory and disk that lab/unpublished needs" in text, "Memory:" in text) == (True, False)


def test_a_real_run_names_its_problems_together():
    config = load_config({"graph": "missing.csv", "roles": "llm", "learner": {"ranks": 600}})
    with pytest.raises(InputErrors, match="missing.csv: no such file; roles=llm needs llm.model.*600 learner ranks"):
        check_job(config, collects=True, trains=False)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"roles": "direct"}, (15, 15)),
        # A tree has 4 to 4 + 16 + 16 rounds. Five questions also play up to three rounds, and write a template.
        ({}, (15 * 13, 15 * 109 + 5 * 10)),
        # By default the first round's four actions take 10 calls, and each of the four second rounds' take 8.
        ({"llm": {"every_role": False}}, (15 * 1, 15 * (1 + 10 + 4 * 8 + 16 * 3) + 5 * 10)),
        # Sixteen paths play their third round again. Training guesses and corrects, and validation comes twice.
        # Held-out trees are played six more times, but only three other actions exist.
        ({"later_rounds": "policy"}, (15 * 13, 15 * 109 + 5 * 10 + 16 * 3 * (10 * 2 + 2 * 2 + 3 * 3))),
    ],
)
def test_calls_are_those_counted_by_hand(settings, expected):
    llm = {"model": "a/b", "every_role": True}
    config = load_config({"roles": "llm", "llm": llm, "rounds": 3, "memory": {"share": 0.5}}, settings)
    assert Forecast(config, assumed_collection(config, SIZES)).calls == expected


@pytest.mark.parametrize(
    ("model", "effort", "expected"),
    [
        ("gemini/gemini-3.1-pro-preview", None, True),
        ("anthropic/claude-sonnet-5-5", None, True),
        ("anthropic/claude-sonnet-4-5", None, False),
        ("anthropic/claude-sonnet-4-5", "low", True),
        ("openai/gpt-5.1", None, False),
        ("openai/gpt-4o", None, False),
    ],
)
def test_thinking_is_priced(model, effort, expected):
    llm = {"model": model, "reasoning_effort": effort, "usd_per_million": [1, 10]}
    price = assumed_collection(load_config({"roles": "llm", "llm": llm}), SIZES).usd_a_call
    assert (thinks(ModelSettings(**llm)), price) == (expected, pytest.approx(0.0116 if expected else 0.0016))


def test_hours_and_gpu_hours_are_those_worked_by_hand():
    config = load_config(
        {"roles": "llm", "llm": {"model": "a/b", "requests_per_minute": 1, "every_role": True}},
        {"rounds": 1, "memory": {"share": 0}},
        {"sft": {"batch": 5}, "grpo": {"batch": 10}, "learner": {"ranks": 3, "gpus": 1, "checkpoint_minutes": 1e9}},
        {"proxy": {"gpus": 1}},
    )
    speed = TrainingSpeed(10, start_and_export=1800, update=360, train_a_token=12, score_a_token=0, sync=120, save=600)
    collection = assumed_collection(config, SIZES)._replace(seconds_a_call=2)
    training = assumed_training(config, ModelShape(1000, 1, 1, 1, 1))
    training = training._replace(hours=training_hours(config, SIZES, 1, speed))
    text = "\n".join(Forecast(config, collection, training).describe())
    # 195 calls at one a minute. Then 0.5 h to start, four updates of 0.1 h, 300 tokens in 1 h, three transfers in
    # 0.1 h, and two checkpoints and a restore in 0.5 h.
    assert re.findall(r"(?:collect|train|GPU-hours): ([\d.]+)", text) == ["3.25", "2.50", "10.0"]


def test_a_disk_that_cannot_hold_two_checkpoints_and_the_best_weights_is_a_problem(generated, tmp_path, monkeypatch):
    job = {"graph": str(generated), "run_dir": str(tmp_path / "new" / "run"), "split": {"drawn": 40}}
    needed = 134_515_008 * (12 + 12 + 4)
    for free, count in ((needed, 0), (needed - 1, 1)):
        monkeypatch.setattr(shutil, "disk_usage", lambda _, free=free: SimpleNamespace(free=free))
        assert ["needs up to 3.77 GB" in problem for problem in report(job)[1]] == [True] * count


@pytest.mark.parametrize(("name", "shape"), KNOWN_MODELS.items())
def test_a_known_model_s_parameters_follow_from_its_shape(name, shape):
    width, is_qwen, is_tied = (
        (192 if "Smol" in name else 512 if "-7B" in name else 1024),
        "Qwen" in name,
        "Smol" in name,
    )
    attention = 2 * shape.hidden * (shape.hidden + width) + is_qwen * (shape.hidden + 2 * width)
    layer = attention + 3 * shape.hidden * shape.intermediate + 2 * shape.hidden
    assert shape.parameters == shape.layers * layer + (2 - is_tied) * shape.vocabulary * shape.hidden + shape.hidden


@pytest.mark.parametrize(
    ("driver", "cuda", "gpus", "refused"),
    [
        ("570.86.15", "13.0", None, True),
        ("580.65.06", "13.0", 1, False),
        ("570.1", "12.8", 1, False),
        ("570.1", "13.0", 0, False),
    ],
)
def test_a_driver_too_old_for_torch_s_cuda_is_refused(tmp_path, monkeypatch, driver, cuda, gpus, refused):
    import torch

    assert launch._torch_cuda() == (torch.version.cuda or "")
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho {driver}\necho {driver}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(launch, "_torch_cuda", lambda: cuda)
    problems = problems_in(launch.machine_checks(load_config({"learner": {"gpus": gpus}})))
    assert any(f"driver 580 or newer, and this machine has {driver};" in problem for problem in problems) == refused
