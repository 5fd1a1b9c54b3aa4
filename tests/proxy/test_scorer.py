import asyncio
import os
from importlib.util import find_spec

import pytest
import torch

from sse_ray.domain import State
from sse_ray.proxy.engines import TransformersEngine
from sse_ray.proxy.prompt import Prompter
from sse_ray.proxy.scorer import Scorer
from sse_ray.proxy.settings import ProxySettings

PROMPTS = [(1, 2, 3, at) for at in range(20)]


class Counted(TransformersEngine):
    def __init__(self, folder):
        super().__init__(folder, [5, 6, 7, 8], ProxySettings())
        self.batches = []

    def score(self, prompts):
        self.batches.append(len(prompts))
        return super().score(prompts)


async def test_concurrent_callers_share_one_batch_of_distinct_prompts(tiny_model):
    engine = Counted(tiny_model)
    scorer = Scorer(lambda: engine)
    scores = await asyncio.gather(*(scorer.score([prompt]) for prompt in PROMPTS * 3))
    assert engine.batches == [20]
    assert [each[0] for each in scores] == engine.score(PROMPTS) * 3


async def test_scores_after_a_load_are_new_and_a_load_that_fails_half_way_gives_none(tiny_model):
    scorer = Scorer(lambda: Counted(tiny_model))
    before = await scorer.score(PROMPTS)
    await scorer.reload(lambda engine: engine.load([("model.norm.weight", torch.zeros(64))]))
    after = torch.tensor(await scorer.score(PROMPTS)).exp()
    assert before != after.tolist()
    torch.testing.assert_close(after, torch.full((20, 4), 0.25))
    with pytest.raises(AttributeError):
        await scorer.reload(lambda engine: engine.load([("model.norm.weight", torch.ones(64)), ("missing", None)]))
    with pytest.raises(AttributeError):
        await scorer.score(PROMPTS)


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("vllm") and not os.environ.get("CI"), reason="vLLM is not installed")
async def test_vllm_equals_the_learner_before_and_after_an_update():
    from sse_ray.actors.cluster import connected
    from sse_ray.config import load_config
    from sse_ray.domain import Term
    from sse_ray.learner.batch import Batch
    from sse_ray.proxy.models import model_folder
    from sse_ray.training.proxy import start_proxy

    config = load_config({"proxy": {"scorer": "vllm", "gpus": 0}, "learner": {"gpus": 0}})
    prompter = Prompter(model_folder(config.proxy.model), 512)
    prompts = [
        prompter(State("gene > underlies > disease; " * 12, f"GENE{at} underlies which disease", "", "nothing"))
        for at in range(4)
    ]
    with connected():
        async with start_proxy(config) as proxy:
            seen = []
            for _ in range(2):
                seen.append(torch.tensor(await proxy.score(prompts)))
                torch.testing.assert_close(
                    seen[-1], torch.tensor(await proxy._learners.score(prompts)), atol=1e-3, rtol=0
                )
                await proxy.update(Batch(prompts, [Term(at, 3, 0.25) for at in range(4)]), 2e-5)
    assert (seen[1] - seen[0]).abs().max() > 0.3
