"""`sse-ray serve` as its clients see it, beside another checkout, and a replica's memory over many requests.

python -m benchmarks.service speed AGENT [--against CHECKOUT]
python -m benchmarks.service memory AGENT
"""

import argparse
import asyncio
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import cycle, islice, repeat, takewhile
from pathlib import Path

import aiohttp
import numpy as np
import psutil

from sse_ray.cli.launch import free_ports
from sse_ray.config import load_config
from sse_ray.knowledge.sources import open_graph
from sse_ray.questions.drawing import draw_questions

HERE = Path(__file__).parents[1]
HUB = {"entity": "Seizure", "entity_type": "phenotype", "path": ["presents", "underlies", "contributes"]}
Body = dict[str, object]


@contextmanager
def served(checkout: Path, *words: str) -> Iterator[tuple[str, psutil.Process]]:
    (port,) = free_ports(1)
    with tempfile.TemporaryDirectory(prefix="sse") as cache:
        command = [sys.executable, "-m", "sse_ray", "serve", "--port", str(port), *words]
        environment = os.environ | {"PYTHONPATH": str(checkout), "SSE_RAY_CACHE": cache}
        with psutil.Popen(command, cwd=checkout, env=environment, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert any("Serving" in line for line in server.stdout), "the service did not start"
                yield f"http://127.0.0.1:{port}/v1/answer", server
            finally:
                server.terminate()
                server.wait()


async def waits(url: str, bodies: Iterable[Body], clients: int = 1, pause_s: float = 0) -> list[float]:
    """The seconds that each request took, when each client sends its next after its last is answered."""
    seconds, pending = list[float](), iter(bodies)

    async def client(session: aiohttp.ClientSession) -> None:
        for body in pending:
            start = time.perf_counter()
            async with session.post(url, json=body, raise_for_status=True) as response:
                await response.read()
            seconds.append(time.perf_counter() - start)
            await asyncio.sleep(pause_s)

    async with aiohttp.ClientSession() as session:
        await asyncio.gather(*(client(session) for _ in range(clients)))
    return seconds


async def with_proxy(url: str, questions: list[Body]) -> dict[str, float]:
    await waits(url, questions[:64], 32)
    alone, start = await waits(url, questions[64:94]), time.perf_counter()
    count = len(await waits(url, questions[94:254], 32))
    return {"requests_per_s": count / (time.perf_counter() - start), "median_wait_ms": 1000 * np.median(alone)}


async def beside_a_hub(url: str, small: list[Body]) -> dict[str, float]:
    """Four clients ask small questions, alone and then while a fifth asks the hub's question again and again."""
    await waits(url, [*small, HUB])
    alone = await waits(url, small * 4, 4, 0.02)
    beside = asyncio.create_task(waits(url, small * 4, 4, 0.02))
    hub = await waits(url, takewhile(lambda _: not beside.done(), repeat(HUB)))
    return {
        "p95_ms": 1000 * np.percentile(alone, 95),
        "p95_beside_hub_ms": 1000 * np.percentile(await beside, 95),
        "hub_ms": 1000 * np.median(hub),
    }


def weights_alone(agent: Path, folder: Path) -> Path:
    """The agent in the first format, which every release opens. It has no templates, which only spares it work."""
    manifest = json.loads((agent / "agent.json").read_text())
    manifest |= {"format": 1, "settings": {"rounds": manifest["settings"]["rounds"]}}
    (folder / "agent.json").write_text(json.dumps(manifest))
    (folder / "templates.json").write_text("[]")
    shutil.copytree(agent / "model", folder / "model")
    return folder


def speed(checkout: Path, agent: Path) -> dict[str, float]:
    drawn = draw_questions(open_graph(load_config()), 900, seed=7)
    questions: list[Body] = [{"question": text} for text in dict.fromkeys(one.request.text for one in drawn)]
    small: list[Body] = [{"question": one.request.text} for one in drawn if len(one.answers) < 10][:100]
    with tempfile.TemporaryDirectory() as scratch:
        folder = agent if checkout == HERE else weights_alone(agent, Path(scratch))
        with served(checkout, "--agent", str(folder)) as (url, _):
            figures = asyncio.run(with_proxy(url, questions))
    with served(checkout) as (url, _):
        return figures | asyncio.run(beside_a_hub(url, small))


def memory(agent: Path) -> Iterator[dict[str, float]]:
    """The policy `both` fills every cache that the replica has for the graph and the templates."""
    drawn = draw_questions(open_graph(load_config()), 20_000, seed=7)
    questions = cycle({"question": text} for text in dict.fromkeys(one.request.text for one in drawn))
    with served(HERE, "--agent", str(agent), "policy=both") as (url, server):
        (replica,) = (child for child in server.children(True) if "sse-ray:agent" in " ".join(child.cmdline()))
        for done in range(2500, 50_001, 2500):
            asyncio.run(waits(url, islice(questions, 2500), 16))
            yield {"requests": done, "resident_mb": replica.memory_info().rss / 1e6}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.service")
    parser.add_argument("measure", choices=("speed", "memory"))
    parser.add_argument("agent", type=lambda path: Path(path).resolve())
    parser.add_argument("--against", type=lambda path: Path(path).resolve(), help="another checkout")
    arguments = parser.parse_args()
    checkouts = filter(None, (HERE, arguments.against))
    speeds = ({"checkout": str(checkout), **speed(checkout, arguments.agent)} for checkout in checkouts)
    for row in speeds if arguments.measure == "speed" else memory(arguments.agent):
        print(json.dumps(row), flush=True)
