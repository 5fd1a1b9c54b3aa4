"""Finding, in the graph alone, another chain of relations that reaches the same answers."""

from typing import NamedTuple

import numpy as np

from sse_ray.domain import Pattern
from sse_ray.knowledge.graph import Graph
from sse_ray.knowledge.settings import RetrievalSettings
from sse_ray.retrieval.walk import infer, walk

TRIALS = 64
LEAST_PRECISION = 0.2
LEAST_HITS = 3


class Fallback(NamedTuple):
    pattern: Pattern
    precision: float
    """How often its first answer was one that the direct path gives too."""


def find_fallback(graph: Graph, asked: Pattern, budget: RetrievalSettings) -> Fallback | None:
    """Try each chain of one or two hops on entities whose direct answers are known."""
    sources = np.array(graph.types[asked[0].source])
    starts = np.unique(graph.follow(sources, asked[0])[0].sources)
    sample = np.random.default_rng(0).permutation(starts)[: 4 * TRIALS].tolist()
    known = [(start, set(answers)) for start in sample if (answers := walk(graph, start, asked, budget).answers)]

    best, most = None, LEAST_HITS - 1
    for pattern in (*graph.schema.patterns(1), *graph.schema.patterns(2)):
        joins = (pattern[0].source, pattern[-1].target) == (asked[0].source, asked[-1].target)
        # A chain that begins as the direct path does is empty whenever it would be needed.
        if not joins or pattern[0] == asked[0]._replace(subtype=""):
            continue
        guesses = [(infer(graph, walk(graph, start, pattern, budget), asked), right) for start, right in known[:TRIALS]]
        hits = [guess.answers[0] in right for guess, right in guesses if guess.answers]
        if sum(hits) > most and sum(hits) >= LEAST_PRECISION * len(hits):
            best, most = Fallback(pattern, round(sum(hits) / len(hits), 2)), sum(hits)
    return best
