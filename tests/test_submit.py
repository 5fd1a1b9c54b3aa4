"""The local Ray that `submit` starts, and following a job. Ray's real client talks to a dashboard that can fail."""

import asyncio
import tempfile
from pathlib import Path
from threading import Thread

import psutil
import pytest
import ray
from aiohttp import web
from ray.dashboard.consts import DASHBOARD_METRIC_PORT

from sse_ray.cli.launch import _follow, free_ports, local_cluster
from sse_ray.errors import SseRayError
from tests.jobs import wait_for

FIRST, LAST = "β-blockers\n", "the last line\n"


class Dashboard:
    """Its job ends at the second poll. Its stream sends only the first line, and never closes."""

    def __init__(self):
        self.polls, self.failed_polls, self.node_is_dead = 0, set(), False

    async def version(self, _):
        return web.json_response({"version": "4", "ray_version": ray.__version__, "ray_commit": ""})

    async def job(self, _):
        self.polls += 1
        if self.polls in self.failed_polls:
            return web.Response(status=503)
        ended = {"status": "FAILED", "message": "its node died"} if self.node_is_dead else {"status": "SUCCEEDED"}
        state = ended if self.polls > 1 else {"status": "RUNNING"}
        return web.json_response({"type": "SUBMISSION", "entrypoint": "train", **state})

    async def log(self, _):
        return web.Response(status=500) if self.node_is_dead else web.json_response({"logs": FIRST + LAST})

    async def stream(self, request):
        await (socket := web.WebSocketResponse()).prepare(request)
        await socket.send_str(FIRST)
        await socket.receive()
        return socket


@pytest.fixture
def dashboard(monkeypatch):
    board, app, loop, (port,) = Dashboard(), web.Application(), asyncio.new_event_loop(), free_ports(1)
    paths = {"version": board.version, "jobs/j": board.job, "jobs/j/logs": board.log, "jobs/j/logs/tail": board.stream}
    app.add_routes(web.get(f"/api/{path}", handler) for path, handler in paths.items())
    loop.run_until_complete((runner := web.AppRunner(app, shutdown_timeout=0.1)).setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", port).start())
    (thread := Thread(target=loop.run_forever)).start()
    monkeypatch.setenv("RAY_ADDRESS", f"http://127.0.0.1:{port}")
    monkeypatch.setattr("logging.disable", lambda level: None)  # It would silence the tests that follow.
    yield board
    asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


async def test_each_line_is_printed_once_though_a_poll_fails(dashboard, capsys):
    dashboard.failed_polls = {1}
    assert (await _follow("j"), capsys.readouterr().out) == (0, FIRST + LAST)


async def test_a_job_whose_node_died_says_so_though_its_log_is_gone(dashboard):
    dashboard.node_is_dead = True
    with pytest.raises(SseRayError, match="ended as FAILED: its node died"):
        await _follow("j")


def test_ports_are_none_that_linux_or_ray_could_hand_out_meanwhile():
    ports = free_ports(200)
    assert len(set(ports)) == 200
    assert max(ports) < min(DASHBOARD_METRIC_PORT, 32_768)  # Where Linux begins, by default.


@pytest.mark.slow
def test_a_local_ray_that_stops_names_the_process_that_died():
    with (
        tempfile.TemporaryDirectory(prefix="sse") as scratch,
        pytest.raises(SseRayError, match=r"^the local Ray stopped: ray_client_server \[exit code=-9"),
        local_cluster(Path(scratch)),
    ):
        (head,) = (child for child in psutil.Process().children() if f"--temp-dir={scratch}" in child.cmdline())
        (server,) = wait_for(lambda: [one for one in head.children() if "ray.util.client.server" in one.cmdline()])
        server.kill()
        wait_for(lambda: head.status() == psutil.STATUS_ZOMBIE)
        raise ConnectionError("as a client of the job server would")
