"""Checking Dev's answer against the evidence. Support is never taken on a model's word."""

from sse_ray.agent.episode import Claim, Draft, Episode, Selection
from sse_ray.domain import Cardinality
from sse_ray.knowledge.linking import Linker
from sse_ray.knowledge.words import name_key
from sse_ray.retrieval.walk import ruled_out


def check(selection: Selection, episode: Episode, linker: Linker) -> Draft:
    task, query, trails = episode.reading.task_type, episode.reading.query, episode.evidence.trails
    value, own = _value(episode), episode.own_trail
    if value and own and query and query.form != "exists":  # A count or a yes is the query's own, whatever Dev chose.
        selection = Selection((trails.index(own),))
    chosen = [trails[at] for at in selection.groups]
    nodes = dict.fromkeys(node for trail in chosen for node in trail.answers)

    retrieved = {
        node: trail.inferred for trail in sorted(trails, key=lambda each: not each.inferred) for node in trail.answers
    }
    named = [claim for name in selection.names if (claim := _claim(name, episode, linker, retrieved))]
    one = task.cardinality is Cardinality.ONE
    limit = 1 if one else query.limit if query else None
    listed = list(nodes)[:limit]
    grouped = [
        Claim(name, "inferred" if retrieved[node] else "graph", node)
        for node, name in zip(listed, linker.graph.names(listed), strict=True)
    ]
    distinct = {claim.name.casefold() if claim.node is None else claim.node: claim for claim in named + grouped}
    claims = tuple(distinct.values())[:limit]
    if not claims:
        return Draft(value=value)

    direct = [trail for trail in trails if not trail.inferred]
    share = sum(claim.support in ("graph", "passage") for claim in claims) / len(claims)
    is_filled = len(claims) == limit
    truncated = not is_filled and any(trail.truncated for trail in chosen or direct)
    candidates = {node for trail in chosen or direct for node in trail.answers}
    exhausted = is_filled or type(value) is int or (not truncated and distinct.keys() >= candidates)
    backing = (
        *([float(any(trail.bridges for trail in direct))] if len(task.pattern) > 1 else []),
        share,
        *([] if one else [float(share == 1 and exhausted)]),
    )
    groups = tuple(at for at in range(len(trails)) if named or at in selection.groups)
    return Draft(claims, groups, truncated, backing, _flaw(selection, claims, episode, linker), value or None)


def _value(episode: Episode) -> int | bool | None:
    query, own = episode.reading.query, episode.own_trail
    if not query or not own or query.form == "list":
        return None
    if query.form != "count" and own.total:
        return True
    if own.reached.cut:
        return None
    return own.total if query.form == "count" else False


def _claim(name: str, episode: Episode, linker: Linker, retrieved: dict[int, bool]) -> Claim | None:
    """Find what backs a name that Dev wrote out. One that the graph speaks against is dropped."""
    if not (key := name_key(name)):
        return None
    pattern, query = episode.reading.task_type.pattern, episode.reading.query
    nodes = linker.link(name, query.entities.type if query else None).nodes
    for node in nodes:
        if node in retrieved:
            return Claim(linker.graph.names([node])[0], "inferred" if retrieved[node] else "graph", node)
    if len(pattern) == 1 and (own := episode.own_trail):
        barred = ruled_out(linker.graph, own.start, pattern) - linker.graph.neighbours(own.start, pattern[0])
        if barred.intersection(nodes):
            return None
    quoted = any(f" {key} " in f" {name_key(passage)} " for passage in episode.evidence.passages)
    return Claim(name.strip(), "passage" if quoted else "model")


def _flaw(selection: Selection, claims: tuple[Claim, ...], episode: Episode, linker: Linker) -> str:
    """The reasons, beyond the Critic's, for which the paper's pruning drops a path."""
    if not (pattern := episode.reading.task_type.pattern):
        return ""
    for claim in claims:
        if (
            claim.support == "model"
            and linker.link(claim.name).nodes
            and not linker.link(claim.name, pattern[-1].target).nodes
        ):
            return "breaks the schema"
    reached = {node for trail in episode.evidence.trails for node in trail.bridges}
    if len(pattern) > 1 and any(reached.isdisjoint(linker.link(name).nodes) for name in selection.bridges):
        return "names an unsupported bridge"
    return ""
