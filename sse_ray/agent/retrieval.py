"""What an action adds to the evidence.

One walker runs every query. Only its `EdgeSource` differs: the graph file, the user's retriever, or the few triplets
that dense search has returned.
"""

import random
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from sse_ray.agent.episode import Episode, Evidence, first_gaps
from sse_ray.agent.settings import RoundSettings
from sse_ray.domain import Action, Passage
from sse_ray.knowledge.graph import Crossing
from sse_ray.knowledge.linking import Linker
from sse_ray.knowledge.query import Entities, Named, excluded_from, hops_in, last_steps, names_in, origins, pattern_of
from sse_ray.memory.memory import Memory
from sse_ray.retrieval.dense import TripletIndex
from sse_ray.retrieval.encoder import encoder_named
from sse_ray.retrieval.inference import Predicted, Predictor
from sse_ray.retrieval.live import ExtendedGraph, LiveEdges
from sse_ray.retrieval.passages import Corpus, search_among
from sse_ray.retrieval.walk import HeldEdges, LookupResult, Reached, Walker, rival_hops
from sse_ray.retrieval.weighted_paths import PathModel

RANKED_EDGES = 512
"""The most edges of one entity and relation that are encoded for a question that fits no pattern."""
T = TypeVar("T")


class Retriever:
    def __init__(self, linker: Linker, settings: RoundSettings) -> None:
        graph, budget = linker.graph, settings.retrieval
        self._graph, self._budget, self._encoder = graph, budget, encoder_named(budget.encoder)
        self._has_graph = budget.retriever != "closed_book" and settings.without != "triplets"
        self._has_templates = budget.retriever != "closed_book" and settings.without != "templates"
        self._walker = Walker(graph, budget, LiveEdges(graph) if isinstance(graph, ExtendedGraph) else graph)
        self._index = TripletIndex(linker, self._encoder)
        self.predictor = Predictor(graph, budget, settings.hidden_edges)
        self.corpus = Corpus(settings.passages, self._encoder) if settings.passages and self._has_graph else None

    def retrieve(self, episode: Episode, action: Action, memory: Memory) -> Evidence:
        if not (memory.templates and self._has_templates):
            episode = _with(episode, consulted=True)  # There is nothing to ask it for.
        elif action.uses_memory:
            best = memory.best(episode.request.oracle_task or episode.reading.task_type, self._encoder)
            episode = _with(episode, template=best and best[0], consulted=True)
        if not action.uses_graph:
            return episode.evidence
        evidence, gap = episode.evidence, episode.state.information_gap or episode.state.notes
        passages = self._passages(episode, gap) if self._has_graph else ()
        episode = _with(episode, searched=_joined(evidence.searched, [gap]), passages=evidence.passages + passages)
        if not self._has_graph or episode.request.passages or episode.reading.refusal:
            return episode.evidence
        if self._is_dense(episode):
            return self._walk_triplets(_with(episode, edges=_joined(evidence.edges, self._triplets(episode, gap))))
        return self._walk(episode, gap)

    def look_up(self, episode: Episode) -> Evidence:
        """Run lookups that a role has added during a round. They fetch no triplets, as the round has had its share."""
        evidence = episode.evidence
        if not evidence.tried:
            return evidence
        return self._walk_triplets(episode) if self._is_dense(episode) else self._walk(episode, evidence.searched[-1])

    def ruled_out(self, episode: Episode) -> set[int]:
        """What no role may offer: entities that the query excludes, or that another relation ties to its own."""
        query = episode.reading.query
        if not query or not episode.own_result:
            return set()
        excluded = excluded_from(query.entities)
        if self._is_dense(episode):
            return {node for part in excluded for node in self._triplet_walker(episode).run(part).answers}
        barred = {node for part in excluded for node in self._walker.run(part).reached.nodes.tolist()}
        for step in last_steps(query.entities):
            barred.update(named.link.nodes[0] for named in origins(step))
            if isinstance(step.source, Named):
                start, follow = np.array(step.source.link.nodes), self._walker.source.follow
                hops = (step.hop, *rival_hops(self._graph, step.hop))
                asked, *tied = (set(follow(start, hop)[0].targets.tolist()) for hop in hops)
                barred |= self._graph.denied(step.source.link.nodes[0]).union(*tied) - asked
        return barred

    def _is_dense(self, episode: Episode) -> bool:
        return self._budget.retriever == "dense" or episode.request.oracle_edges is not None

    def _passages(self, episode: Episode, gap: str) -> tuple[Passage, ...]:
        request, held, most = episode.request, episode.evidence.passages, self._budget.triplets
        if request.passages:  # Such a question lists its choices, which would drown the gap.
            return search_among(request.passages, self._encoder)(gap, most, held)
        if self.corpus and gap not in episode.evidence.searched:
            return self.corpus.search(f"{request.text} {gap}", most, held)
        return ()

    def _walk(self, episode: Episode, gap: str) -> Evidence:
        """Over the graph file, or over the user's retriever."""
        names, queries = _linked_lookups(episode)
        edges = _joined(episode.evidence.edges, (edge for name in names for edge in self._around(name, gap)))
        results = [self._walker.run(query, episode.request.offset) for query in queries]
        episode = _with_results(_with(episode, edges=edges, tried=episode.lookups), results)
        own, model = episode.own_result, episode.evidence.paths_for(episode.reading.task_type)
        if not (own and model and episode.reading.query):
            return self._with_inferred(episode, None)
        if isinstance(self._graph, ExtendedGraph):  # The fitted weights are those of the graph file.
            return self._with_inferred(episode, self.predictor.predict_within(own, model, self._walker))
        wants_more = not own.truncated and own.total < (episode.reading.query.limit or np.inf)
        return self._with_inferred(episode, self.predictor.predict(own, model) if wants_more else None)

    def _around(self, name: Named, gap: str) -> list[int]:
        """The edges of an entity that are nearest to the gap."""
        start, follow = np.array(name.link.nodes), self._walker.source.follow
        hops = [hop for hop in self._graph.schema.hops_from(self._graph.entity(start[0]).type) if not hop.subtype]
        edges = [edge for hop in hops for edge in follow(start, hop, RANKED_EDGES)[0].edges.tolist()]
        return self._index.rank(gap, edges, self._budget.triplets)

    def _triplets(self, episode: Episode, gap: str) -> Iterable[int]:
        """Dense search, among the kinds of edge that the lookups and the template's paths follow."""
        if episode.request.oracle_edges is not None:
            return episode.request.oracle_edges
        hops = [hop for lookup in episode.lookups for hop in hops_in(lookup)] if episode.reading.query else []
        if model := _paths_after_failure(episode):
            hops += [hop for path in self.predictor.reliable(model) for hop in path.pattern]
        noise = random.Random(gap).choices(range(len(self._graph.ends)), k=self._budget.noise)
        noise = [edge for edge in noise if self._graph.visible is None or self._graph.visible[edge]]
        most = max(self._budget.triplets - len(noise), 1)
        return self._index.search(gap, tuple(hops), most, episode.evidence.edges) + noise

    def _walk_triplets(self, episode: Episode) -> Evidence:
        """Over the triplets that dense search has returned so far."""
        walker, model, offset = self._triplet_walker(episode), _paths_after_failure(episode), episode.request.offset
        results = []
        for query in _linked_lookups(episode)[1]:
            result = walker.run(query, offset)
            if episode.reading.task_type.pattern and pattern_of(query):
                # The reward's coverage asks whether a chain's candidates were exhausted. Only that flag is kept.
                whole = self._walker.run(query, offset, by_sources=False)
                result = replace(result, truncated=whole.truncated or len(result.answers) < len(whole.answers))
            results.append(result)
        tried = tuple(lookup for lookup in episode.lookups if not self._awaits_search(lookup, episode))
        episode = _with_results(_with(episode, tried=tried), results)
        own = episode.own_result
        return self._with_inferred(
            episode, self.predictor.predict_within(own, model, walker) if own and model else None
        )

    def _triplet_walker(self, episode: Episode) -> Walker:
        return Walker(self._graph, self._budget, HeldEdges(self._graph, episode.evidence.edges))

    def _awaits_search(self, lookup: Entities, episode: Episode) -> bool:
        """Whether a role added this lookup, and no dense search has been worded from it yet."""
        is_added = lookup not in episode.reading.lookups and all(named.link.nodes for named in names_in(lookup))
        return is_added and set(first_gaps(self._graph, lookup)).isdisjoint(episode.evidence.searched)

    def _with_inferred(self, episode: Episode, predicted: Predicted | None) -> Evidence:
        """Renew the one result that follows no lookup."""
        own, earlier, results = episode.own_result, episode.evidence.result_of(None), list[LookupResult]()
        if own and predicted and not own.total:
            results = [predicted]
        elif own and earlier:  # It keeps its place, as the roles refer to results by number.
            results = [replace(earlier, answers=())]
        elif episode.evidence.edges and not episode.reading.query:
            results = [self._loose_ends(episode)]
        return replace(_with_results(episode, results).evidence, predicted=predicted)

    def _loose_ends(self, episode: Episode) -> LookupResult:
        """Triplets that follow no query only suggest whichever of their ends the question does not name."""
        ends = self._graph.ends_of(edges := list(episode.evidence.edges))
        crossing = Crossing(ends.ravel(), ends[:, ::-1].ravel(), np.repeat(edges, 2))
        if named := [node for name in episode.reading.names for node in name.link.nodes]:
            crossing = crossing.where(np.isin(crossing.sources, named))
        sources, targets = np.unique(crossing.sources), np.unique(crossing.targets)
        start = Reached(sources, np.ones(len(sources)))
        reached = Reached(targets, np.ones(len(targets)), True, (start,), crossing)
        return LookupResult(
            None, tuple(dict.fromkeys(crossing.targets.tolist())), reached, truncated=True, inferred=True
        )


def _linked_lookups(episode: Episode) -> tuple[list[Named], list[Entities]]:
    """The bare names and the queries, of those lookups in which every name is one entity's."""
    linked = [lookup for lookup in episode.lookups if all(len(named.link.nodes) == 1 for named in names_in(lookup))]
    names = [lookup for lookup in linked if isinstance(lookup, Named)]
    return names, [lookup for lookup in linked if lookup not in names]


def _paths_after_failure(episode: Episode) -> PathModel | None:
    """Triplets are few, so the template's paths get some only once a search for the question's own chain has failed."""
    own = episode.own_result
    return episode.evidence.paths_for(episode.reading.task_type) if own and not own.answers else None


def _with_results(episode: Episode, results: Iterable[LookupResult]) -> Episode:
    """Each takes the place of any earlier result of its lookup."""
    by_lookup = {result.entities: result for result in (*episode.evidence.results, *results)}
    return _with(episode, results=tuple(by_lookup.values()))


def _with(episode: Episode, **changes: Any) -> Episode:
    return replace(episode, evidence=replace(episode.evidence, **changes))


def _joined(held: tuple[T, ...], more: Iterable[T]) -> tuple[T, ...]:
    return tuple(dict.fromkeys((*held, *more)))
