"""The driver's peak memory in a whole run on 1,000 and on 100,000 stored trees."""

import asyncio
import re
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.states import quickstart, real_trees
from sse_ray.config.agents import stored_settings
from sse_ray.questions.question import key_of
from sse_ray.rollout.tree import Tree
from tests.samples import write_model
from tests.trees import write_dataset

SIZES = (1_000, 100_000)
HELD_OUT = 400
REPORT_PEAK = (
    "import atexit; from pathlib import Path; from sse_ray.cli import main; "
    "atexit.register(lambda: print(Path('/proc/self/status').read_text())); main()"
)


def measure(scratch: Path) -> dict[str, Any]:
    """A tiny Proxy, so that a whole epoch of GRPO ends in minutes. Its size does not reach the driver."""
    model = write_model(scratch / "model", hidden_size=16, intermediate_size=16, num_hidden_layers=1)
    real, figures = asyncio.run(real_trees(600)), {}
    for size in SIZES:
        trees = [_variant(real[number % len(real)], number) for number in range(size)]
        write_dataset(
            scratch / f"trees-{size}",
            quickstart().reward,
            shard=256,
            facts={"settings": stored_settings(quickstart()), "trained_on": [key_of(tree.id) for tree in trees]},
            train=trees[HELD_OUT:],
            held_out=trees[:HELD_OUT],
        )
        words = [f"trees={scratch}/trees-{size}", f"run_dir={scratch}/run-{size}", f"proxy.model={model}"]
        words += ["sft.batch=1024", "sft.max_steps=8", "grpo.batch=512", "grpo.max_steps=null", "grpo.updates=1"]
        words += ["proxy.max_tokens=128", "learner.micro_batch_tokens=8192"]
        start = time.perf_counter()
        command = [sys.executable, "-c", REPORT_PEAK, "train", "quickstart", *words]
        (peak_kb,) = re.findall(r"VmHWM:\s*(\d+)", subprocess.check_output(command, text=True))
        figures[size] = {"peak_mb": int(peak_kb) / 1000, "seconds": time.perf_counter() - start}
        print(size, figures[size], flush=True)
    return {"growth": figures[SIZES[-1]]["peak_mb"] / figures[SIZES[0]]["peak_mb"], "by_trees": figures}


def _variant(tree: Tree, number: int) -> Tree:
    """A real tree with states that no other tree has."""
    nodes = tuple(
        replace(node, state=replace(node.state, information_gap=f"{number} {node.state.information_gap}"))
        for node in tree.nodes
    )
    return replace(tree, id=str(number), partner="", nodes=nodes)
