"""What to ask instead, when a question gets no answer. Nothing here reaches the episode or its answers."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import islice, product

import numpy as np

from sse_ray.agent.environment import AgentEnv
from sse_ray.agent.episode import Episode
from sse_ray.domain import Hop
from sse_ray.knowledge.graph import Graph
from sse_ray.knowledge.linking import Linker
from sse_ray.knowledge.query import Follow, Named, Query, descend, last_steps, named_node, names_in, substitute
from sse_ray.knowledge.wording import Wording, name_of, noun, with_type
from sse_ray.retrieval.walk import Walker

OFFERED = 5
TRIED = 24


def suggest(episode: Episode, env: AgentEnv) -> list[str]:
    """Questions that the rules read back as meant. Where the graph may be walked, each is known to have an answer."""
    walker, questions = Walker(env.linker.graph, env.settings.retrieval), list[str]()
    for queries in _nearest_first(episode, env):
        linked = (query for query in queries if all(len(name.link.nodes) == 1 for name in names_in(query.entities)))
        for query in islice(dict.fromkeys(linked), TRIED):
            if (not _may_walk(episode, env) or walker.run(query.entities).total) and (text := _word(query, env)):
                questions.append(text)
                if len(questions) == OFFERED + 3:
                    break
        if questions:
            break
    return list(dict.fromkeys(questions))


def candidates(linker: Linker, named: Named) -> list[int]:
    return list(named.link.nodes) or _alike(linker, named.link.mention, named.type)


def namesakes(episode: Episode, env: AgentEnv) -> list[tuple[Named, int, int]]:
    """For each name, closely named entities with edges of their own, which the answer leaves out, and how many."""
    return [
        (named, node, count)
        for named, hop in _first_steps(episode)
        if len(named.link.nodes) == 1 and _may_walk(episode, env)
        for node, count in _namesakes(env.linker, named.link.nodes[0], hop)
    ]


def _first_steps(episode: Episode) -> list[tuple[Named, Hop]]:
    steps = [part for lookup in episode.reading.lookups for part in descend(lookup) if isinstance(part, Follow)]
    return [(step.source, step.hop) for step in steps if isinstance(step.source, Named)]


def _may_walk(episode: Episode, env: AgentEnv) -> bool:
    """Not behind the back of a policy that chose to leave the graph alone, nor in place of another retriever."""
    is_walked = env.settings.retrieval.retriever == "walk" and env.settings.without != "triplets"
    return is_walked and (bool(episode.evidence.searched) or not episode.rounds)


def _nearest_first(episode: Episode, env: AgentEnv) -> Iterator[list[Query]]:
    """The question with its names resolved; else its parts, and other questions about its entities; else examples."""
    linker, reading = env.linker, episode.reading
    asked = [query for query in (reading.query, *reading.alternatives) if query]
    resolved = [variant for query in asked for variant in _disambiguated(query, linker)]
    yield [query for query in resolved if query != reading.query and not isinstance(query.entities, Named)]

    nearby = [
        replace(query, entities=substitute(query.entities, named, named_node(linker.graph, node)))
        for query in asked[:1]
        for named, node, _ in namesakes(episode, env)
    ]
    nearby += [Query(step) for query in resolved if query == reading.query for step in last_steps(query.entities)]
    mentioned = [named for query in asked for named in names_in(query.entities)] + reading.names
    nodes = [node for named in mentioned for node in named.link.nodes or linker.link(named.link.mention).nodes]
    for named in (named_node(linker.graph, node) for node in dict.fromkeys(nodes)):
        nearby += [Query(Follow(named, hop)) for hop in linker.graph.schema.likeliest_hops(named.type)]
    yield [query for query in nearby if query != reading.query]
    hops = [hop for named, hop in _first_steps(episode) if not named.link.nodes]
    hops += [hop for hop in islice(linker.graph.schema.hops, OFFERED) if not hop.subtype]
    yield [_example(linker.graph, hop) for hop in hops]


def _disambiguated(query: Query, linker: Linker) -> Iterator[Query]:
    """The query with each name that is unknown or ambiguous replaced by an entity that it may stand for."""
    unsure = [named for named in names_in(query.entities) if len(named.link.nodes) != 1]
    for nodes in islice(product(*(candidates(linker, named) for named in unsure)), TRIED):
        entities = query.entities
        for named, node in zip(unsure, nodes, strict=True):
            entities = substitute(entities, named, named_node(linker.graph, node))
        yield replace(query, entities=entities)


def _word(query: Query, env: AgentEnv) -> str:
    """Call entities by name; if that is not enough, by type and name; and at last by id."""
    graph = env.linker.graph

    def coded(graph: Graph, named: Named) -> str:
        return f"the {noun(graph.schema, named.type)} {graph.entity(named.link.nodes[0]).id}"

    meant = Wording(graph, coded).question(query)
    for name in (name_of, with_type, coded):
        reading = env.roles.reader.read(text := Wording(graph, name).question(query))
        is_linked = reading.query and all(len(named.link.nodes) == 1 for named in reading.names)
        if reading.query and is_linked and Wording(graph, coded).question(reading.query) == meant:
            return text
    return ""


def _example(graph: Graph, hop: Hop) -> Query:
    nodes = np.array(graph.types[hop.source])
    return Query(Follow(named_node(graph, int(nodes[graph.degrees(nodes, hop).argmax()])), hop))


@lru_cache(1 << 12)
def _alike(linker: Linker, mention: str, kind: str) -> list[int]:
    return linker.alike(mention, kind or None, OFFERED)


@lru_cache(1 << 12)
def _namesakes(linker: Linker, own: int, hop: Hop) -> list[tuple[int, int]]:
    counts = ((node, len(linker.graph.neighbours(node, hop))) for node in linker.namesakes(own))
    return list(islice(((node, count) for node, count in counts if count), OFFERED))
