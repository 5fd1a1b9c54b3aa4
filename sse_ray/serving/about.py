"""What a visitor needs in order to ask: what the graph holds, some examples, and its entities' names."""

import re
from contextlib import suppress
from typing import Any

import pyarrow.compute as pc

from sse_ray.agent.agent import Agent
from sse_ray.errors import InputError
from sse_ray.knowledge.graph import Graph
from sse_ray.knowledge.wording import noun, plural, verb
from sse_ray.questions.drawing import draw_questions

EXAMPLES, COMPLETIONS = 4, 8


def describe(agent: Agent) -> dict[str, Any]:
    graph, schema, examples = agent.env.linker.graph, agent.env.linker.graph.schema, list[str]()
    with suppress(InputError):  # A graph may be too small to draw questions from.
        drawn = sorted(draw_questions(agent.env.linker, 10 * EXAMPLES, seed=0), key=lambda one: len(one.answers) < 3)
        examples = sorted([one.request.text for one in drawn if " every " in one.request.text][: 3 * EXAMPLES], key=len)
    hops = [hop for hop in schema.hops if not hop.subtype and not schema.leads_to_head(hop)]
    return {
        "graph": graph.name,
        "roles": agent.env.settings.roles,
        "policy": agent.policy_name,
        "notes": agent.notes,
        "examples": list(dict.fromkeys(examples))[::3],
        "entities": {plural(schema, kind): len(nodes) for kind, nodes in graph.types.items()},
        "relations": [[noun(schema, hop.source), verb(schema, hop), noun(schema, hop.target)] for hop in hops],
    }


def complete_name(graph: Graph, text: str) -> list[dict[str, str]]:
    """The longest ending of `text` that begins some name wins, and then the shortest names."""
    for typed in re.findall(r"(?<![^\s\"(])(?=(\S.{2,})$)", text)[-8:]:
        if found := graph.nodes.filter(pc.starts_with(graph.nodes["name"], typed, ignore_case=True)):
            shortest = found.take(pc.sort_indices(pc.utf8_length(found["name"]))[:COMPLETIONS])
            return [row | {"typed": typed} for row in shortest.select(["name", "type"]).to_pylist()]
    return []
