"""Queries with two conditions, on a graph of PrimeKG's size."""

import random
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.graphs import name, write_primekg_like
from sse_ray.knowledge.query_data import read_query
from sse_ray.knowledge.settings import GraphSettings, RetrievalSettings
from sse_ray.knowledge.sources import open_graph
from sse_ray.knowledge.wording import Wording
from sse_ray.retrieval.walk import Walker
from sse_ray.roles.rules.reader import Reader

QUERIES = 3000


def measure(scratch: Path) -> dict[str, Any]:
    drawn = write_primekg_like(file := scratch / "kg.csv")
    linker, dice = open_graph(GraphSettings(graph=str(file))), random.Random(0)
    graph, reader = linker.graph, Reader(linker)
    walker, hops = Walker(graph, RetrievalSettings()), list(graph.schema.hops)

    treating, barred = ({*pairs[pairs[:, 1] == 0, 0]} for pairs in (drawn["indication"], drawn["contraindication"]))
    text = f"Which drugs treat {name('disease', 0)} and are not contraindicated in {name('disease', 0)}?"
    answers = set(graph.names(walker.run(reader.read(text).query.entities).answers))
    assert answers == {name("drug", drug) for drug in treating - barred} != set()

    def condition(hop):
        # Squared, so that hubs are asked about most.
        number = int(len(graph.types[hop.source]) * dice.random() ** 2)
        step = next(step for step, other in graph.schema.steps_from(hop.source).items() if other == hop)
        return {"entity": name(hop.source, number), "type": hop.source, "path": [step]}

    times: dict[str, list[float]] = defaultdict(list)
    while len(times["as_data"]) < QUERIES:
        first = dice.choice(hops)
        second = dice.choice([hop for hop in hops if hop.target == first.target])
        data = {dice.choice(["and", "or", "without"]): [condition(first), condition(second)]}
        if not all(linker.link(part["entity"]).nodes for part in next(iter(data.values()))):
            continue
        start = time.perf_counter()
        query = read_query(data, linker)[0]
        expected = graph.names(walker.run(query.entities).answers)
        times["as_data"].append(1000 * (time.perf_counter() - start))

        text = Wording(graph).question(query)
        start = time.perf_counter()
        answers = graph.names(walker.run(reader.read(text).query.entities).answers)
        times["from_words"].append(1000 * (time.perf_counter() - start))
        assert set(answers) == set(expected), text
    return {"nodes": len(graph.nodes)} | {
        way: {"p50_ms": np.percentile(spans, 50), "p95_ms": np.percentile(spans, 95)} for way, spans in times.items()
    }
