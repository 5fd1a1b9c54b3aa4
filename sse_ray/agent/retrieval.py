"""What an action adds to the evidence."""

import random
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from sse_ray.agent.episode import Episode, Evidence, first_gaps
from sse_ray.agent.settings import RoundSettings
from sse_ray.domain import Action, Passage, Pattern
from sse_ray.knowledge.graph import Crossing
from sse_ray.knowledge.linking import Linker
from sse_ray.knowledge.query import (
    Entities,
    Named,
    excluded_from,
    hops_in,
    last_steps,
    names_in,
    origins,
    pattern_of,
)
from sse_ray.memory.memory import Memory
from sse_ray.plugins import Plugin
from sse_ray.retrieval.dense import TripletIndex
from sse_ray.retrieval.encoder import encoder_named
from sse_ray.retrieval.inference import Predictor
from sse_ray.retrieval.live import ExtendedGraph, LiveEdges
from sse_ray.retrieval.passages import Corpus, search_among
from sse_ray.retrieval.walk import HeldEdges, Reached, Trail, Walker, rival_hops

RANKED_EDGES = 512
"""The most edges of one entity and relation that are encoded for a question that fits no pattern."""


class Retriever:
    def __init__(self, linker: Linker, settings: RoundSettings) -> None:
        self._graph, self._budget, self._without = linker.graph, settings.retrieval, settings.without
        self.predictor = Predictor(linker.graph, settings.retrieval, settings.hidden_edges)
        plugin = settings.retrieval.retriever if isinstance(settings.retrieval.retriever, Plugin) else None
        live = LiveEdges(linker.graph, plugin) if plugin and isinstance(linker.graph, ExtendedGraph) else None
        self._walker, self._is_live = Walker(self._graph, self._budget, live), bool(live)
        self._encoder = encoder_named(settings.retrieval.encoder)
        self._index = TripletIndex(linker, self._encoder)
        is_shut = settings.retrieval.retriever == "closed_book" or settings.without == "triplets"
        self.corpus = Corpus(settings.passages, self._encoder) if settings.passages and not is_shut else None

    def retrieve(self, episode: Episode, action: Action, memory: Memory) -> Evidence:
        evidence, closed = episode.evidence, self._budget.retriever == "closed_book"
        if not memory.templates or closed or self._without == "templates":
            evidence = replace(evidence, consulted=True)  # There is nothing to ask it for.
        elif action.uses_memory:
            best = memory.best(episode.request.oracle_task or episode.reading.task_type, self._encoder)
            evidence = replace(evidence, template=best and best[0], consulted=True)
        if not action.uses_graph:
            return evidence
        gap = episode.state.information_gap or episode.state.notes
        evidence = replace(evidence, searched=tuple(dict.fromkeys((*evidence.searched, gap))))
        if closed or self._without == "triplets":
            return evidence
        evidence = replace(evidence, passages=evidence.passages + self._passages(episode, gap))
        if episode.request.passages or episode.reading.refusal:
            return evidence
        return self._search(replace(episode, evidence=evidence), gap, may_fetch=True)

    def look_up(self, episode: Episode) -> Evidence:
        """Run lookups that a role has added during a round. They fetch no triplets, as the round has had its share."""
        evidence = episode.evidence
        return self._search(episode, evidence.searched[-1], may_fetch=False) if evidence.tried else evidence

    def ruled_out(self, episode: Episode) -> set[int]:
        """What no role may offer: entities that the query excludes, or that another relation ties to its own."""
        query, barred = episode.reading.query, set[int]()
        if not query or not episode.own_trail:
            return barred
        if self._is_dense(episode):
            walker = self._within(episode.evidence.edges)
            return {node for part in excluded_from(query.entities) for node in walker.run(part).answers}
        for part in excluded_from(query.entities):
            barred.update(self._walker.run(part).reached.nodes.tolist())
        for step in last_steps(query.entities):
            barred.update(named.link.nodes[0] for named in origins(step))
            if isinstance(step.source, Named):
                start, follow = np.array(step.source.link.nodes), self._walker.source.follow
                hops = (step.hop, *rival_hops(self._graph, step.hop))
                asked, *tied = (set(follow(start, hop)[0].targets.tolist()) for hop in hops)
                barred |= set[int]().union(*tied) - asked
        return barred

    def _within(self, edges: Collection[int]) -> Walker:
        return Walker(self._graph, self._budget, HeldEdges(self._graph, edges))

    def _is_dense(self, episode: Episode) -> bool:
        return self._budget.retriever == "dense" or episode.request.oracle_edges is not None

    def _search(self, episode: Episode, gap: str, may_fetch: bool) -> Evidence:
        task, evidence, oracle = episode.reading.task_type, episode.evidence, episode.request.oracle_edges
        dense, edges = self._is_dense(episode), dict.fromkeys(evidence.edges)

        def follow(lookup: Entities) -> Trail:
            offset, walker = episode.request.offset, self._walker
            if not dense:
                return walker.run(lookup, offset)
            trail = self._within(edges).run(lookup, offset)
            if task.pattern and pattern_of(lookup):
                # The reward's coverage asks whether a chain's candidates were exhausted. Only that flag is kept.
                whole = walker.run(lookup, offset, by_sources=False)
                return replace(trail, truncated=whole.truncated or len(trail.answers) < len(whole.answers))
            return trail

        query, model = episode.reading.query, evidence.paths_for(task)
        hops = [hop for lookup in episode.lookups for hop in hops_in(lookup)] if query else []
        # Triplets are few, so the paths get some only once a search for the question's own chain has failed.
        follows_paths = not dense or bool(episode.own_trail and not episode.own_trail.answers)
        if model and follows_paths:
            hops += [hop for path in self.predictor.reliable(model) for hop in path.pattern]
        if dense and may_fetch:
            edges.update(dict.fromkeys(self._triplets(gap, tuple(hops), list(edges)) if oracle is None else oracle))
        trails = {trail.entities: trail for trail in evidence.trails}
        for lookup in episode.lookups:
            if any(len(named.link.nodes) != 1 for named in names_in(lookup)):
                continue
            if not isinstance(lookup, Named):
                trails[lookup] = follow(lookup)
            elif not dense:
                edges.update(dict.fromkeys(self._around(lookup, gap)))
        own, predicted = trails.get(query.entities) if query else None, None
        if query and own and model and follows_paths:
            if dense or self._is_live:  # The fitted weights are those of the whole graph file.
                walker = self._within(edges) if dense else self._walker
                predicted = None if own.total else self.predictor.predict_within(own, model, walker)
            elif not own.truncated and own.total < (query.limit or np.inf):
                predicted = self.predictor.predict(own, model)
        if own and predicted and not own.total:
            trails[None] = predicted
        elif own and None in trails:  # It keeps its place, as the roles refer to trails by number.
            trails[None] = replace(trails[None], answers=())
        elif edges and not query:
            trails[None] = self._loose(list(edges), episode)
        tried = tuple(lookup for lookup in episode.lookups if not (dense and self._awaits_search(lookup, episode)))
        return replace(evidence, trails=tuple(trails.values()), edges=tuple(edges), tried=tried, predicted=predicted)

    def _awaits_search(self, lookup: Entities, episode: Episode) -> bool:
        """Whether a role added this lookup, and no dense search has been worded from it yet."""
        is_added = lookup not in episode.reading.lookups and all(named.link.nodes for named in names_in(lookup))
        return is_added and set(first_gaps(self._graph, lookup)).isdisjoint(episode.evidence.searched)

    def _triplets(self, gap: str, pattern: Pattern, held: list[int]) -> list[int]:
        noise = random.Random(gap).choices(range(len(self._graph.ends)), k=self._budget.noise)
        shown = [edge for edge in noise if self._graph.visible is None or self._graph.visible[edge]]
        return self._index.search(gap, pattern, max(self._budget.triplets - len(shown), 1), held) + shown

    def _around(self, lookup: Named, gap: str) -> list[int]:
        start, follow = np.array(lookup.link.nodes), self._walker.source.follow
        hops = [hop for hop in self._graph.schema.hops_from(self._graph.entity(start[0]).type) if not hop.subtype]
        edges = [edge for hop in hops for edge in follow(start, hop, RANKED_EDGES)[0].edges.tolist()]
        return self._index.rank(gap, edges, self._budget.triplets)

    def _loose(self, edges: list[int], episode: Episode) -> Trail:
        """Triplets that follow no query only suggest whichever of their ends the question does not name."""
        ends = self._graph.ends_of(edges)
        crossing = Crossing(ends.ravel(), ends[:, ::-1].ravel(), np.repeat(edges, 2))
        named = [node for name in episode.reading.names for node in name.link.nodes]
        crossing = crossing.where(np.isin(crossing.sources, named) if named else np.ones(len(ends) * 2, bool))
        sources, targets = (np.unique(side) for side in crossing[:2])
        start = Reached(sources, np.ones(len(sources)))
        reached = Reached(targets, np.ones(len(targets)), True, (start,), crossing)
        return Trail(None, tuple(dict.fromkeys(crossing.targets.tolist())), reached, truncated=True, inferred=True)

    def _passages(self, episode: Episode, gap: str) -> tuple[Passage, ...]:
        request, held, most = episode.request, episode.evidence.passages, self._budget.triplets
        if request.passages:  # Such a question lists its choices, which would drown the gap.
            return search_among(request.passages, self._encoder)(gap, most, held)
        if self.corpus and gap not in episode.evidence.searched:
            return self.corpus.search(f"{request.text} {gap}", most, held)
        return ()
