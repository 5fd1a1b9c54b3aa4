"""The Python API and the graph layouts, each on a small input and on a large one."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import sse_ray
from sse_ray.questions.drawing import draw_questions

RUN = Path("runs/quickstart")
"""Timed too, once `make train` has made it."""
PROXY_QUESTIONS = 200
WORKBOOK_ROWS = 50_000


def measure(scratch: Path) -> dict[str, Any]:
    figures = {f"{rows:,} rows": _layouts(scratch / str(rows), rows) for rows in (1000, 500_000)}
    figures |= {f"{count:,} questions": _questions(count) for count in (10, 2000)}
    if RUN.exists():
        run = sse_ray.open_run(RUN)
        drawn = draw_questions(run.agent.env.linker, 2 * PROXY_QUESTIONS, seed=11)
        texts = [one.request.text for one in drawn]
        first, later = texts[:PROXY_QUESTIONS], texts[PROXY_QUESTIONS:]
        figures["quickstart"] = {
            "results": seconds(lambda: run.results),
            "metrics": seconds(lambda: run.metrics),
            "trees()": seconds(run.trees),
            f"ask_many, {PROXY_QUESTIONS} questions": seconds(lambda: run.agent.ask_many(first)),
            f"ask_many, {PROXY_QUESTIONS} more": seconds(lambda: run.agent.ask_many(later)),
        }
    return figures


def _questions(count: int) -> dict[str, float]:
    agent, answers = sse_ray.load(), []
    drawn = draw_questions(agent.env.linker, count, seed=count)
    frame = pd.DataFrame({"question": one.request.text, "answers": one.answers, "hops": one.hops} for one in drawn)
    return {
        "ask_many": seconds(lambda: answers.extend(agent.ask_many(list(frame["question"])))),
        "to_frame": seconds(lambda: sse_ray.to_frame(answers)),
        "evaluate": seconds(lambda: sse_ray.evaluate(frame, by=["hops"])),
    }


def _layouts(folder: Path, rows: int) -> dict[str, float]:
    """The first `load`, which reads and prepares the graph."""
    folder.mkdir()
    size, dice = rows // 20, np.random.default_rng(0)
    drugs, diseases = ([f"{kind}:{number}" for number in range(size)] for kind in ("DB", "MONDO"))
    ids, kinds = drugs + diseases, ["Drug"] * size + ["Disease"] * size
    heads, tails, names = dice.choice(drugs, rows), dice.choice(diseases, rows), [f"name {code}" for code in ids]
    plain = pd.DataFrame({"head": heads, "relation": "treats", "tail": tails})
    tables = {
        "kgx_edges.tsv": {"subject": heads, "predicate": "biolink:treats", "object": tails, "negated": False},
        "kgx_nodes.tsv": {"id": ids, "name": names, "category": [f"biolink:{kind}" for kind in kinds]},
        "neo4j_edges.tsv": {":START_ID": heads, ":END_ID": tails, ":TYPE": "TREATS"},
        "neo4j_nodes.tsv": {"id:ID": ids, "name": names, ":LABEL": kinds},
    }
    for name, columns in tables.items():
        pd.DataFrame(columns).to_csv(folder / name, sep="\t", index=False)
    drkg = ["Compound::" + plain["head"], plain["relation"].map({"treats": "GNBR::T::Compound:Disease"})]
    pd.concat([*drkg, "Disease::" + plain["tail"]], axis=1).to_csv(
        folder / "drkg.tsv", sep="\t", index=False, header=False
    )
    plain.to_json(folder / "edges.jsonl", orient="records", lines=True)
    plain[:WORKBOOK_ROWS].to_excel(folder / "edges.xlsx", index=False)
    files = ("kgx_edges.tsv", "neo4j_edges.tsv", "drkg.tsv", "edges.jsonl", "edges.xlsx")
    graphs = {name: folder / name for name in files} | {"DataFrame": plain}
    return {name: seconds(lambda graph=graph: sse_ray.load(graph=graph)) for name, graph in graphs.items()}


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
