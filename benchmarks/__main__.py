"""python -m benchmarks NAME [--json]"""

import argparse
import importlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

NAMES = (
    "learner",
    "rollout",
    "driver",
    "waiting",
    "retrieval",
    "queries",
    "paths",
    "index",
    "passages",
    "scorer",
    "serve",
    "commands",
    "library",
    "report",
)

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("name", choices=(*NAMES, "gpu", "all"))
parser.add_argument("--json", action="store_true", help="print one JSON object and nothing else")
arguments = parser.parse_args()

if arguments.name == "all":
    runs = (
        subprocess.run([sys.executable, "-m", "benchmarks", name, "--json"], stdout=subprocess.PIPE, check=True)
        for name in NAMES
    )
    figures = {name: json.loads(run.stdout) for name, run in zip(NAMES, runs, strict=True)}
else:
    # Libraries and their child processes print too, so standard output is kept for the result alone.
    result = os.dup(1)
    os.dup2(2, 1)
    with tempfile.TemporaryDirectory(prefix="sse") as scratch:
        os.environ["SSE_RAY_CACHE"] = f"{scratch}/cache"
        figures = importlib.import_module(f"benchmarks.{arguments.name}").measure(Path(scratch))
    sys.stdout.flush()
    os.dup2(result, 1)
rounded = json.loads(json.dumps(figures), parse_float=lambda text: float(f"{float(text):.4g}"))
print(json.dumps(rounded, indent=None if arguments.json else 2))
