"""Each command's wall time, on a small input and on a large one."""

import json
import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.graphs import name, write_many_relations, write_primekg_like
from sse_ray.config import load_config
from sse_ray.knowledge.sources import open_graph

AGENT = Path("runs/quickstart/agent")
"""Timed too, once `make train` has made it."""
QUESTION = "Which genes underlie Marfan syndrome?"
ABSTRACT_WORDS = 150


def measure(scratch: Path) -> dict[str, Any]:
    figures = {"hpo": _on_hpo(scratch)}
    for scale, questions in ((0.1, 500), (1.0, 5000)):
        figures[f"{8.1 * scale:.2g}M rows, {questions} questions"] = _on_primekg_like(scratch, scale, questions)
    figures |= {f"60,000 rows, {count} relations": _with_relations(scratch, count) for count in (20, 2000)}
    figures |= {f"{rows:,} rows": _from_other_sources(scratch, rows) for rows in (1000, 500_000)}
    figures |= {f"{count:,} abstracts": _with_passages(scratch, count) for count in (5, 2000)}
    for count in (100, 20_000):
        study = seconds("eval", "graph=hpo", f"split.drawn={count}", "--by=hops", "--by=pattern", "--worst=100")
        figures[f"hpo, {count:,} questions"] = {"eval --by --worst": study}
    return figures


def seconds(*words: object, **variables: str) -> float:
    command, start = [sys.executable, "-m", "sse_ray", *map(str, words)], time.perf_counter()
    subprocess.run(command, env=os.environ | variables, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def _on_hpo(scratch: Path) -> dict[str, float]:
    figures = {"prompts": seconds("prompts", prompts := scratch / "prompts")}
    (prompts / "proxy.txt").write_text("Choose what to retrieve.\n" + (prompts / "proxy.txt").read_text())
    commands = {"--version": ["--version"], "ask": ["ask", QUESTION, "--graph", "hpo"]}
    if AGENT.exists():
        commands["ask --agent"] = ["ask", QUESTION, "--agent", str(AGENT)]
        commands["ask --agent prompts="] = [*commands["ask --agent"], f"prompts={prompts}"]
    return figures | {title: median(seconds(*words) for _ in range(3)) for title, words in commands.items()}


def _on_primekg_like(scratch: Path, scale: float, questions: int) -> dict[str, float]:
    write_primekg_like(graph := scratch / f"kg-{scale}.csv", scale)
    drawn = f"graph={graph}", f"split.drawn={questions}"
    dry_run = "quickstart", *drawn, f"run_dir={scratch / 'run'}", "--dry-run"
    three_hops = "--path=drug_drug", "--path=drug_protein", "--path=protein_protein"
    return {
        "data describe, first time": seconds("data", "describe", graph),
        "data describe": seconds("data", "describe", graph),
        "ask": seconds("ask", f"Which drugs treat {name('disease', 3)}?", "--graph", graph),
        "ask, three hops from a hub": seconds("ask", "--entity", name("drug", 0), *three_hops, "--graph", graph),
        "eval": seconds("eval", *drawn),
        "train --dry-run": seconds("train", *dry_run),
        "submit --dry-run": seconds("submit", *dry_run),
    }


def _with_relations(scratch: Path, relations: int) -> dict[str, float]:
    question = write_many_relations(graph := scratch / f"relations-{relations}.csv", relations)
    return {
        "data describe, first time": seconds("data", "describe", graph),
        "ask": seconds("ask", question, "--graph", graph),
        "eval, 100 drawn questions": seconds("eval", f"graph={graph}", "split.drawn=100"),
    }


def _from_other_sources(scratch: Path, rows: int) -> dict[str, float]:
    """One graph as KGX files, and as a SQLite database for the example retriever."""
    (folder := scratch / f"sources-{rows}").mkdir()
    drugs, diseases = ([name(kind, number) for number in range(rows // 20)] for kind in ("drug", "disease"))
    dice = np.random.default_rng(0)
    heads, tails = dice.choice(drugs, rows), dice.choice(diseases, rows)
    kinds = ["biolink:Drug"] * len(drugs) + ["biolink:Disease"] * len(diseases)
    nodes = pd.DataFrame({"id": drugs + diseases, "name": drugs + diseases, "category": kinds})
    nodes.to_csv(folder / "nodes.tsv", sep="\t", index=False)
    edges = pd.DataFrame({"subject": heads, "predicate": "biolink:treats", "object": tails})
    edges.to_csv(graph := folder / "edges.tsv", sep="\t", index=False)
    edges = edges.set_axis(["head", "relation", "tail"], axis=1).assign(head_type="drug", tail_type="disease")
    with closing(sqlite3.connect(database := folder / "edges.db")) as connection:
        edges.to_sql("edges", connection, index=False)
        connection.executescript("CREATE INDEX heads ON edges (head); CREATE INDEX tails ON edges (tail)")
    ask = "ask", f"Which drugs treat {tails[0]}?", "--graph", graph
    evaluate = "eval", f"graph={graph}", "split.drawn=100"
    retriever = "retrieval.retriever=examples.sqlite_retriever:edges"
    return {
        "data describe, first time": seconds("data", "describe", graph),
        "data describe": seconds("data", "describe", graph),
        "ask": seconds(*ask),
        "ask, with the retriever": seconds(*ask, retriever, EDGES_DB=str(database)),
        "eval, 100 drawn questions": seconds(*evaluate),
        "eval, with the retriever": seconds(*evaluate, retriever, EDGES_DB=str(database)),
    }


def _with_passages(scratch: Path, count: int) -> dict[str, float]:
    """The abstracts are made of the words in HPO's names, so that they have about as many tokens as real ones."""
    words = " ".join(open_graph(load_config({"graph": "hpo"})).graph.nodes["name"].to_pylist()).split()
    abstracts = np.random.default_rng(0).choice(np.array(words, object), (count, ABSTRACT_WORDS))
    records = (json.dumps({"pmid": number, "abstract": " ".join(row)}) for number, row in enumerate(abstracts))
    (file := scratch / f"abstracts-{count}.jsonl").write_text("\n".join(records))
    ask = "ask", QUESTION, "--graph", "hpo", f"passages={file}"
    return {"ask, first time": seconds(*ask), "ask": seconds(*ask)}
