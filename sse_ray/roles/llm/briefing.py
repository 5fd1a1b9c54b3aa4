"""An episode as a model sees it. Its size does not grow with the number of answers."""

from collections import Counter
from dataclasses import asdict
from typing import Any

from sse_ray.agent.episode import Draft, Episode
from sse_ray.knowledge.linking import Linker
from sse_ray.knowledge.query import names_in, shape
from sse_ray.knowledge.schema import Schema

SHOWN = 8
MAX_NAME = 80
MAX_PASSAGE = 2000


def schema_menu(schema: Schema) -> str:
    """Each type's steps, with the vocabulary's word for any whose own name is a code."""
    lines = []
    for source in schema.vocabulary.types:
        steps = []
        for step, hop in schema.steps_from(source).items():
            meaning = schema.vocabulary.relations[hop.relation].forward[0]
            gloss = f" ({meaning})" if len(hop.relation) <= 4 and meaning != hop.relation else ""
            steps.append(step if hop.subtype else f"{step}{gloss} = {hop.target}")
        lines.append(f"{source}: {'; '.join(steps)}")
    return "\n".join(lines)


def briefing(episode: Episode, linker: Linker, template: bool = True) -> dict[str, Any]:
    graph, evidence = linker.graph, episode.evidence

    def some(nodes: tuple[int, ...] | list[int]) -> list[str]:
        return [name[:MAX_NAME] for name in graph.names(nodes[:SHOWN])]

    groups = []
    for number, trail in enumerate(evidence.trails, 1):
        group = {
            "from": trail.entities and some([named.link.nodes[0] for named in names_in(trail.entities)]),
            "path": trail.entities and shape(trail.entities),
            "bridges": some(trail.bridges),
            "first": some(trail.answers),
            "cut": trail.truncated,
            "inferred": trail.inferred,
        }
        groups.append(
            {"group": number, "count": len(trail.answers)} | {key: cell for key, cell in group.items() if cell}
        )
    unlinked = {
        named.link.mention: some(named.link.nodes or linker.alike(named.link.mention, named.type or None, 3))
        for named in episode.names
        if len(named.link.nodes) != 1 and evidence.searched
    }
    return {
        "question": episode.request.text or episode.reading.information_gap,
        "state": {key: text for key, text in asdict(episode.state).items() if text and key != "retrieval_state"},
        "groups": groups,
        "triplets": [str(graph.triplet(edge)) for edge in evidence.edges],
        "passages": [text[:MAX_PASSAGE] for text in evidence.passages],
        "names_not_linked": unlinked,
        "template": template and evidence.template and evidence.template.texts(),
    }


def draft_summary(draft: Draft) -> dict[str, Any]:
    return {
        "first": [claim.name[:MAX_NAME] for claim in draft.claims[:SHOWN]],
        "count_by_support": Counter(claim.support for claim in draft.claims),
    }
