import json
import re
import shutil
from types import SimpleNamespace

import pytest

from sse_ray.config import load_config
from sse_ray.errors import InputError
from sse_ray.experiments.forecast import folder_bytes
from sse_ray.experiments.rehearsal import _measure
from sse_ray.storage import StoragePath
from sse_ray.training.run import Run
from tests.provider import Provider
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
    run = Run(load_config({"run_dir": str(tmp_path)}), StoragePath(str(tmp_path)), splits=object())
    with pytest.raises(InputError, match="needs up to 3.77 GB, and .* has 1.00 GB free"):
        await _measure(run, None)
