"""How long the learner waits for trees when the Proxy chooses later rounds, with and without guessing ahead."""

import contextlib
import io
import json
import re
import shutil
from pathlib import Path
from typing import Any
from unittest.mock import AsyncMock, patch
from zlib import crc32

from benchmarks.states import quickstart
from sse_ray.actors.cluster import connected
from sse_ray.experiments.job import run_job
from sse_ray.training.sources import Recollector
from tests.provider import Provider

STEPS = 24
SETTINGS: dict[str, Any] = {
    "rounds": 4,
    "later_rounds": "policy",
    "split": {"drawn": 600, "max_train": 8 * STEPS, "max_held_out": 4, "validation": 0},
    "sft": {"batch": 16, "max_steps": 3},
    "grpo": {"batch": 8, "max_steps": STEPS},
}


def measure(scratch: Path) -> dict[str, Any]:
    """Both sides start from one collection and its cache of calls, and train the quickstart's Proxy."""
    figures = {}
    with connected(), Provider({"graph": "hpo"}) as provider:
        provider.script = _demanding_critic

        def run(name: str, **settings: Any) -> str:
            own = {"run_dir": str(scratch / name), **provider.settings(scratch / name / "calls"), **settings}
            with contextlib.redirect_stdout(io.StringIO()) as output:
                run_job(quickstart(SETTINGS, own))
            return output.getvalue()

        run("collected", stop_after="collect")
        provider.delay = 1.0
        for name, guess in (("guessing", Recollector.guess), ("plain", AsyncMock(return_value=[]))):
            shutil.copytree(scratch / "collected", scratch / name)
            with patch.object(Recollector, "guess", guess):
                before, output = len(provider.requests), run(name)
            rows = map(json.loads, (scratch / name / "metrics.jsonl").read_text().splitlines())
            steps = [row for row in rows if row["stage"] == "grpo"]
            figures[name] = {
                "waited_s": sum(row["waited"] for row in steps),
                "waited_s_by_step": [row["waited"] for row in steps],
                "grpo_s": sum(row["seconds"] for row in steps),
                "calls": len(provider.requests) - before,
                "wasted_calls": sum(int(count) for count in re.findall(r"(\d+) of them wasted", output)),
                "last_reward": steps[-1]["reward"],
            }
    assert abs(figures["guessing"]["last_reward"] - figures["plain"]["last_reward"]) < 1e-4
    return {"share_of_waiting": figures["guessing"]["waited_s"] / figures["plain"]["waited_s"], **figures}


def _demanding_critic(form: str, data: dict[str, Any], body: object) -> dict[str, Any] | None:
    """A real Critic's words differ with what it saw, so that a later round's calls are new ones."""
    return {"feedback": f"Review {crc32(json.dumps(data).encode()) % 7}."} if "Verdict" in form else None
