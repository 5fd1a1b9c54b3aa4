"""Two real ranks and a real scorer, on a Ray whose object store is smaller than the model."""

import asyncio
import os

import psutil
import pytest
import ray
import torch
from ray._private.internal_api import memory_summary

from sse_ray.actors import pieces
from sse_ray.actors.cluster import ActorFault, Need, actor, reserved
from sse_ray.actors.placement import start_proxy_actors
from sse_ray.config import load_config
from sse_ray.domain import Term
from sse_ray.errors import SseRayError
from sse_ray.learner.batch import Batch
from tests.jobs import actors, wait_for
from tests.samples import write_model

pytestmark = pytest.mark.slow
STORE_BYTES = 100_000_000
PROMPTS = [(1, 2, 3, token) for token in range(4)]
BATCH = Batch(PROMPTS, [Term(state, 3, 0.25) for state in range(4)])


@pytest.fixture(scope="module", autouse=True)
def small_ray():
    ray.init("local", num_cpus=3, num_gpus=1, object_store_memory=STORE_BYTES, include_dashboard=False)
    yield
    ray.shutdown()


def wait_until_all_is_free():
    wait_for(lambda: ray.available_resources().get("CPU") == 3, 20)


async def test_ranks_act_as_one_send_weights_in_pieces_and_report_a_dead_rank_at_once(tmp_path):
    model = write_model(tmp_path, hidden_size=1024, intermediate_size=5000)
    assert (model / "model.safetensors").stat().st_size > 1.4 * STORE_BYTES
    proxy = {"model": model, "scorer": "transformers", "gpus": 0}
    async with start_proxy_actors(load_config({"proxy": proxy, "learner": {"gpus": 0, "ranks": 2}})) as started:
        learners, scorer = started
        await learners._run(lambda _: setattr(pieces, "PIECE_BYTES", 1 << 24))  # The largest tensors take two.
        before, _, after = await asyncio.gather(
            learners.score(PROMPTS), learners.update(BATCH, 1e-5), learners.score(PROMPTS)
        )
        assert (torch.tensor(after) - torch.tensor(before)).abs().max() > 0.1

        syncing, seen = asyncio.create_task(learners.sync(scorer)), []
        while not syncing.done():
            seen.append(await scorer.score(PROMPTS))
        await syncing
        for scores in map(torch.tensor, seen):
            assert any(torch.allclose(scores, torch.tensor(whole), atol=1e-3) for whole in (before, after))
        torch.testing.assert_close(await scorer.score(PROMPTS), after, atol=1e-3, rtol=0)
        assert "Spilled" not in memory_summary(ray.get_runtime_context().gcs_address, stats_only=True)

        hung, dead = actors("LearnerRank")
        sockets = hung.net_connections() + dead.net_connections()
        listening = {socket.laddr.ip for socket in sockets if socket.status == psutil.CONN_LISTEN}
        assert listening <= {"127.0.0.1", "::ffff:127.0.0.1"}
        hung.suspend()
        dead.kill()
        with pytest.raises(ActorFault, match="the learner died"):
            await asyncio.wait_for(learners.update(BATCH, 1e-5), 60)
    wait_until_all_is_free()
    wait_for(lambda: not hung.is_running() or hung.status() == psutil.STATUS_ZOMBIE, 30)


async def test_a_cancelled_start_gives_everything_back(tiny_model):
    config = load_config({"proxy": {"model": tiny_model, "scorer": "learner"}, "learner": {"gpus": 0}})
    starting = asyncio.create_task(start_proxy_actors(config).__aenter__())
    await asyncio.to_thread(wait_for, lambda: ray.available_resources().get("CPU") == 2)
    starting.cancel()
    await asyncio.wait([starting])
    wait_until_all_is_free()


async def test_the_wait_for_nodes_ends_and_says_what_it_was_for(capsys):
    with pytest.raises(SseRayError, match=r"2 ranks of 1 CPU and 1 GPU in 0.2 s \(cluster.nodes_wait_s\)"):
        async with reserved([Need("rank", 2, 1, 1)], 0.2):
            pass
    assert "Waiting up to 0.2 s for nodes with room for 2 ranks" in capsys.readouterr().out
    wait_for(lambda: {group["state"] for group in ray.util.placement_group_table().values()} == {"REMOVED"}, 20)


async def test_an_actor_sees_only_the_gpus_that_it_asked_for():
    class Witness:
        async def gpus(self):
            return os.environ.get("CUDA_VISIBLE_DEVICES")

    without, with_one = actor(Witness).remote(), actor(Witness, num_gpus=1).remote()
    assert await asyncio.gather(without.gpus.remote(), with_one.gpus.remote()) == ["", "0"]
