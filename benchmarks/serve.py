"""The service under load, beside an empty Ray Serve app."""

import asyncio
import shutil
import time
from collections import Counter
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import aiohttp
from fastapi import FastAPI
from ray import serve

from benchmarks.states import questions_and_memory
from sse_ray.actors.cluster import connected
from sse_ray.agent.folder import MODEL, AgentManifest, finish_folder
from sse_ray.cli.launch import free_ports
from sse_ray.proxy.models import model_folder
from sse_ray.proxy.settings import ProxySettings
from sse_ray.serving.deployment import QUIET, build
from sse_ray.storage import StoragePath
from tests.provider import Provider


def empty_api() -> FastAPI:
    api = FastAPI()

    @api.post("/v1/answer")
    async def answer(body: dict[str, str]) -> dict[str, str]:
        return {}

    return api


@serve.deployment(max_ongoing_requests=2048, logging_config=QUIET)
@serve.ingress(empty_api)
class Empty:
    pass


def measure(scratch: Path) -> dict[str, Any]:
    questions, memory = asyncio.run(questions_and_memory(4000))
    texts, port = iter(cycle(dict.fromkeys(each.request.text for each in questions))), free_ports(1)[0]
    # Without a trained agent, the base model stands in for one round. It costs the same to run.
    finish_folder(
        StoragePath(str(scratch / "agent")),
        AgentManifest(settings={"rounds": 1}, graph_name="hpo", graph_fingerprint="", trained_on=[]),
        memory,
    )
    shutil.copytree(model_folder(ProxySettings().model), scratch / "agent" / MODEL)
    trained = Path("runs/quickstart/agent")
    agent = {"agent": str(trained if trained.exists() else scratch / "agent")}

    def load(count: int, at_once: int) -> tuple[float, Counter[int]]:
        return asyncio.run(_load(f"http://127.0.0.1:{port}/v1/answer", list(islice(texts, count)), at_once))

    def rate(app: Any, count: int) -> float:
        serve.run(app, logging_config=QUIET)
        load(count // 10, 32)
        seconds, statuses = load(count, 32)
        assert statuses == {200: count}, statuses
        return count / seconds

    def slowdown(app: Any) -> dict[str, float]:
        serve.run(app, logging_config=QUIET)
        load(1, 1)
        (one, _), (fifty, statuses) = load(1, 1), load(50, 50)
        assert statuses == {200: 50}, statuses
        return {"one_s": one, "fifty_s": fifty, "ratio": fifty / one}

    with connected(), Provider({"graph": "hpo"}, delay=1.0) as provider:
        serve.start(http_options={"host": "127.0.0.1", "port": port}, logging_config=QUIET)
        empty, ours, llm = rate(Empty.bind(), 3000), rate(build({}), 3000), provider.settings(scratch / "calls")  # type: ignore[attr-defined]
        figures = {
            "vs_empty": ours / empty,
            "requests_per_s": ours,
            "empty_requests_per_s": empty,
            "llm": slowdown(build(llm)),
        }
        overload, after = load(1280, 1280)[1], load(1, 1)[1]
        figures |= {
            "at_ten_times_capacity": overload,
            "up_afterwards": after == {200: 1},
            "proxy_is_trained": trained.exists(),
        }
        figures["llm_with_proxy"] = slowdown(build(llm | agent))
        serve.shutdown()
    return figures


async def _load(url: str, texts: list[str], at_once: int) -> tuple[float, Counter[int]]:
    statuses, pending = Counter[int](), iter(texts)

    async def client(session: aiohttp.ClientSession) -> None:
        for text in pending:
            async with session.post(url, json={"question": text}) as response:
                await response.read()
                statuses[response.status] += 1

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        start = time.perf_counter()
        await asyncio.gather(*(client(session) for _ in range(at_once)))
        return time.perf_counter() - start, statuses
