import json
import re
import shutil
from types import SimpleNamespace

import pytest

from sse_ray.config import load_config
from sse_ray.errors import AccessError, InputError
from sse_ray.experiments.forecast import Forecast, assumed_collection, folder_bytes
from sse_ray.experiments.rehearsal import _measure
from sse_ray.experiments.roles_trial import try_roles
from sse_ray.questions.sources import load_questions
from sse_ray.questions.splits import split
from sse_ray.storage import StoragePath
from sse_ray.training.collect import collect
from sse_ray.training.run import TrainingRun
from tests.local_workers import start_local_workers
from tests.provider import Provider, failure
from tests.samples import cli


def figures(name, text):
    return [float(number.replace(",", "")) for number in re.findall(r"[\d,.]*\d", re.search(f"{name}: (.*)", text)[1])]


@pytest.mark.slow
def test_a_rehearsal_s_calls_are_reused_and_its_forecast_holds_the_run(job, generated, tmp_path, cluster):
    run = tmp_path / "run"
    with Provider({"graph": generated}) as provider:

        def requests_of(*words):
            before = len(provider.requests)
            return cli(*words, env=cluster).stdout, [json.dumps(body) for body in provider.requests[before:]]

        small = [job, "split.drawn=40", "llm.usd_per_million=[1, 4]", "budget.usd=9"]
        words = [*small, f"run_dir={run}", *provider.words(tmp_path / "calls")]
        forecast, rehearsed = requests_of("submit", *words, "--rehearse")
        forms = {body["response_format"]["json_schema"]["name"] for body in provider.requests}
        assert forms == {"Task", "Plan", "Answers", "Verdict", "TemplateText"}
        assert {file.name for file in run.iterdir()} == {
            "calls",
            "config.yaml",
            "rehearsal.json",
            "run.json",
            "spend.json",
        }
        assert "The scorer agrees with the learner" in forecast
        given = json.loads((run / "run.json").read_text())["given"]
        assert ("split.drawn" in given, "split.by" in given) == (True, False)  # Defaults are not submitted.

        again, repeated = requests_of("train", *words, "budget.usd=8", "--rehearse")
        assert ("Loaded" in again, repeated, "the cap is $8.00" in again) == (False, [], True)

        _, later = requests_of("train", *words, "grpo.max_steps=2")  # The rehearsal locked no setting.
        assert "has begun training" in requests_of("train", *words, "--rehearse")[0]
        fresh = [f"run_dir={tmp_path / 'fresh'}", *provider.words(tmp_path / "fresh-calls"), "stop_after=collect"]
        _, needed = requests_of("train", *small, *fresh)

    assert sorted(rehearsed + later) == sorted(needed)
    spent = [json.loads((folder / "spend.json").read_text())["usd"] for folder in (run, tmp_path / "fresh")]
    assert spent[0] == pytest.approx(spent[1])
    for name, taken in (("Model calls", len(needed)), ("Dollars", spent[0])):
        least, most, *_ = figures(name, forecast.partition("Forecast")[2])
        assert least <= taken <= most < 6 * least
    assert folder_bytes(run) < figures("Disk", forecast)[0] * 1e9


async def test_a_disk_that_is_too_small_is_found_before_any_question_is_played(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**9))
    run = TrainingRun(load_config({"run_dir": str(tmp_path)}), StoragePath(str(tmp_path)), splits=object())
    with pytest.raises(InputError, match="needs up to 3.77 GB, and .* has 1.00 GB free"):
        await _measure(run)


@pytest.fixture
def by_default(generated, tmp_path, monkeypatch):
    """A provider, and a job whose models are called only for what code cannot settle. It needs no Ray."""
    for module in ("experiments.roles_trial", "training.collect"):
        monkeypatch.setattr(f"sse_ray.{module}.start_workers", start_local_workers)

    def job(**llm):
        small = {"graph": str(generated), "split": {"drawn": 60}, "matching": {"threshold": 1}, "rounds": 3}
        config = load_config(small, provider.settings(tmp_path / "calls", every_role=False, **llm))
        splits = split(load_questions(None, config, config.split, 0), config.split, 0)
        return config, splits, StoragePath(str(tmp_path / "run"))

    with Provider({"graph": generated}) as provider:
        yield provider, job


async def test_where_code_settles_most_rounds_the_forecast_still_holds_the_run(by_default):
    provider, job = by_default
    config, splits, run = job()
    collection, states, _ = await try_roles(config, splits, run)
    await collect(config, splits, run)
    least, most = Forecast(config, collection).calls
    assumed_least, assumed_most = Forecast(config, assumed_collection(config, collection.sizes)).calls
    assert max(assumed_least, least) <= len(provider.requests) <= most < assumed_most / 3
    assert (provider.repeats(), bool(states), collection.seconds_a_call > 0) == (0, True, True)


async def test_a_model_that_the_sample_never_needs_is_still_tried(by_default):
    provider, job = by_default
    provider.script = lambda form, data, body: failure(401) if body["model"] == "critic" else None
    with pytest.raises(AccessError, match="openai/critic"):
        await try_roles(*job(critic={"model": "openai/critic"}))
