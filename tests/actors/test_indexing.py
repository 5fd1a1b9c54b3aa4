import asyncio

import pytest
import ray

import sse_ray
from sse_ray.actors.cluster import ActorFault, connected
from sse_ray.actors.indexing import build_index
from sse_ray.actors.workers import start_workers
from sse_ray.config import load_config
from sse_ray.domain import Action, FixedPolicy
from sse_ray.errors import InputError
from sse_ray.memory.memory import Memory
from sse_ray.rollout.episodes import predict
from tests.samples import question, write_generated

pytestmark = pytest.mark.slow
DENSE = {"retrieval": {"retriever": "dense"}, "matching": {"threshold": 1}}


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    """One that no other test has indexed, on a running cluster."""
    with connected():
        yield {"graph": str(write_generated(tmp_path_factory.mktemp("indexing") / "graph.csv", 31))}


def test_a_relation_that_a_worker_lacks_is_encoded_once_and_aloud_though_it_holds_every_cpu(graph, capsys):
    config = load_config(graph, DENSE, {"cluster": {"worker_cpus": ray.cluster_resources()["CPU"], "stall_s": 200}})
    questions = [question(f"Which genes underlie Syndrome {number}?", "GENE1") for number in range(5)]

    async def play():
        async with start_workers(config, Memory()) as pool:
            return await pool.map(predict, questions, FixedPolicy(Action.KG), config.matching)

    answers = [list(prediction.answers) for prediction in asyncio.run(play())]
    assert capsys.readouterr().err.count("Dense index: 31 triplets are encoded") == 1
    agent = sse_ray.load(**graph, **DENSE)
    assert answers == [[item.name for item in agent.ask(asked.request.text).answers] for asked in questions]
    assert any(answers)
    build_index(config, pytest.fail, questions=questions)


def test_the_stage_encodes_passages_once(graph, tmp_path):
    (tmp_path / "7.txt").write_text("GENE1 underlies Syndrome 1.")
    config, said = load_config(graph, {"passages": tmp_path, "cluster": {"stall_s": 200}}), []
    build_index(config, said.append)
    assert said[-1] == "Dense index: 1 passages are encoded"
    build_index(config, pytest.fail)


def test_an_encoder_that_cannot_load_or_a_gpu_that_never_comes_is_one_line(graph, tmp_path):
    (tmp_path / "config.json").write_text("{}")
    config = load_config(graph, DENSE, {"retrieval": {"encoder": str(tmp_path)}, "cluster": {"stall_s": 200}})
    with pytest.raises(InputError, match=r"^the encoder .* cannot be loaded: .*\Z"):
        build_index(config, print, questions=[question("Which genes underlie Syndrome 1?")])
    (tmp_path / "modules.json").write_text("[{}]")
    with pytest.raises(ActorFault, match=r"^the index's encoder failed: 'path'\Z"):
        build_index(config, print, questions=[question("Which genes underlie Syndrome 1?")])
    with pytest.raises(ActorFault, match="no GPU encoded a block in 1 s"):
        build_index(load_config(graph, DENSE, {"cluster": {"stall_s": 1}}), print, gpus=1)
