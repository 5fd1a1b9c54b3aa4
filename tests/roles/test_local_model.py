"""The whole loop on a real model behind vLLM's own server: pytest -m local_model -s"""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from sse_ray.agent.agent import Agent
from sse_ray.cli.launch import free_ports
from sse_ray.config import load_config
from sse_ray.domain import Request
from sse_ray.errors import CallError
from sse_ray.llm.calls import Usage
from sse_ray.llm.ledger import Ledger
from tests.jobs import wait_for

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
QUESTIONS = [
    "What causes tremor?",
    "Which genes are linked to leukemia?",
    "Which drugs treat hypertension?",
    "What does Tamoxifen treat?",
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
            "temperature": 0.5,
            "max_tokens": 160,
            "cache": tmp_path,
        }
        config = load_config(clinic, {"roles": "llm", "llm": llm, "rounds": 1})
        ledger, usage = Ledger(config.llm), Usage()
        agent = Agent.open(config, None, caller=ledger)
        outcomes = await asyncio.gather(
            *(agent.answer(Request(each), usage) for each in QUESTIONS), return_exceptions=True
        )
    finally:
        server.terminate()
        server.wait()
    failed = [each for each in outcomes if isinstance(each, CallError)]
    for question, each in zip(QUESTIONS, outcomes, strict=True):
        print(question, each if each in failed else (each.status, [(item.name, item.support) for item in each.answers]))
    print(f"{ledger.usage.calls - usage.repairs - len(failed)} of {ledger.usage.calls} replies were valid")
    assert len(failed) < len(QUESTIONS)
