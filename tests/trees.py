"""Trees with outcomes that are set by hand."""

from sse_ray.domain import ACTIONS, Cardinality, State
from sse_ray.memory.memory import Memory
from sse_ray.questions.matching import AnswerScores
from sse_ray.rollout.dataset import MANIFEST, TEMPLATES, TreeDataset, TreesManifest
from sse_ray.rollout.store import Shard, write_shard
from sse_ray.rollout.tree import Branch, Node, Tree
from sse_ray.storage import StoragePath


def leaf(outcome, **facts):
    return {
        "child": None,
        "reward_scores": AnswerScores(*[outcome] * 4),
        "scores": AnswerScores(*[outcome] * 4),
    } | facts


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


def write_dataset(folder, reward, shard=7, facts=None, **splits):
    """Store trees as a finished collection does, and open them."""
    folder, memory, names = StoragePath(str(folder)), Memory(), {}
    provenance = {"memory": memory.fingerprint}
    for part in ("train", "validation", "held_out"):
        trees = splits.get(part, [])
        names[part] = [f"{part}-{start:06}.parquet" for start in range(0, len(trees), shard)]
        for at, name in enumerate(names[part]):
            write_shard(folder / name, Shard(trees[at * shard : (at + 1) * shard], {}), provenance)
    blank = dict.fromkeys(("setting", "graph_name", "graph_fingerprint"), "") | {"settings": {}, "trained_on": []}
    manifest = TreesManifest(provenance=provenance, growth=[], shards=names, **blank | (facts or {}))
    (folder / TEMPLATES).write(memory.to_json())
    (folder / MANIFEST).write(manifest.model_dump_json())
    return TreeDataset(folder, reward)
