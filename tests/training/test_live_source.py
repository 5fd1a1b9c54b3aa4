"""Collecting a batch's later rounds under a policy that changes between steps."""

import asyncio
from unittest.mock import AsyncMock

import numpy as np
import pytest

from sse_ray.actors.cluster import connected
from sse_ray.actors.relay import relayed
from sse_ray.actors.workers import start_workers
from sse_ray.config import load_config
from sse_ray.domain import Action
from sse_ray.memory.memory import Memory
from sse_ray.questions.settings import SplitSettings
from sse_ray.questions.sources import load_questions
from sse_ray.rollout.replay import fixed
from sse_ray.training.sources import LiveSource, Recollector
from tests.provider import Provider
from tests.trees import tree, write_dataset

SCHEDULE = np.arange(12).reshape(4, 3)
ACTIONS = [Action.KG, Action.KG, Action.NONE, Action.KG]


class Weights:
    """They choose each of `ACTIONS` in turn."""

    step = 0
    sync = AsyncMock()

    async def score_states(self, states):
        return await fixed(ACTIONS[self.step])(states)


async def collect(config, folder, provider, learner_step):
    """Return each step's trees, the calls made in all and while the learner waited, and the guesses."""
    questions, weights, batches, waited_for = (
        load_questions(None, config, SplitSettings(drawn=40), 0)[:12],
        Weights(),
        [],
        [],
    )
    # The feedback differs with what the Critic saw, so that another action leads to other calls.
    provider.script = lambda form, data, body: (
        {"feedback": str(data), "verdict": "incomplete"} if "Verdict" in form else None
    )
    async with start_workers(config, Memory()) as pool, relayed(weights.score_states) as tail:
        stored = [tree(id=each.id) for each in questions]
        dataset, by_id = write_dataset(folder, config.reward, train=stored), {each.id: each for each in questions}
        before = mark = len(provider.requests)
        async for batch in LiveSource(Recollector(config, dataset, by_id, pool), weights, tail).batches(SCHEDULE):
            batches.append(batch.trees)
            waited_for.append(len(provider.requests) - mark)
            await learner_step()
            mark, weights.step = len(provider.requests), min(weights.step + 1, 3)
    return batches, len(provider.requests) - before, waited_for, pool.guesses


@pytest.mark.slow
async def test_guessing_ahead_changes_no_tree_and_its_wasted_calls_are_counted(generated, tmp_path, monkeypatch):
    guess, guessing, results = Recollector.guess, [], {}

    async def watched(*args):
        guessing.append(asyncio.current_task())
        return await guess(*args)

    with connected():
        for name, stand_in in {"with": watched, "without": AsyncMock(return_value=[])}.items():
            monkeypatch.setattr(Recollector, "guess", stand_in)
            with Provider({"graph": generated}) as provider:
                settings = {"graph": str(generated), "rounds": 2, "branching_rounds": 1, "matching": {"threshold": 1}}
                config = load_config(settings, provider.settings(tmp_path / name / "calls"), {"grpo": {"batch": 3}})
                results[name] = await collect(config, tmp_path / name, provider, lambda: asyncio.gather(*guessing))
                assert provider.repeats() == 0
    (trees, calls, waited_for, guesses), (plain_trees, plain_calls, plain_waited_for, _) = results.values()
    assert trees == plain_trees
    assert [{each.nodes[-1].branches[0].action for each in batch} for batch in trees] == [{each} for each in ACTIONS]
    assert 0 < calls - plain_calls == len(guesses.wasted) < guesses.calls
    # All four batches were guessed under the first weights, which were wrong only for the third.
    assert [count > 0 for count in waited_for[1:]] == [False, True, False]
    assert all(plain_waited_for)
