"""Weighted paths: other chains of relations that reach a pattern's answers.

They are learnt from the visible graph alone, by holding out some of its edges and looking for the answers so lost.
"""

from collections import Counter
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sse_ray.domain import Hop, Pattern, describe
from sse_ray.knowledge.arrays import Ints
from sse_ray.knowledge.graph import Crossing, Graph
from sse_ray.knowledge.schema import MAX_HOPS
from sse_ray.knowledge.settings import RetrievalSettings
from sse_ray.retrieval.random_walks import HELD_OUT, RandomWalks, runs_of, spread
from sse_ray.retrieval.walk import Floats

Flags = NDArray[np.bool_]
Number = Floats | float
ASSUMED_MISSING = 0.1
"""The share of the true edges that a graph is taken to lack, where none were hidden."""
HEADING = "Also weigh other paths"
MAX_PATHS, LEAST_SCORE, LEAST_FOUND, RIDGE = 5, 0.015, 5, 2
STEP_EDGES, SAMPLED_STARTS, WALKS_A_START = 10_000, 256, 128
BATCH, MAX_STARTS, MAX_EDGES_READ = 256, 4096, 2_000_000


@dataclass(frozen=True)
class WeightedPath:
    pattern: Pattern
    precision: float = 0
    """The mean confidence of the unrecorded candidates that it reaches."""
    weights: tuple[float, float, float, float] = (0, 0, 0, 0)
    """Of whether it reaches a candidate, by how many routes, with what share of the walks, and how near the most."""


@dataclass(frozen=True)
class PathModel:
    """A candidate's confidence is the logistic function of its weighted features."""

    paths: tuple[WeightedPath, ...]
    """The most precise first."""
    weights: tuple[float, float, float, float, float] = (0, 0, 0, 0, 0)
    """Of a constant, then whether and how many answers are recorded, then the same for the candidate's own edges."""
    assumed_missing: float = 0
    fitted_on: str = ""

    def __str__(self) -> str:
        paths = "; ".join(f"{describe(path.pattern)} ({path.precision:.0%} right by itself)" for path in self.paths)
        missing = f"{self.assumed_missing:.0%} of the edges are taken to be missing"
        return f"{HEADING}, and trust an answer more where several agree: {paths}. Here, {missing}."


class PathLearner:
    def __init__(self, graph: Graph, budget: RetrievalSettings, hidden: float) -> None:
        self._graph, self._size, self._limit = graph, len(graph.nodes), min(budget.max_edges, STEP_EDGES)
        self._missing, self.graph_key = hidden or ASSUMED_MISSING, f"{graph.fingerprint}, {hidden:g} hidden"
        self._edges, self.learn, self.fit = cache(self._read_edges), cache(self._learn), cache(self._fit)

    def walks(self, starts: Ints, held_out: Pattern = (), limit: float = 0) -> RandomWalks:
        """Only the relations of `held_out` lose edges, so that the others look as they will to a question."""
        thinned = {hop.relation for hop in held_out}
        return RandomWalks(self._graph, self._edges, starts, limit or self._limit, thinned)

    def _read_edges(self, hop: Hop, is_thinned: bool) -> Crossing:
        edges, _ = self._graph.follow(np.array(self._graph.types[hop.source]), hop)
        edges = edges.where(self._kept[edges.edges]) if is_thinned else edges
        order = np.argsort(edges.sources, kind="stable")
        return Crossing(*(side[order] for side in edges))

    @cached_property
    def _kept(self) -> Flags:
        # No run's seed gives this stream, which must be independent of the one that hid edges.
        return np.random.default_rng(0).spawn(1)[0].random(len(self._graph.ends)) >= HELD_OUT

    @cached_property
    def _index(self) -> tuple[Ints, Ints, Floats, Floats]:
        """The kept edges of all hops, by `source * size + target`: that key, the hop, a walk's share, and their sum."""
        parts = [self._read_edges(hop, is_thinned=True) for hop in self._graph.schema.hops]
        keys = np.concatenate([part.sources.astype(np.int64) * self._size + part.targets for part in parts])
        hops = np.repeat(np.arange(len(parts), dtype=np.int32), [len(part.edges) for part in parts])
        shares = np.concatenate([1 / np.bincount(part.sources)[part.sources] for part in parts])
        order = np.argsort(keys, kind="stable")
        return keys[order], hops[order], shares[order], np.append(0, shares[order].cumsum())

    def _learn(self, asked: Pattern) -> PathModel | None:
        """Sampled walks find the paths, so the work does not grow with the number of chains that the schema has."""
        dice, hops = np.random.default_rng(0), list(self._graph.schema.hops)
        starts = dice.permutation(np.unique(self._edges(asked[0], False).sources))[:SAMPLED_STARTS]
        whole, thinned = (self.walks(starts, held, self._limit / 4).along(asked).nodes for held in ((), asked))
        lost = dice.permutation(np.setdiff1d(whole, thinned))
        lost = lost[np.unique(lost // self._size, return_index=True)[1]]
        if len(lost) < LEAST_FOUND or not len(self._index[0]):
            return None
        (keys, labels, shares, totals), scores = self._index, Counter[Pattern]()
        rows, answers = np.divmod(np.repeat(lost, WALKS_A_START), self._size)
        # Each walk's code holds the hops that it has taken, as digits.
        nodes, weights, codes = starts[rows].astype(np.int64), np.full(len(rows), 1 / WALKS_A_START), rows * 0
        for length in range(1, MAX_HOPS + 1):
            # The last step is not sampled: every edge that leads to the lost answer counts.
            walks, positions = spread(np.arange(len(rows)), *runs_of(keys, nodes * self._size + answers))
            ends = (codes[walks] * len(hops) + labels[positions]) * len(starts) + rows[walks]
            ends, inverse = np.unique(ends, return_inverse=True)
            found, of_path = np.unique(ends // len(starts), return_inverse=True)
            # The root favours a path that reaches many answers over one that reaches a few surely.
            sums = np.bincount(of_path, np.bincount(inverse, weights[walks] * shares[positions]) ** 0.5) / len(lost)
            for code, score in zip(found[sums > LEAST_SCORE], sums[sums > LEAST_SCORE], strict=True):
                path = tuple(hops[at] for at in np.unravel_index(code, [len(hops)] * length))
                is_rival = len(path) == len(asked) == 1
                if not is_rival and all(hop in asked or not hop.subtype for hop in path):
                    scores[path] = score
            low, high = (totals[keys.searchsorted(first * self._size)] for first in (nodes, nodes + 1))
            positions = totals[1:-1].searchsorted(dice.uniform(low, high), "right")
            nodes, codes = keys[positions] % self._size, codes * len(hops) + labels[positions]
            weights = weights * (high - low) * (nodes != starts[rows])
        return self.fit(asked, tuple(path for path, _ in scores.most_common(MAX_PATHS)))

    def _trial(self, asked: Pattern, paths: tuple[Pattern, ...]) -> tuple[Floats, Ints]:
        """Candidates' features with edges held out, and by how many routes the visible graph records each.

        The starts are any entities of their type, so those that have no such edge at all take their part.
        """
        starts = np.random.default_rng(0).permutation(self._graph.types[asked[0].source])[:MAX_STARTS]
        features, routes, read = [], [], 0
        while len(starts) and read < MAX_EDGES_READ:
            walks, truth, starts = self.walks(starts[:BATCH], asked), self.walks(starts[:BATCH]), starts[BATCH:]
            nodes, rows = walks.features(asked, paths, walks.along(asked).nodes, walks.ruled_out(asked, paths))
            features.append(rows)
            routes.append(truth.routes(asked, nodes))
            read += sum(len(end.crossing.edges) for end in walks.taken.values() if end.crossing)
        return np.concatenate(features), np.concatenate(routes)

    def _fit(self, asked: Pattern, paths: tuple[Pattern, ...]) -> PathModel | None:
        """None, unless the paths find held-out answers that are more likely right than wrong."""
        if not paths:
            return None
        features, routes = self._trial(asked, paths)
        # A true answer that the trial lacks is found only if the edge that it lost, and its others, are visible.
        visible, kept = 1 - self._missing, (1 - self._missing) * (1 - HELD_OUT)
        is_found, ceiling = routes > 0, (visible - kept) / (1 - kept) * visible ** (len(asked) - 1)
        is_reached, log_shares = features[:, 5::4], features[:, 7::4]
        # Wrong candidates that few walks reach are so many that a sample of them will do.
        chances = np.where(is_found, 1, np.exp(log_shares.max(1) - 4).clip(max=1))
        sample = np.random.default_rng(0).random(len(routes)) < chances
        rough = _regress(features[sample], is_found[sample], ceiling, counts=1 / chances[sample])

        # The many unlikely candidates have set the weights. Calibrate them on the few that might be offered.
        likely = features @ rough > -2
        if np.count_nonzero(found := likely & is_found) < LEAST_FOUND:
            return None
        # An answer with more true routes is more often visible, and less often missing. The factor is exact for two.
        others = features @ np.linalg.lstsq(features[found], routes[found] - 1, rcond=0.01)[0]
        true_routes = 1 + others.clip(min=0) * (2 - ceiling) / ceiling
        weights = _regress(features[likely], is_found[likely], 1 - (1 - ceiling) ** true_routes[likely], prior=rough)
        # Fewer routes are broken for a question than in the trial, so an unrecorded answer is less often true.
        weights[0] += true_routes[found].mean() * np.log((1 - visible ** len(asked)) / (1 - kept ** len(asked)))
        confidences = logistic(features @ weights)
        if np.count_nonzero(is_found & (confidences > 0.5)) < LEAST_FOUND:
            return None
        precisions = (confidences @ is_reached / np.maximum(is_reached.sum(0), 1)).round(2).tolist()
        stored: list[Any] = weights.round(2).tolist()
        weighted = [
            WeightedPath(path, precisions[at], tuple(stored[5 + 4 * at : 9 + 4 * at])) for at, path in enumerate(paths)
        ]
        weighted.sort(key=lambda path: -path.precision)
        return PathModel(tuple(weighted), tuple(stored[:5]), self._missing, self.graph_key)


def logistic(scores: Floats) -> Floats:
    return (1 + np.tanh(scores / 2)) / 2


def _regress(features: Floats, is_found: Flags, ceiling: Number, counts: Number = 1, prior: Number = 0) -> Floats:
    """Ridge logistic regression by damped Newton steps, where a true case is found only with the chance `ceiling`."""
    weights, ceiling = np.zeros(features.shape[1]) + prior, np.minimum(ceiling, 0.99)
    for _ in range(30):
        true = logistic(features @ weights)
        errors = counts * (is_found - ceiling * true) * (1 - true) / (1 - ceiling * true)
        curvature = (features.T * (counts * ceiling * true * (1 - true))) @ features + RIDGE * np.eye(len(weights))
        step = np.linalg.solve(curvature, features.T @ errors - RIDGE * (weights - prior))
        weights += step / max(1, abs(step).max())
        if abs(step).max() < 0.01:
            break
    return weights
