"""An episode as a model sees it. Its size does not grow with the number of answers."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from sse_ray.agent.episode import Draft, Episode
from sse_ray.domain import MAX_PASSAGE
from sse_ray.knowledge.linking import Linker
from sse_ray.knowledge.query import Entities, names_in
from sse_ray.knowledge.schema import ALL_SUBTYPES, Schema
from sse_ray.knowledge.wording import Wording
from sse_ray.retrieval.walk import LookupResult

SHOWN_WHOLE, SHOWN_FIRST, NEAREST = 24, 10, 4
MAX_NAME = 120


def schema_menu(schema: Schema) -> str:
    """Each type's steps, with the vocabulary's word for any whose own name is a code."""
    lines = []
    for source in schema.vocabulary.types:
        steps = []
        for step, hop in schema.steps_from(source).items():
            meaning = schema.vocabulary.relations[hop.relation].phrase()
            gloss = f" ({meaning})" if len(hop.relation) <= 4 and meaning != hop.relation else ""
            step += " (itself and all below it)" if step == ALL_SUBTYPES else ""
            steps.append(step if hop.subtype else f"{step}{gloss} = {hop.target}")
        lines.append(f"{source}: {'; '.join(steps)}")
    return "\n".join(lines)


def briefing(episode: Episode, linker: Linker) -> dict[str, Any]:
    evidence, template = episode.evidence, episode.evidence.template
    lookups = [_lookup(lookup, episode, linker) for lookup in episode.lookups]
    lookups += [{"inferred": True} | _group(result, episode, linker) for result in evidence.results if result.inferred]
    is_approximate = template and template.task_type != episode.reading.task_type
    return {
        "question": episode.request.text or episode.reading.information_gap,
        "state": {key: text for key, text in asdict(episode.state).items() if text and key != "retrieval_state"},
        "remarks": episode.reading.notes,
        "lookups": lookups,
        "triplets": [str(linker.graph.triplet(edge)) for edge in evidence.edges],
        "passages": [passage._replace(text=passage.text[:MAX_PASSAGE]).whole for passage in evidence.passages],
        "template": template and template.texts(),
        "template_is_for_another_task": template and is_approximate and str(template.task_type),
    }


def draft_summary(draft: Draft) -> dict[str, Any]:
    """The answers under their support, and the count or the yes that they amount to."""
    by_support = defaultdict(list)
    for claim in draft.claims:
        by_support[claim.support].append(claim.name)
    value = {} if draft.value is None else {"in_short": draft.predictions(wants_value=True)[0]}
    return value | {support: _listing(names) for support, names in by_support.items()}


def _lookup(lookup: Entities, episode: Episode, linker: Linker) -> dict[str, Any]:
    query, result, wording = episode.reading.query, episode.evidence.result_of(lookup), Wording(linker.graph)
    asked = {"query": wording.read_as(query)} if query and query.entities == lookup else {"for": wording.phrase(lookup)}
    shown: dict[str, Any] = asked | {"result": episode.fate_of(lookup)}
    if lookup in episode.evidence.tried and not (result and result.answers):
        for named in names_in(lookup):
            mention, nodes = named.link.mention, named.link.nodes
            near = linker.namesakes(nodes[0]) if len(nodes) == 1 else nodes
            near = (near if nodes else linker.alike(mention, named.type or None, NEAREST))[:NEAREST]
            if near or not nodes:
                heading = "names_near" if len(nodes) == 1 else "unlinked_with_nearest_names"
                shown.setdefault(heading, {})[mention] = _listing(linker.graph.names(near))
    return shown | (_group(result, episode, linker) if result else {})


def _group(result: LookupResult, episode: Episode, linker: Linker) -> dict[str, Any]:
    group = {
        "group": episode.evidence.results.index(result) + 1 if result.answers else None,
        "bridges": _listing(linker.graph.names(result.bridges), "by name"),
        "names": _listing(linker.graph.names(result.answers)),
    }
    return {key: cell for key, cell in group.items() if cell}


def _listing(names: Sequence[str], order: str = "by weight of evidence, then by name") -> list[str] | dict[str, Any]:
    if len(names) <= SHOWN_WHOLE:
        return [name if len(name) <= MAX_NAME else name[:MAX_NAME] + "…" for name in names]
    return {"count": len(names), "order": order, "first": _listing(names[:SHOWN_FIRST])}
