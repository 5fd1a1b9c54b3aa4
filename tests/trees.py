"""Trees with outcomes that are set by hand."""

from sse_ray.domain import ACTIONS, Cardinality, State
from sse_ray.questions.matching import Marks
from sse_ray.rollout.tree import Branch, Node, Tree


def leaf(outcome, **facts):
    return {"child": None, "credit": Marks(*[outcome] * 4), "marks": Marks(*[outcome] * 4)} | facts


def to(child, **facts):
    return leaf(0.0, **facts) | {"child": child}


def tree(*nodes, id="t", states=None, **facts):
    """Each node is four branches, or one for a later round, in which the action is `both`."""
    built = [
        Node(
            states[at] if states else State(notes=f"{id}/{at}"),
            tuple(Branch(action, **branch) for action, branch in zip(ACTIONS[-len(node) :], node, strict=True)),
        )
        for at, node in enumerate(nodes)
    ]
    return Tree(id, id, Cardinality.ONE, tuple(built), **facts)


# none and template share node 1; kg is wrong at once; both is right at once.
SHARED = tree(
    [to(1), leaf(0.0), to(1), leaf(1.0, backing=(1.0, 0.5))],
    [leaf(0.0), leaf(1.0, backing=(1.0,)), to(2), leaf(1.0, backing=(1.0,))],
    [leaf(1.0)],
)
