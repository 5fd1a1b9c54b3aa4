"""Encoding the dense index on Ray Data, against one worker that has every core. Both sides include their start."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import ray

from sse_ray.actors.cluster import TENSOR_ENV, connected, use_cores
from sse_ray.actors.indexing import build_index
from sse_ray.config import Config, load_config
from sse_ray.domain import Cardinality, Request
from sse_ray.knowledge.sources import open_graph
from sse_ray.questions.question import Question
from sse_ray.retrieval.encoder import encoder_named
from sse_ray.retrieval.vectors import TripletVectors


def triplets_of(config: Config) -> TripletVectors:
    return TripletVectors(open_graph(config), encoder_named(config.retrieval.encoder))


@ray.remote(max_calls=1, runtime_env={"env_vars": TENSOR_ENV})
def one_worker(config: Config, edges: range) -> bytes:
    use_cores()
    return triplets_of(config).encode(edges)


def measure(scratch: Path) -> dict[str, Any]:
    config = load_config({"graph": "hpo", "retrieval": {"retriever": "dense"}})
    relations = [kind.relation for kind in open_graph(config).graph.schema.groups]
    file = triplets_of(config).file(relations.index("underlies"))
    question = Question("q", Request("What causes Marfan syndrome?"), ("FBN1",), Cardinality.ALL, "q", "q")
    said: list[float] = []
    with connected():
        start = time.perf_counter()
        plain = np.frombuffer(ray.get(one_worker.remote(config, file.rows)), np.float32)
        said.append(time.perf_counter())
        build_index(config, lambda _: said.append(time.perf_counter()), questions=[question])
    np.testing.assert_allclose(file.mapped().ravel(), plain, atol=1e-5)
    return {
        "triplets": len(file.rows),
        "one_worker_per_s": len(file.rows) / (said[0] - start),
        "stage_per_s": len(file.rows) / (said[-1] - said[0]),
        "longest_silence_s": np.diff(said).max(),
    }
