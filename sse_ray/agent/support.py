"""Checking Dev's answer against the evidence. Support is never taken on a model's word."""

from collections.abc import Sequence
from functools import lru_cache
from typing import get_args

from sse_ray.agent.episode import BACKED, Claim, Draft, Episode, Selection, Support
from sse_ray.domain import Cardinality, Passage
from sse_ray.knowledge.graph import Graph
from sse_ray.knowledge.linking import Linker
from sse_ray.knowledge.words import is_wordlike_symbol, name_key

STRONGEST_FIRST: tuple[Support, ...] = get_args(Support)


def check(selection: Selection, episode: Episode, linker: Linker) -> Draft:
    task, query, own = episode.reading.task_type, episode.reading.query, episode.own_result
    value = episode.value
    if own and value and episode.reading.is_partial and own.entities not in selection.groups:
        value = None  # What the query left out narrows the answer, so its count or its yes is not the question's.
    elif own and episode.is_answered_by_value:  # Otherwise those are the query's own, whatever Dev chose.
        selection = Selection((own.entities,), note=selection.note)
    wants_one = task.cardinality is Cardinality.ONE
    asked_for = query.limit if query else None
    limit = 1 if wants_one else asked_for
    if not (claims := tuple(_claims(selection, episode, linker)[:limit])):
        return Draft(value=value, selection=selection)

    share = sum(claim.support in BACKED for claim in claims) / len(claims)
    is_filled, sources = len(claims) == limit, episode.evidence.results_of(selection.groups)
    truncated = not is_filled and any(result.truncated for result in sources or filter(None, [own]))
    is_whole = not truncated and {claim.node for claim in claims}.issuperset(own.answers if own else ())
    backing = [float(bool(own and own.bridges))] if len(task.pattern) > 1 else []
    backing.append(share)
    if not wants_one:
        backing.append(float(share == 1 and (is_filled or is_whole or episode.is_answered_by_value)))
    return Draft(claims, truncated, tuple(backing), _flaw(selection, claims, episode, linker), value or None, selection)


def _claims(selection: Selection, episode: Episode, linker: Linker) -> list[Claim]:
    """Backed answers come first, and otherwise Dev's order holds. One that the graph speaks against is dropped."""
    results, own, barred = episode.evidence.results, episode.own_result, episode.evidence.ruled_out
    weakest_first = sorted(results, key=lambda result: -STRONGEST_FIRST.index(episode.support_of(result)))
    supports: dict[int, Support] = {}
    for result in weakest_first:
        supports |= dict.fromkeys(result.answers, episode.support_of(result))

    query, claims = episode.reading.query, dict[int | str, Claim]()
    passages = passages_on_topic(episode, linker.graph) if selection.names else []

    def add(nodes: Sequence[int]) -> None:
        for node, name in zip(nodes, linker.graph.names(nodes), strict=True):
            if supports[node] == "graph" or node not in barred:
                claims.setdefault(node, Claim(name, supports[node], node))

    for name in filter(name_key, selection.names):
        linked = linker.link(name, query.entities.type if query else None).nodes
        if retrieved := [node for node in linked if node in supports]:
            add([min(retrieved, key=lambda node: STRONGEST_FIRST.index(supports[node]))])
        elif barred.isdisjoint(linked):
            claims.setdefault(name_key(name), Claim(name.strip(), "passage" if citations(name, passages) else "model"))
    for result in episode.evidence.results_of(selection.groups + (() if own and own.answers else selection.lookups)):
        add(result.answers)
    return sorted(claims.values(), key=lambda claim: STRONGEST_FIRST.index(claim.support))


def passages_on_topic(episode: Episode, graph: Graph) -> list[Passage]:
    """Those that name one of the question's entities or bridges. If it has none, all that were retrieved."""
    passages, own, links = episode.evidence.passages, episode.own_result, [name.link for name in episode.reading.names]
    if not passages or not links:
        return list(passages)
    nodes = [*(node for link in links for node in link.nodes), *(own.bridges if own else ())]
    names = [*(link.mention for link in links), *graph.names(nodes)]
    return [passage for passage in passages if any(_is_named(name, passage) for name in names)]


def citations(name: str, passages: list[Passage]) -> list[str]:
    return list(dict.fromkeys(passage.id for passage in passages if _is_named(name, passage)))


def _is_named(name: str, passage: Passage) -> bool:
    is_mere_word = is_wordlike_symbol(name) and name not in passage.whole
    return _padded_key(name) in _padded_key(passage.whole) and not is_mere_word


@lru_cache(1 << 12)
def _padded_key(text: str) -> str:
    return f" {name_key(text)} "


def _flaw(selection: Selection, claims: tuple[Claim, ...], episode: Episode, linker: Linker) -> str:
    """The reasons, beyond the Critic's, for which the paper's pruning drops a path."""
    if not (pattern := episode.reading.task_type.pattern):
        return ""
    for name in (claim.name for claim in claims if claim.support == "model"):
        if linker.link(name).nodes and not linker.link(name, pattern[-1].target).nodes:
            return "breaks the schema"
    reached = set(episode.own_result.bridges if episode.own_result else ())
    if len(pattern) > 1 and any(reached.isdisjoint(linker.link(name).nodes) for name in selection.bridges):
        return "names an unsupported bridge"
    return ""
