"""`walk` on a graph of PrimeKG's size."""

import json
import random
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.graphs import name, write_primekg_like
from sse_ray.knowledge.settings import GraphSettings, RetrievalSettings
from sse_ray.knowledge.sources import open_graph
from sse_ray.retrieval.walk import walk

OPEN = """
import json, sys, time
start = time.perf_counter()
from sse_ray.knowledge.sources import GraphSettings, open_graph
open_graph(GraphSettings(graph=sys.argv[1])).link("Generated drug5x")
peak = [line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")]
print(json.dumps([time.perf_counter() - start, int(peak[0]) * 1024 / 1e9]))
"""


def measure(scratch: Path) -> dict[str, Any]:
    drawn = write_primekg_like(file := scratch / "kg.csv")
    (prepare_s, prepare_gb), (reopen_s, _) = (
        json.loads(subprocess.check_output([sys.executable, "-c", OPEN, file])) for _ in range(2)
    )
    linker, budget, dice = open_graph(GraphSettings(graph=str(file))), RetrievalSettings(), random.Random(0)
    graph = linker.graph

    drugs = drawn["indication"][drawn["indication"][:, 1] == 40, 0]
    proteins = drawn["drug_protein"][np.isin(drawn["drug_protein"][:, 0], drugs), 1]
    result = walk(
        graph,
        linker.link(name("disease", 40)).nodes[0],
        graph.schema.resolve("disease", ["indication", "drug_protein"]),
        budget,
    )
    assert set(graph.names(result.answers)) == {name("gene/protein", each) for each in proteins} != set()

    times: dict[int, list[float]] = {1: [], 2: [], 3: []}
    for hops, seconds in times.items():
        patterns = list(graph.schema.patterns(hops))
        while len(seconds) < 1000:
            pattern = dice.choice(patterns)
            # Squared, so that hubs are asked about most.
            mention = name(pattern[0].source, int(len(graph.types[pattern[0].source]) * dice.random() ** 2))
            start = time.perf_counter()
            if nodes := linker.link(mention, pattern[0].source).nodes:
                graph.names(walk(graph, nodes[0], pattern, budget).answers)
                seconds.append(1000 * (time.perf_counter() - start))
    return {
        "nodes": len(graph.nodes),
        "rows": 2 * sum(map(len, drawn.values())),
        "prepare_s": prepare_s,
        "prepare_gb": prepare_gb,
        "reopen_s": reopen_s,
        "p95_ms": np.percentile(np.concatenate(list(times.values())), 95),
        "p95_ms_by_hops": {hops: np.percentile(seconds, 95) for hops, seconds in times.items()},
    }
