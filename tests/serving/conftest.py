import threading
from contextlib import ExitStack

import pytest
import uvicorn

from sse_ray.agent.agent import Agent
from sse_ray.cli.launch import free_ports
from sse_ray.config.agents import configure
from sse_ray.serving.http import build_api
from sse_ray.serving.metrics import Meter
from sse_ray.serving.service import Service
from tests.jobs import wait_for


@pytest.fixture
def serve():
    """Start the app that a Ray Serve replica runs, without the seconds that Ray takes. Returns its address."""

    def start(*layers, agent=None, key="", ledger=None):
        (config, folder), meter, (port,) = configure(agent, *layers), Meter(), free_ports(1)
        loaded = Agent.open(config, folder, caller=ledger and ledger(config))
        service = Service(loaded, config.serve, lambda observation: meter.record([observation]))

        async def scrape():
            return meter.scrape()

        server = uvicorn.Server(uvicorn.Config(build_api(service, key, scrape, scrape), port=port, log_level="error"))
        thread = threading.Thread(target=server.run, daemon=True)
        thread.start()
        stack.callback(thread.join, 5)
        stack.callback(setattr, server, "should_exit", True)
        wait_for(lambda: server.started)
        return f"http://127.0.0.1:{port}"

    with ExitStack() as stack:
        yield start
