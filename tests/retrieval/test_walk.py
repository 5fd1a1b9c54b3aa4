import random

from hypothesis import given
from hypothesis import strategies as st

import sse_ray
from sse_ray.config import load_config
from sse_ray.knowledge.settings import RetrievalSettings
from sse_ray.knowledge.sources import open_graph
from sse_ray.retrieval.walk import walk


@given(seed=st.integers(0, 10_000), length=st.integers(1, 3), hidden=st.sampled_from([0, 0.4]))
def test_a_walk_equals_brute_force_and_its_paths_are_real(generated, seed, length, hidden):
    graph, dice = open_graph(load_config({"graph": str(generated)}), hidden, seed).graph, random.Random(seed)
    pattern = dice.choice(list(graph.schema.patterns(length)))
    start = dice.choice(graph.types[pattern[0].source])
    edges = [
        (graph.triplet(edge).relation, *graph.ends[edge].tolist())
        for edge in range(len(graph.ends))
        if not hidden or graph.visible[edge]
    ]
    reached = {start}
    for hop in pattern:
        reached = {
            b for relation, *ends in edges for a, b in (ends, ends[::-1]) if relation == hop.relation and a in reached
        } - {start}

    result = walk(graph, start, pattern, RetrievalSettings())
    assert sorted(result.answers) == sorted(reached)
    for answer in result.answers[:3]:
        node = start
        for edge, hop in zip(result.paths(answer)[0], pattern, strict=True):
            assert (hop.relation, *graph.ends[edge].tolist()) in edges
            (node,) = set(graph.ends[edge].tolist()) - {node}
        assert node == answer


def test_a_hub_cannot_blow_up_a_walk_and_a_cut_list_says_so(tmp_path):
    rows = [f"a,A{at},ab,b,Hub\nb,Hub,bc,c,C{at}\nc,C{at},cd,d,D{at}" for at in range(500)]
    (tmp_path / "hub.csv").write_text("\n".join(["head_type,head,relation,tail_type,tail", *rows]))
    for budget, count, truncated in [({}, 500, False), ({"max_edges": 50}, 50, True), ({"max_answers": 20}, 20, True)]:
        answer = sse_ray.load(graph=tmp_path / "hub.csv", retrieval=budget).ask(entity="A1", path=["ab", "bc", "cd"])
        assert (len(answer.answers), answer.truncated) == (count, truncated)
