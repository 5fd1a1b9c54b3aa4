"""The whole loop on a real model behind vLLM's own server: pytest -m local_model -s"""

import os
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

import sse_ray
from sse_ray.domain import Query
from sse_ray.errors import CallError
from sse_ray.launch import free_ports
from sse_ray.llm.calls import Usage
from tests.jobs import wait_for

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
QUESTIONS = [
    "Which drugs treat asthma?",
    "Name a disease that is treated by Metformin.",
    "What does Gleevec target?",
    "Which drugs target HER2?",
]


@pytest.mark.local_model
async def test_a_small_local_model_plays_every_role(clinic, tmp_path):
    (port,) = free_ports(1)
    options = [
        "--dtype=float32",
        "--enforce-eager",
        "--max-model-len=2048",
        f"--kv-cache-memory-bytes={2**30}",
        "--gpu-memory-utilization=0.2",
    ]
    command = [Path(sys.executable).with_name("vllm"), "serve", MODEL, "--host=127.0.0.1", f"--port={port}", *options]
    server = subprocess.Popen(
        command,
        env={"VLLM_TARGET_DEVICE": "cpu"} | os.environ,
        stdout=(tmp_path / "vllm.log").open("w"),
        stderr=subprocess.STDOUT,
    )

    def is_up():
        assert server.poll() is None, (tmp_path / "vllm.log").read_text()[-3000:]
        try:
            return httpx.get(f"http://127.0.0.1:{port}/health").is_success
        except httpx.TransportError:
            return False

    try:
        wait_for(is_up, 400, 1)
        llm = {
            "model": f"hosted_vllm/{MODEL}",
            "api_base": f"http://127.0.0.1:{port}/v1",
            "temperature": 0,
            "max_tokens": 300,
            "cache": tmp_path,
        }
        agent, usage, finished = sse_ray.load(**clinic, roles="llm", llm=llm, rounds=1), Usage(), 0
        for question in QUESTIONS:
            try:
                answer = await agent.answer(Query(question), usage)
                finished += 1
                print(question, answer.status, [(item.name, item.support) for item in answer.answers])
            except CallError as error:
                print(question, error)
    finally:
        server.terminate()
        server.wait()
    failed = len(QUESTIONS) - finished
    print(f"{usage.calls} replies, {usage.repairs} repaired, {failed} failed for good")
    assert finished
