"""Collecting a batch's later rounds under a policy that changes with every step."""

import asyncio

import numpy as np
import pytest

from sse_ray.actors.cluster import connected
from sse_ray.actors.relay import relayed
from sse_ray.actors.workers import start_workers
from sse_ray.config import load_config
from sse_ray.domain import Action, FixedPolicy
from sse_ray.memory.memory import Memory
from sse_ray.questions.sources import load_questions
from sse_ray.rollout.replay import fixed
from sse_ray.training.collect import grow_trees
from sse_ray.training.sources import LiveSource, StoredSource
from tests.provider import Provider
from tests.trees import write_dataset

SCHEDULE = np.arange(12).reshape(4, 3)
ACTIONS = [Action.KG, Action.KG, Action.NONE, Action.KG]


async def collect(config, folder, provider, learner_step):
    """Return each step's trees, the calls made in all and while the learner waited, and the guesses."""
    questions, step, waited_for = load_questions(None, config, 40, 0)[:12], [0], []
    # Each round's feedback differs with the plan, so that another action leads to other calls.
    provider.script = lambda form, data, body: {"feedback": str(data), "accepted": False} if form == "Verdict" else None
    async with start_workers(config, Memory()) as pool, relayed(lambda states: fixed(ACTIONS[step[0]])(states)) as tail:
        stored = (await grow_trees(config, questions, pool, FixedPolicy(Action.TEMPLATE))).trees
        dataset, by_id = write_dataset(folder, config.reward, train=stored), {each.id: each for each in questions}
        before, mark, batches = len(provider.requests), len(provider.requests), []
        async for batch in LiveSource(config, StoredSource(dataset), by_id, pool, tail).batches(SCHEDULE):
            batches.append(batch.trees)
            waited_for.append(len(provider.requests) - mark)
            await learner_step()
            mark, step[0] = len(provider.requests), min(step[0] + 1, 3)
    return batches, len(provider.requests) - before, waited_for, pool.guesses


@pytest.mark.slow
async def test_guessing_ahead_changes_no_tree_and_its_wasted_calls_are_counted(generated, tmp_path, monkeypatch):
    guess, guessing, results = LiveSource._guess, [], {}

    def watched(self, batch):
        guessing.append(asyncio.ensure_future(guess(self, batch)))
        return asyncio.wait(guessing)

    with connected():
        for name, stand_in in {"with": watched, "without": lambda *_: asyncio.sleep(0)}.items():
            monkeypatch.setattr(LiveSource, "_guess", stand_in)
            with Provider({"graph": generated}) as provider:
                settings = {"graph": str(generated), "rounds": 2, "branching_rounds": 1, "matching": {"threshold": 1}}
                config = load_config(settings, provider.settings(tmp_path / name / "calls"))
                results[name] = await collect(config, tmp_path / name, provider, lambda: asyncio.gather(*guessing))
                assert provider.repeats() == 0
    (trees, calls, waited_for, guesses), (plain_trees, plain_calls, plain_waited_for, _) = results.values()
    assert trees == plain_trees
    assert [{each.nodes[-1].branches[0].action for each in batch} for batch in trees] == [{each} for each in ACTIONS]
    assert 0 < calls - plain_calls == len(guesses.wasted) < guesses.calls
    assert (waited_for[1], plain_waited_for[1] > 0) == (0, True)  # The policy did not change before the second step.
