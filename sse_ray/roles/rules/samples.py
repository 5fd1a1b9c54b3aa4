"""Questions about a graph that the rules are known to answer."""

from sse_ray.knowledge.linking import Linker
from sse_ray.knowledge.query import Follow, Query, named_node
from sse_ray.knowledge.wording import Wording, name_of, with_type
from sse_ray.roles.rules.reader import Reader

SAMPLES, TRIED = 8, 64


def sample_questions(linker: Linker) -> list[str]:
    """One for each of the likeliest relations, about its best-known entity. Each is read back as it was meant."""
    graph, schema, reader, questions = linker.graph, linker.graph.schema, Reader(linker), dict[str, str]()
    hops = [hop for hop in schema.hops if not hop.subtype]
    hops.sort(key=lambda hop: (not schema.vocabulary.relations[hop.relation].default, not schema.leads_to_head(hop)))
    for hop in (hop for hop in hops[:TRIED] if hop.relation not in questions and len(questions) < SAMPLES):
        nodes = graph.sources(hop)
        query = Query(Follow(named_node(graph, int(nodes[graph.degrees(nodes, hop).argmax()])), hop))
        texts = (Wording(graph, name).question(query) for name in (name_of, with_type))
        if text := next((text for text in texts if reader.read(text).query == query), ""):
            questions[hop.relation] = text
    return list(questions.values())
