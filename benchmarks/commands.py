"""Each command's wall time, on a generated graph, on one ten times its size, and with 20 and 2,000 relations."""

import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.graphs import name, write_many_relations, write_primekg_like

AGENT = Path("runs/quickstart/agent")
"""Timed too, once `make train` has made it."""


def measure(scratch: Path) -> dict[str, Any]:
    def seconds(*words: object) -> float:
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "sse_ray", *map(str, words)], check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - start

    figures = {}
    for scale, questions in ((0.1, 500), (1.0, 5000)):
        write_primekg_like(graph := scratch / f"kg-{scale}.csv", scale)
        drawn = f"graph={graph}", f"split.drawn={questions}"
        figures[f"{8.1 * scale:.2g}M rows, {questions} questions"] = {
            "data describe, first time": seconds("data", "describe", graph),
            "data describe": seconds("data", "describe", graph),
            "ask": seconds("ask", f"Which drugs treat {name('disease', 3)}?", "--graph", graph),
            "ask, three hops from a hub": seconds(
                "ask",
                "--entity",
                name("drug", 0),
                *("--path=drug_drug", "--path=drug_protein", "--path=protein_protein"),
                "--graph",
                graph,
            ),
            "eval": seconds("eval", *drawn),
            "train --dry-run": seconds("train", "quickstart", *drawn, "--dry-run"),
        }
    if AGENT.exists():
        question = "Which genes underlie Marfan syndrome?"
        figures["hpo"] = {
            "ask --agent": median(seconds("ask", question, "--agent", AGENT) for _ in range(5)),
            "ask": median(seconds("ask", question, "--graph", "hpo") for _ in range(5)),
        }
    for relations in (20, 2000):
        question = write_many_relations(graph := scratch / f"relations-{relations}.csv", relations)
        figures[f"60,000 rows, {relations} relations"] = {
            "data describe, first time": seconds("data", "describe", graph),
            "ask": seconds("ask", question, "--graph", graph),
            "eval, 100 drawn questions": seconds("eval", f"graph={graph}", "split.drawn=100"),
        }
    return figures
