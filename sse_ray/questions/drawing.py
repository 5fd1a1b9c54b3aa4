"""Pairs of 1-hop and 2-hop questions, drawn from any graph."""

import numpy as np

from sse_ray.domain import Cardinality, Pattern, describe
from sse_ray.errors import InputError
from sse_ray.knowledge import wording
from sse_ray.knowledge.linking import Linker
from sse_ray.knowledge.settings import RetrievalSettings
from sse_ray.questions.question import Question, pair
from sse_ray.retrieval.walk import walk

MAX_GOLD = 200
TRIES = 20


def draw_questions(linker: Linker, count: int, seed: int) -> list[Question]:
    """Draw about `count` questions, or as many as the graph has. Patterns are tried equally often."""
    graph, random, budget = linker.graph, np.random.default_rng(seed), RetrievalSettings()
    chains = list(graph.schema.patterns(2))
    onward = [chain for chain in chains if (chain[0].relation, chain[0].source) != (chain[1].relation, chain[1].target)]
    patterns = onward or chains
    starts = {
        hop: np.unique(graph.follow(np.array(graph.types[hop.source]), hop)[0].sources)
        for hop in {pattern[0] for pattern in patterns}
    }
    questions, seen = list[Question](), set[tuple[int, Pattern, Cardinality]]()
    for _ in range(TRIES * count):
        pattern, cardinality = patterns[random.integers(len(patterns))], tuple(Cardinality)[random.integers(2)]
        start = int(random.choice(starts[pattern[0]]))
        if (start, pattern, cardinality) in seen:
            continue
        seen.add((start, pattern, cardinality))
        far = walk(graph, start, pattern, budget)
        if not 0 < len(far.answers) <= MAX_GOLD or far.truncated:
            continue
        assert far.reached.crossing
        bridge = int(random.choice(far.reached.crossing.sources))
        near, ends = walk(graph, bridge, pattern[1:], budget), [graph.entity(start), graph.entity(bridge)]
        if any(len(linker.link(end.name, end.type).nodes) != 1 for end in ends):
            continue
        texts = [wording.question(graph.schema, ends[at].name, pattern[at:], cardinality) for at in (1, 0)]
        chain = (ends[0].type, ends[0].name), (ends[1].type, ends[1].name)
        gold = tuple(graph.names(near.answers)), tuple(graph.names(far.answers))
        questions += pair(
            str(len(questions) // 2 + 1), describe(pattern), cardinality, chain, (texts[0], texts[1]), gold
        )
        if len(questions) >= count:
            break
    if not questions:
        raise InputError(f"{graph.name} has no chain of two edges to draw questions from; give questions=FILE")
    return questions
