"""Generated graphs: one with PrimeKG's layout, size, mix of relations and hubs, and one of many relations."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

NODES = {
    "gene/protein": 27_671,
    "drug": 7_957,
    "disease": 17_080,
    "effect/phenotype": 15_311,
    "anatomy": 14_035,
    "biological_process": 47_321,
}
EDGES = [
    ("anatomy_protein_present", "anatomy", "gene/protein", 1_518_203),
    ("drug_drug", "drug", "drug", 1_336_314),
    ("protein_protein", "gene/protein", "gene/protein", 321_075),
    ("bioprocess_protein", "biological_process", "gene/protein", 512_000),
    ("disease_phenotype_positive", "disease", "effect/phenotype", 150_317),
    ("disease_protein", "disease", "gene/protein", 80_411),
    ("drug_effect", "drug", "effect/phenotype", 64_784),
    ("contraindication", "drug", "disease", 30_675),
    ("drug_protein", "drug", "gene/protein", 25_653),
    ("indication", "drug", "disease", 10_817),
]


def write_primekg_like(path: Path, scale: float = 1.0) -> dict[str, np.ndarray]:
    """Write `kg.csv`, each edge in both directions. Return each relation's pairs of node numbers."""
    random, sizes, drawn = np.random.default_rng(0), {kind: round(count * scale) for kind, count in NODES.items()}, {}

    def end(side: str, kind: str, numbers: np.ndarray) -> dict[str, pa.Array]:
        names = pa.array([name(kind, at) for at in range(sizes[kind])])
        facts = {
            "index": numbers + 100_000 * list(NODES).index(kind),
            "id": numbers,
            "type": pa.repeat(kind, len(numbers)),
        }
        return {
            f"{side}_{key}": cells
            for key, cells in (
                facts | {"name": names.take(numbers), "source": pa.repeat("MONDO", len(numbers))}
            ).items()
        }

    with path.open("wb") as file:
        for relation, head, tail, count in EDGES:
            count = round(count * scale)
            heads, tails = ((sizes[kind] * random.random(count) ** 2).astype(np.int64) for kind in (head, tail))
            if relation == "bioprocess_protein":
                heads[: sizes[head]] = np.arange(sizes[head])
            drawn[relation] = np.stack([heads, tails], axis=1)
            labels = dict.fromkeys(("relation", "display_relation"), pa.repeat(relation, count))
            for x, y in (((head, heads), (tail, tails)), ((tail, tails), (head, heads))):
                options = pyarrow.csv.WriteOptions(include_header=not file.tell(), quoting_style="none")
                pyarrow.csv.write_csv(pa.table(labels | end("x", *x) | end("y", *y)), file, options)
    return drawn


def write_many_relations(path: Path, relations: int, edges: int = 60_000, nodes: int = 3_000) -> str:
    """Write random edges among three types, shared equally among the relations. Return a question that it answers."""
    types, ends = ("drug", "gene", "disease"), np.random.default_rng(0).integers(nodes, size=(edges, 2)).tolist()
    rows = ["head,head_type,relation,tail,tail_type"]
    for row, (head, tail) in enumerate(ends):
        relation = row % relations
        head_type, tail_type = types[relation % 3], types[relation // 3 % 3]
        rows.append(f"{name(head_type, head)},{head_type},joins{relation}x,{name(tail_type, tail)},{tail_type}")
    path.write_text("\n".join(rows))
    return f"Which drug joins0x {name('drug', ends[0][1])}?"


def name(kind: str, number: int) -> str:
    return f"Generated {kind[:4]}{number}x"
