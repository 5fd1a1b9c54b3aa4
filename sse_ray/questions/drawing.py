"""Questions drawn from any graph: pairs of 1-hop and 2-hop chains, and on request the other kinds."""

from dataclasses import replace
from functools import cache

import numpy as np

from sse_ray.domain import NOT_RECORDED, Cardinality, Hop, Pattern, Request, describe
from sse_ray.errors import InputError
from sse_ray.knowledge import wording
from sse_ray.knowledge.graph import Graph
from sse_ray.knowledge.linking import Linker
from sse_ray.knowledge.query import And, Every, Follow, Most, Or, Query, Without, named_node, names_in
from sse_ray.knowledge.schema import Schema
from sse_ray.knowledge.settings import RetrievalSettings
from sse_ray.questions.question import Question, pair
from sse_ray.questions.settings import QuestionKind
from sse_ray.retrieval.walk import Walker, walk

MAX_GOLD = 200
TRIES = 20
MAX_HOPS_PAIRED = 100


def draw_questions(linker: Linker, count: int, seed: int) -> list[Question]:
    """Draw about `count` questions, or as many as the graph has. Patterns are tried equally often."""
    graph, random, budget = linker.graph, np.random.default_rng(seed), RetrievalSettings()
    patterns, sources = _patterns(graph.schema), cache(graph.sources)
    questions, seen = list[Question](), set[tuple[int, Pattern, Cardinality]]()
    for _ in range(TRIES * count):
        pattern, cardinality = patterns[random.integers(len(patterns))], tuple(Cardinality)[random.integers(2)]
        start = int(random.choice(sources(pattern[0])))
        if len(pattern) == 1:
            middle = int(random.choice(graph.follow(np.array([start]), pattern[0])[0].targets))
            onward = [hop for hop in graph.hops_at(middle) if _goes_on(pattern[0], hop)] or graph.hops_at(middle)
            pattern += (onward[random.integers(len(onward))],)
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
        row = str(len(questions) // 2 + 1)
        questions += pair(row, describe(pattern), cardinality, chain, (texts[0], texts[1]), gold)
        if len(questions) >= count:
            break
    if not questions:
        raise InputError(f"{graph.name} has no chain of two edges to draw questions from; give questions=FILE")
    return questions


def _patterns(schema: Schema) -> list[Pattern]:
    """The chains of two hops. If there are very many, most have no edges, so this gives only their first hops."""
    if len(firsts := list(schema.patterns(1))) > MAX_HOPS_PAIRED:
        return firsts
    chains = list(schema.patterns(2))
    return [chain for chain in chains if _goes_on(*chain)] or chains


def _goes_on(first: Hop, second: Hop) -> bool:
    return (first.relation, first.source) != (second.relation, second.target)


def draw_kind(linker: Linker, kind: QuestionKind, count: int, seed: int) -> list[Question]:
    """Draw up to `count` questions of another kind than chains. About half of those for yes or no are not recorded."""
    graph, random, questions = linker.graph, np.random.default_rng([seed, *kind.encode()]), dict[str, Question]()
    walker, words = Walker(graph, RetrievalSettings()), wording.Wording(graph, wording.with_type)
    for _ in range(TRIES * count):
        names = names_in(query.entities) if (query := _draw_query(graph, kind, random)) else []
        if not query or any(linker.link(name.link.mention, name.type) != name.link for name in names):
            continue
        result, text, row = walker.run(query.entities), words.question(query), f"{kind}-{len(questions) + 1}"
        if result.truncated or not (query.form == "holds" or 0 < result.total <= MAX_GOLD):
            continue
        values = {"count": str(result.total), "holds": "yes" if result.total else NOT_RECORDED}
        gold = (values[query.form],) if query.form in values else tuple(graph.names(result.answers))
        cardinality = Cardinality.ONE if query.form == "holds" else Cardinality.ALL
        cluster = f"{names[-1].type}:{names[-1].link.mention}"
        question = Question(row, Request(text), gold, cardinality, row, cluster, kind)
        questions.setdefault(text, replace(question, literal=query.form in values, limit=query.limit))
        if len(questions) == count:
            break
    if not questions:
        raise InputError(f"{graph.name} has no edges to draw questions of the kind {kind} from")
    return list(questions.values())


def _draw_query(graph: Graph, kind: QuestionKind, random: np.random.Generator) -> Query | None:
    """Both conditions are taken from the edges of one answer, so that they meet."""
    edges = graph.schema.groups[int(random.integers(len(graph.schema.groups)))]
    answer = int(random.choice(graph.ends[random.integers(edges.start, edges.stop)]))
    hops = graph.hops_at(answer)
    first, second = (
        Follow(named_node(graph, int(random.choice(sorted(graph.neighbours(answer, hop))))), graph.schema.reverse(hop))
        for hop in (hops[at] for at in random.integers(len(hops), size=2))
    )
    subject = answer if random.integers(2) else int(random.choice(graph.types[first.type]))
    queries = {
        "count": Query(first, "count"),
        "three": Query(first, limit=3),
        "yes_no": Query(And((named_node(graph, subject), first)), "holds"),
        "most": Query(Most((first, Follow(Every(second.source.type), second.hop)))),
    }
    operators = {"both": And, "either": Or, "without": Without}
    return queries.get(kind) or (Query(operators[kind]((first, second))) if first != second else None)
