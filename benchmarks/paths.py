"""Weighted paths: how long they take to learn and to follow, and whether their confidence is right."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.graphs import EDGES, NODES
from sse_ray.domain import Pattern
from sse_ray.knowledge.graph import Graph
from sse_ray.knowledge.settings import GraphSettings, RetrievalSettings
from sse_ray.knowledge.sources import open_graph
from sse_ray.retrieval.inference import Predictor
from sse_ray.retrieval.walk import walk

SHARED = Path(__file__).parents[2] / "shared" / "data"
BUDGET, CAPACITY, GROUP = RetrievalSettings(), 512, 20
SEEDS = range(10, 15)
"""None was used in development. One seed gives a sparse graph too few offers to judge by."""


def measure(scratch: Path) -> dict[str, Any]:
    dice, types = np.random.default_rng(0), {f"type{at}": 5000 for at in range(10)}
    relations = [(f"relation{at}", *map(str, dice.choice(list(types), 2)), 5000) for at in range(200)]
    real = ["hpo", *map(str, SHARED.glob("*_edges.tsv.gz"))]
    return {
        "primekg_size": learning_time(write_grouped(scratch / "large.csv", NODES, EDGES)),
        "200_relations": learning_time(write_grouped(scratch / "varied.csv", types, relations)),
    } | {
        f"{Path(graph).name}, {hidden:.0%} hidden": calibration(graph, hidden)
        for graph in real
        for hidden in (0.3, 0.1)
    }


def write_grouped(path: Path, nodes: Mapping[str, int], relations: Sequence[tuple[str, str, str, int]]) -> Path:
    """Half of the edges join like entities, so there are paths to learn. Learning gives up early on a random graph."""
    dice, tables = np.random.default_rng(0), []
    for relation, head, tail, count in relations:
        places = dice.random(count) ** 2
        heads = (places * nodes[head]).astype(int)
        like = (places * nodes[tail]).astype(int) // GROUP * GROUP + dice.integers(GROUP, size=count)
        tails = np.where(dice.random(count) < 0.5, like, (dice.random(count) ** 2 * nodes[tail]).astype(int))
        labels = {"relation": relation, "head_type": head, "tail_type": tail}
        tables.append(pa.table({"head": heads, "tail": tails} | {k: pa.repeat(v, count) for k, v in labels.items()}))
    pyarrow.csv.write_csv(pa.concat_tables(tables), path)
    return path


def patterns_of(graph: Graph) -> list[Pattern]:
    """Those that drawn questions have, up to a full memory."""
    chains = [chain for chain in graph.schema.patterns(2) if chain[1] != graph.schema.reverse(chain[0])]
    patterns = [*graph.schema.patterns(1), *chains]
    return [patterns[at] for at in np.random.default_rng(0).permutation(len(patterns))[:CAPACITY]]


def learning_time(file: Path) -> dict[str, float]:
    graph = open_graph(GraphSettings(graph=str(file)), 0.3).graph
    learner, start = Predictor(graph, BUDGET, 0.3).learner, time.perf_counter()
    models = [learner.learn(pattern) for pattern in patterns_of(graph)]
    return {"patterns": len(models), "with_paths": sum(map(bool, models)), "seconds": time.perf_counter() - start}


def trial(source: str, hidden: float, seed: int, starts: int) -> tuple[list[tuple[float, bool]], list[float]]:
    """Ask about any entities of a pattern's type, and check what is offered against the whole graph."""
    whole, graph = (open_graph(GraphSettings(graph=source), share, seed).graph for share in (0, hidden))
    predictor, dice, offers, seconds = Predictor(graph, BUDGET, hidden), np.random.default_rng(seed), [], []
    for pattern in patterns_of(graph):
        model = predictor.learner.learn(pattern)
        for start in dice.permutation(graph.types[pattern[0].source])[: starts if model else 0].tolist():
            own, truth = walk(graph, start, pattern, BUDGET), walk(whole, start, pattern, BUDGET).reached
            if not own.truncated and not truth.cut:
                began = time.process_time()
                predicted = predictor.predict(own, model)
                seconds.append(time.process_time() - began)
                offers += zip(predicted.confidences, np.isin(predicted.answers, truth.nodes), strict=True)
    return offers, seconds


def calibration(source: str, hidden: float, seeds: Sequence[int] = SEEDS, starts: int = 200) -> dict[str, Any]:
    trials = [trial(source, hidden, seed, starts) for seed in seeds]
    stated, right = np.array([offer for offers, _ in trials for offer in offers]).reshape(-1, 2).T
    seconds = np.concatenate([times for _, times in trials])
    bands = {"all": stated > 0} | {
        f"{low}-{low + 10}%": (low < (100 * stated).round()) & ((100 * stated).round() <= low + 10)
        for low in range(50, 100, 10)
    }
    return {"question_p50_ms": 1000 * np.median(seconds), "question_p95_ms": 1000 * np.percentile(seconds, 95)} | {
        name: {"offered": int(band.sum()), "stated": stated[band].mean(), "right": right[band].mean()}
        for name, band in bands.items()
        if band.any()
    }
