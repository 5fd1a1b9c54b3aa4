"""As much of the GPU path as runs without one."""

import os
from importlib.util import find_spec
from pathlib import Path

import pytest
import ray
import torch
from ray.cluster_utils import Cluster

from sse_ray.actors.placement import place_on_cluster, start_proxy_actors
from sse_ray.config import load_config
from sse_ray.domain import Term
from sse_ray.learner.batch import Batch
from sse_ray.proxy.engines import VLLM_ENV, vllm_options
from sse_ray.proxy.settings import ProxySettings
from tests.actors import fake_gpus
from tests.jobs import actors

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not find_spec("vllm") and not os.environ.get("CI"), reason="vLLM is not installed"),
]


def test_vllm_understands_the_options_and_variables_for_gpus(tiny_model, monkeypatch):
    monkeypatch.setenv("VLLM_TARGET_DEVICE", "cpu")
    from vllm import EngineArgs, envs
    from vllm.utils import torch_utils

    settings = ProxySettings(gpus=2, vllm={"hf_overrides": {"rms_norm_eps": 0.5}})
    config = EngineArgs(str(tiny_model), **vllm_options(settings, on_gpu=True, trains=True)).create_engine_config()
    assert (config.model_config.dtype, config.model_config.head_dtype) == (torch.bfloat16, torch.float32)
    assert config.model_config.hf_config.rms_norm_eps == 0.5
    assert (config.parallel_config.pipeline_parallel_size, config.parallel_config.use_ray) == (2, True)
    assert config.weight_transfer_config.backend == "nccl"
    assert set(VLLM_ENV) <= set(envs.environment_variables)
    assert torch.cuda.set_stream is torch_utils._patched_set_stream  # It is how the learner keeps its CUDA stream.


@pytest.fixture
def four_nodes(tmp_path, monkeypatch):
    fake_gpus.install(tmp_path)
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{Path(__file__).parents[2]}")
    monkeypatch.setenv("DS_ACCELERATOR", "cpu")
    monkeypatch.setenv("VLLM_TARGET_DEVICE", "cuda")  # With `cpu`, vLLM looks for no plugin.
    cluster = Cluster()
    try:
        for _ in range(4):
            cluster.add_node(num_cpus=1, num_gpus=1, include_dashboard=False)
        ray.init(cluster.address)
        yield
    finally:
        ray.shutdown()
        cluster.shutdown()


async def test_a_pipeline_across_two_nodes_takes_two_ranks_weights_by_vllm_s_transfer(four_nodes, tiny_model):
    def pretend_to_have_gpus(actor):
        engine = actor._scorer._engine.result()
        engine._llm.collective_rpc("act_as_gpu_worker")
        engine.gpu_workers = 2

    vllm = {
        "weight_transfer_config": {"backend": "nccl"},
        "worker_extension_cls": "tests.actors.fake_gpus.WorkerExtension",
    }
    config = load_config({"proxy": {"model": tiny_model, "gpus": 2, "vllm": vllm}, "learner": {"ranks": 2}})
    prompts = [(*range(1, 300), token) for token in range(4)]  # Long enough to share blocks of the prefix cache.
    async with start_proxy_actors(place_on_cluster(config)) as (learners, scorer):
        assert len({process.parent() for process in actors("RayWorkerProc") + actors("LearnerRank")}) == 4
        await scorer.actor.__ray_call__.remote(pretend_to_have_gpus)
        await learners._run(fake_gpus.replace_nccl)
        learners._on_gpu = True
        scores = await scorer.score(prompts)
        for action in (3, 0):
            await learners.update(Batch(prompts, [Term(state, action, 0.25) for state in range(4)]), 3e-3)
            await learners.sync(scorer)
            old, scores = scores, await scorer.score(prompts)
            torch.testing.assert_close(scores, await learners.score(prompts), atol=1e-3, rtol=0)
            assert (torch.tensor(scores) - torch.tensor(old)).abs().max() > 0.1
