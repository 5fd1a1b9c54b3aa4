"""The app on real Ray Serve."""

import asyncio
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import mcp
import pytest
import yaml

import sse_ray
from sse_ray.cli.launch import free_ports
from tests.jobs import Job, actors, wait_for
from tests.provider import Provider
from tests.samples import cli

ASK = {"question": "Which genes underlie Syndrome 1?"}


def test_another_address_than_loopback_needs_a_key(clinic):
    assert "needs an API key" in cli("serve", "--graph", clinic["graph"], "--host", "0.0.0.0", status=1).stderr


def test_the_service_uses_the_trained_proxy_and_ends_cleanly(trained):
    (port,) = free_ports(1)
    with Job("serve", "--agent", trained[0] / "agent", "--port", port, "proxy.scorer=transformers") as server:
        family = server.until("Serving").family()
        served = httpx.post(f"http://127.0.0.1:{port}/v1/answer", json=ASK).json()
        assert 'sse_ray_request_seconds_count{code="200"} 1.0' in httpx.get(f"http://127.0.0.1:{port}/metrics").text
        assert httpx.get(f"http://127.0.0.1:{port}/readyz").status_code == 200
        server.process.send_signal(signal.SIGTERM)
        assert "Traceback" not in server.finish()
        wait_for(lambda: all(not each.is_running() or each.status() == "zombie" for each in family), 20)
    own = sse_ray.load(trained[0] / "agent").ask(ASK["question"]).model_dump(mode="json")
    assert (served["policy"], served["answers"]) == ("proxy", own["answers"])
    assert served["rounds"][0]["probabilities"] == pytest.approx(own["rounds"][0]["probabilities"], abs=1e-4)


@contextmanager
def deployments(cluster, folder, host="127.0.0.1"):
    """Deploy from a config file, as RayService does."""
    (port,) = free_ports(1)

    def serve(*words):
        command = [Path(sys.executable).with_name("serve"), *words, "--address", cluster["RAY_API_SERVER_ADDRESS"]]
        return subprocess.run(command, env=cluster, check=True, capture_output=True, text=True).stdout

    def deploy(args, until="RUNNING"):
        application = {"name": "sse-ray", "import_path": "sse_ray.serving.deployment:build", "args": args}
        (folder / "serve.yaml").write_text(
            yaml.safe_dump({"http_options": {"host": host, "port": port}, "applications": [application]})
        )
        serve("deploy", folder / "serve.yaml")
        return wait_for(lambda: until in (status := serve("status")) and status, every=1)

    try:
        yield deploy, f"http://127.0.0.1:{port}"
    finally:
        serve("shutdown", "--yes")


@pytest.mark.slow
def test_a_config_that_listens_everywhere_without_a_key_does_not_start(cluster, clinic, tmp_path):
    if subprocess.run(["unshare", "--net", "true"]).returncode:
        pytest.skip("needs a network namespace of its own, so that nothing really listens beyond this machine")
    script = f"""
import subprocess, tempfile, pathlib
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
from sse_ray.cli.launch import local_cluster
from tests.serving.test_deployment import deployments
with tempfile.TemporaryDirectory() as scratch, local_cluster(pathlib.Path(scratch)) as cluster:
    with deployments(cluster, pathlib.Path(scratch), "0.0.0.0") as (deploy, _):
        deploy({clinic!r}, until="needs an API key")
"""
    subprocess.run(["unshare", "--net", sys.executable, "-c", script], check=True, timeout=200)


@pytest.mark.slow
def test_clients_that_leave_a_killed_replica_and_a_new_agent_cost_nobody_else(
    cluster, trained, generated, clinic, tmp_path
):
    with Provider({"graph": generated}, delay=0.5) as provider, deployments(cluster, tmp_path) as (deploy, url):
        args = {
            "agent": str(trained[0] / "agent"),
            "graph": str(generated),
            "policy": "kg",
            "serve": {"replicas": 2},
            "budget": {"usd": 1000},
            **provider.settings(tmp_path, usd_per_million=[0, 1]),
        }
        deploy(args)

        async def by_mcp():
            async with mcp.Client(f"{url}/mcp") as client:
                await asyncio.wait_for(client.call_tool("answer", ASK), 1.3)

        def by_http(**more):
            return lambda: httpx.post(f"{url}/v1/answer", json=ASK | more, timeout=1.3)

        for _ in range(20):  # Both replicas' first calls load parts of litellm.
            provider.delay = 0
            httpx.post(f"{url}/v1/answer", json=ASK, timeout=30)
        for leave in (by_http(), by_http(stream=True), lambda: asyncio.run(by_mcp())):
            provider.delay = 1
            provider.requests.clear()
            with pytest.raises((httpx.ReadTimeout, TimeoutError, ExceptionGroup)):
                leave()
            time.sleep(2.5)
            assert 1 <= len(provider.requests) <= 2

        provider.delay, seen, stop = 0.05, [], threading.Event()

        def keep_asking():
            while not stop.is_set():
                response = httpx.post(f"{url}/v1/answer", json=ASK, timeout=60)
                seen.append(response.json()["policy"] if response.is_success else response.status_code)

        clients = [threading.Thread(target=keep_asking) for _ in range(4)]
        for client in clients:
            client.start()
        try:
            wait_for(lambda: len(seen) > 20)
            actors("ServeReplica:sse-ray:agent")[0].kill()
            wait_for(lambda: len(seen) > 80)
            assert len(seen) - seen.count("fixed kg") <= len(clients)
            seen.clear()
            deploy(args | {"agent": str(shutil.copytree(trained[0] / "agent", tmp_path / "new")), "policy": "both"})
            wait_for(lambda: seen[-40:] == ["fixed both"] * 40)
        finally:
            stop.set()
            for client in clients:
                with suppress(RuntimeError):
                    client.join()
        assert Counter(seen).keys() == {"fixed kg", "fixed both"}

        # A new version counts what the old ones spent today, which leaves it less than one call's $0.004096.
        deploy(args | {"budget": {"usd": 0.005}})
        wait_for(lambda: httpx.post(f"{url}/v1/answer", json=ASK, timeout=60).status_code == 429, every=1)
        assert len(list(tmp_path.glob("served/*/*.json"))) == 2  # The third has reserved nothing.
