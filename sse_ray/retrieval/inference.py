"""Predicting the answers that a graph lacks, by following a template's weighted paths."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from sse_ray.domain import Pattern
from sse_ray.knowledge.arrays import Ints
from sse_ray.knowledge.graph import Graph
from sse_ray.knowledge.query import chain, named_node
from sse_ray.knowledge.settings import RetrievalSettings
from sse_ray.retrieval.walk import PATHS_SHOWN, Floats, LookupResult, Path, Reached, Walker, rival_hops
from sse_ray.retrieval.weighted_paths import PathLearner, PathModel, WeightedPath, logistic


@dataclass(frozen=True)
class Predicted(LookupResult):
    """The unrecorded answers that are more likely right than wrong, the likeliest first."""

    confidences: tuple[float, ...] = ()
    assumed_missing: float = 0

    def paths(self, answer: int, most: int = PATHS_SHOWN) -> list[Path]:
        """The strongest route along each weighted path."""
        return list(self.reached.paths(answer, 1))[:most]


class Predictor:
    """In each method, `own` is the result of the question's own chain."""

    def __init__(self, graph: Graph, budget: RetrievalSettings, hidden: float) -> None:
        self._graph, self._most, self.learner = graph, budget.max_answers, PathLearner(graph, budget, hidden)
        self.predict = lru_cache(256)(self._predict)  # A tree's branches ask again and again.

    def _predict(self, own: LookupResult, held: PathModel) -> Predicted:
        """Weights hold for one graph, so on another, or with another share hidden, they are fitted again."""
        model = held if held.fitted_on == self.learner.graph_key else self.learner.fit(own.pattern, self._usable(held))
        if not model:
            return self._offer(own.reached.nodes[:0], np.zeros(0), [], held)
        paths, walks = self._usable(model), self.learner.walks(np.array([own.start]))
        nodes, features = walks.features(own.pattern, paths, own.reached.nodes, self._ruled_out(own, paths))
        weights = np.concatenate([model.weights, *(path.weights for path in model.paths)])
        return self._offer(nodes, logistic(features @ weights), [walks.along(path) for path in paths], model)

    def predict_within(self, own: LookupResult, model: PathModel, walker: Walker) -> Predicted | None:
        """A few retrieved triplets have no shares to weigh, so a candidate gets the precision of its best path."""
        if own.total:
            return None
        paths = {path.pattern: path.precision for path in self.reliable(model)}
        start = named_node(self._graph, own.start)
        ends = [walker.run(chain(start, path)).reached for path in paths]
        best = {node: paths[path] for path, end in [*zip(paths, ends, strict=True)][::-1] for node in end.nodes}
        rivals = [(*own.pattern[:-1], hop) for hop in rival_hops(self._graph, own.pattern[-1])]  # A plug-in has more.
        tied = [node for path in rivals for node in walker.run(chain(start, path)).reached.nodes]
        nodes = np.setdiff1d(list(best), [own.start, *tied, *self._ruled_out(own, list(paths))]).astype(int)
        return self._offer(nodes, np.array([best[node] for node in nodes]), ends, model)

    def reliable(self, model: PathModel) -> list[WeightedPath]:
        """The paths that are worth following alone."""
        return [path for path in model.paths if path.precision > 0.5 and path.pattern in self._usable(model)]

    def _usable(self, model: PathModel) -> tuple[Pattern, ...]:
        return tuple(path.pattern for path in model.paths if self._graph.schema.hops.keys() >= set(path.pattern))

    def _ruled_out(self, own: LookupResult, paths: Sequence[Pattern]) -> Ints:
        tied = self.learner.walks(np.array([own.start]), limit=np.inf).ruled_out(own.pattern, paths)
        return np.array([*tied, *self._graph.denied(own.start)], int)

    def _offer(self, nodes: Ints, confidences: Floats, ends: list[Reached], model: PathModel) -> Predicted:
        order, stated = np.argsort(-confidences, kind="stable"), np.minimum(confidences.round(2), 0.99)
        best = order[stated[order] > 0.5][: self._most]
        return Predicted(
            None,
            tuple(nodes[best].tolist()),
            Reached(nodes, confidences, parts=tuple(ends)),
            inferred=True,
            confidences=tuple(stated[best].tolist()),
            assumed_missing=model.assumed_missing,
        )
