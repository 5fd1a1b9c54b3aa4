import asyncio
import os
import random
import threading
from importlib.util import find_spec
from unittest.mock import Mock

import pytest
import torch
from transformers import AutoModelForCausalLM

from sse_ray.actors.cluster import connected
from sse_ray.actors.placement import start_proxy_actors
from sse_ray.config import load_config
from sse_ray.domain import State, Term
from sse_ray.errors import InputError
from sse_ray.learner.batch import Batch
from sse_ray.proxy.engines import TransformersEngine, vllm_options
from sse_ray.proxy.models import model_folder
from sse_ray.proxy.prefix_cache import PrefixCache
from sse_ray.proxy.prompt import Prompter
from sse_ray.proxy.scorer import Scorer, local_policy, start_engine, with_engine
from sse_ray.proxy.settings import ProxySettings
from tests.samples import write_model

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
    torch.testing.assert_close([rows[0] for rows in scores], engine.score(PROMPTS) * 3, atol=1e-6, rtol=0)


async def test_a_state_is_scored_once_and_again_only_under_new_weights(tiny_model):
    engine = Counted(tiny_model)
    scorer = Scorer(lambda: engine)
    first = await scorer.score(PROMPTS[:5])
    assert (await scorer.score(PROMPTS[:8]))[:5] == first == await scorer.score(PROMPTS[:5])
    assert engine.batches == [5, 3]

    entered, release, score = threading.Event(), threading.Event(), engine.score
    engine.score = lambda prompts: (entered.set(), release.wait(20), score(prompts))[-1]
    under_way = asyncio.create_task(scorer.score(PROMPTS))
    await asyncio.to_thread(entered.wait, 20)
    asyncio.get_running_loop().call_soon(release.set)
    await scorer.reload(lambda engine: engine.load([("model.norm.weight", torch.zeros(64))]))
    await under_way
    torch.testing.assert_close(torch.tensor(await scorer.score(PROMPTS)).exp(), torch.full((20, 4), 0.25))


@pytest.mark.parametrize(("family", "shape"), [("llama", {}), ("mistral", {"sliding_window": 6}), ("gemma2", {})])
def test_kept_prefixes_change_no_score_through_evictions_failures_and_new_weights(tmp_path, family, shape):
    engine, dice, computed = Counted(write_model(tmp_path, family, **shape)), random.Random(0), []
    engine._prefixes, network = PrefixCache(60), engine._network
    engine.model.get_input_embeddings().register_forward_hook(lambda _, ids, __: computed.append(ids[0].numel()))
    engine.score([(1, 2, 3, 4, 5)])
    engine.score([(1, 2, 3, 9, 9), (1, 2)])
    assert computed == [5, 3]
    for turn in range(40):
        prompts = [tuple(dice.choices((1, 2), k=dice.randint(1, 14))) for _ in range(dice.randint(1, 9))]
        if turn % 10 == 3:
            name = "model.layers.0.self_attn.v_proj.weight"
            engine.load([(name, -engine.model.get_parameter(name))])
        if turn % 10 == 6:
            with pytest.raises(IndexError):
                engine.score([*prompts, (10_000,)])
        torch.testing.assert_close(torch.tensor(engine.score(prompts)), network.score(prompts, 1024), atol=1e-4, rtol=0)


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


@pytest.mark.parametrize(
    ("family", "shape", "is_quick"),
    [
        ("llama", {"num_attention_heads": 4, "num_key_value_heads": 2, "mlp_bias": True, "rope_theta": 99.0}, True),
        ("qwen2", {"tied": False, "head_dim": 16}, True),
        ("llama", {"rope_parameters": {"rope_type": "linear", "factor": 4.0, "rope_theta": 1e4}}, False),
        ("qwen3", {}, False),
    ],
)
async def test_a_local_proxy_gives_the_model_s_scores_and_loads_it_only_when_it_must(
    tmp_path, monkeypatch, family, shape, is_quick
):
    model = AutoModelForCausalLM.from_pretrained(write_model(tmp_path, family, **shape)).requires_grad_(False)
    for weight in model.parameters():  # Biases start at 0, and norms at 1.
        weight += 0.1 * torch.randn_like(weight)
    model.save_pretrained(tmp_path)
    monkeypatch.setattr("sse_ray.proxy.scorer.start_engine", start := Mock(wraps=start_engine))
    policy, states = local_policy(tmp_path, ProxySettings()), [State("gene", "which " * size) for size in range(1, 30)]
    scores = await policy.score_states(states[:4])
    assert start.called != is_quick
    scores += await policy.score_states(states[4:])
    assert start.call_count == 1
    logits = torch.stack([model(torch.tensor([policy.prompter(state)])).logits[0, -1] for state in states])
    expected = logits[:, list(policy.prompter.labels)].log_softmax(-1)
    torch.testing.assert_close(torch.tensor(scores), expected, atol=2e-5, rtol=0)


@pytest.mark.parametrize(
    ("given", "has_gpu", "installed", "expected"),
    [
        ({}, False, True, ("transformers", 0)),
        ({}, True, True, ("vllm", 1)),
        ({}, True, False, ("transformers", 1)),
        ({"gpus": 0}, True, True, ("transformers", 0)),
        ({"gpus": 2}, False, True, ("vllm", 2)),
        ({"vllm": {"tensor_parallel_size": 4}}, True, True, ("vllm", 4)),
        ({"scorer": "vllm"}, False, True, ("vllm", 0)),
        ({"scorer": "learner", "gpus": 1}, True, True, ("learner", 0)),
    ],
)
def test_auto_is_the_faster_engine(given, has_gpu, installed, expected, monkeypatch):
    monkeypatch.setattr("sse_ray.proxy.scorer.find_spec", lambda name: installed)
    chosen = with_engine(ProxySettings(**given), has_gpu)
    assert (chosen.scorer, chosen.gpus) == expected


@pytest.mark.parametrize(
    ("gpus", "vllm", "expected"),
    [
        (0.5, {}, (1, 1, None)),
        (2, {}, (1, 2, "ray")),
        (2, {"tensor_parallel_size": 2}, (2, 1, "ray")),
        (8, {"tensor_parallel_size": 4}, (4, 2, "ray")),
        (8, {"pipeline_parallel_size": 2, "distributed_executor_backend": "mp"}, (4, 2, "mp")),
    ],
)
def test_several_gpus_form_a_pipeline_unless_the_user_divides_them(gpus, vllm, expected):
    options = vllm_options(ProxySettings(gpus=gpus, vllm=vllm), on_gpu=True, trains=True)
    names = ("tensor_parallel_size", "pipeline_parallel_size", "distributed_executor_backend")
    assert tuple(map(options.get, names)) == expected
    assert options["gpu_memory_utilization"] < min(gpus, 1)


@pytest.mark.parametrize(
    "proxy",
    [
        {"gpus": 1.5},
        {"gpus": 3, "vllm": {"tensor_parallel_size": 2}},
        {"gpus": 2, "scorer": "transformers"},
        {"vllm": {"tensor_parallel_size": "two"}},
    ],
)
def test_gpus_that_the_engine_could_not_use_are_refused(proxy):
    with pytest.raises(InputError, match="^proxy: "):
        load_config({"proxy": proxy})


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("vllm") and not os.environ.get("CI"), reason="vLLM is not installed")
async def test_vllm_equals_the_learner_before_and_after_an_update():
    config = load_config({"proxy": {"scorer": "vllm", "gpus": 0}, "learner": {"gpus": 0}})
    prompter = Prompter(model_folder(config.proxy.model), 512)
    prompts = [
        prompter(State("gene > underlies > disease; " * 12, f"GENE{at} underlies which disease", "", "nothing"))
        for at in range(4)
    ]
    with connected():
        async with start_proxy_actors(config) as (learners, scorer):
            before = await scorer.score(prompts)
            torch.testing.assert_close(before, await learners.score(prompts), atol=1e-3, rtol=0)
            await learners.update(Batch(prompts, [Term(at, 3, 0.25) for at in range(4)]), 2e-5)
            await learners.sync(scorer)
            after = await scorer.score(prompts)
            torch.testing.assert_close(after, await learners.score(prompts), atol=1e-3, rtol=0)
    assert (torch.tensor(after) - torch.tensor(before)).abs().max() > 0.3
