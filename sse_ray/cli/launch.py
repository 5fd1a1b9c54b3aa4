"""`make train`: check the machine, start a private Ray if none is named, and run `ray job submit`."""

import asyncio
import logging
import os
import re
import runpy
import secrets
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib.metadata import distribution
from itertools import islice
from pathlib import Path
from platform import python_version

import psutil

from sse_ray.actors.cluster import LOOPBACK_ENV, check_address
from sse_ray.actors.placement import place_on_cluster
from sse_ray.config import Config, flatten
from sse_ray.errors import InputError, InputErrors, SseRayError
from sse_ray.plugins import BY_NAME, Plugin
from sse_ray.plugins.sources import folder_with
from sse_ray.progress import show
from sse_ray.training.preflight import Check, problems_in

RAY = [sys.executable, "-m", "ray.scripts.scripts"]
LEAST_MEMORY_GB = 8
CUDA_13_DRIVER = 580
START_S, END_S = 120, 5
PRIVATE_PORTS = range(20_000, 32_768)
"""Below the ports that Linux hands out. Ray takes many of those as it starts, and might take one that we chose."""
RAY_PREAMBLE = re.compile(r"^(.* -- Runtime env is setting up.|Running entrypoint for job .*)\n", re.MULTILINE)


def submit(config: Config, name: str, flags: Sequence[str] = ()) -> int:
    """Return the job's exit status. `flags` are those of `train`."""
    with ExitStack() as stack:
        if address := os.environ.get("RAY_ADDRESS"):
            check_address(address)
        else:
            _introduce_machine(config)
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sse")))
            os.environ.update(stack.enter_context(local_cluster(scratch)))
        # The settings travel in the command. A resumed run tells those that were given from defaults.
        given = config.model_dump_json(exclude_unset=True, context=BY_NAME)
        job, python = f"sse-ray-{secrets.token_hex(4)}", f'"$(command -v {shlex.quote(sys.executable)} || echo python)"'
        entry = f"printf %s {shlex.quote(given)} | {python} -m sse_ray train /dev/stdin {shlex.join(flags)}"
        options = ["--no-wait", "--submission-id", job, *(_plugin_upload(config) if address else [])]
        print(f"ray job submit {name}, as {job} on {os.environ['RAY_ADDRESS']}", flush=True)
        sent = subprocess.run(
            [*RAY, "job", "submit", *options, "--", "sh", "-c", entry], capture_output=True, text=True
        )
        if sent.returncode:
            raise SseRayError(f"ray job submit failed: {(sent.stdout + sent.stderr).strip().splitlines()[-1]}")
        return asyncio.run(_follow(job))


def _plugin_upload(config: Config) -> list[str]:
    """Only the plug-ins' source files are uploaded: data and the run stay where they are."""
    sources = [value.sources for _, value in flatten(config.model_dump()) if isinstance(value, Plugin)]
    files = {name: content for found in sources if found and found.folder for name, content in found.files.items()}
    return ["--working-dir", str(folder_with(files))] if files else []


async def _follow(job: str) -> int:
    """Print the job's output until it ends. If interrupted, stop it."""
    from ray.job_submission import JobSubmissionClient

    logging.disable(logging.INFO)
    client, received = JobSubmissionClient(), 0

    def show_next(text: str) -> None:
        nonlocal received
        received += len(text)
        if shown := RAY_PREAMBLE.sub("", text):
            show(shown)

    async def tail() -> None:
        async for text in client.tail_job_logs(job):
            show_next(text)

    tailing = asyncio.create_task(tail())
    try:
        while not (await asyncio.wait([tailing], timeout=1))[0]:
            with suppress(RuntimeError, OSError):  # A poll that fails must not end a job that is running well.
                if client.get_job_status(job).is_terminal():
                    tailing.cancel()  # Ray's stream would stay open for four seconds more.
        if not tailing.cancelled():
            tailing.result()
        while not (info := client.get_job_info(job)).status.is_terminal():
            await asyncio.sleep(1)
    except (KeyboardInterrupt, asyncio.CancelledError):
        client.stop_job(job)
        raise
    with suppress(RuntimeError, OSError):  # The log is gone if the job's node has died, which the status then says.
        show_next(client.get_job_logs(job)[received:])
    if info.status != "SUCCEEDED" and not info.driver_exit_code:
        raise SseRayError(f"the job ended as {info.status}: {info.message}")
    return info.driver_exit_code or 0


def machine_checks(config: Config) -> list[Check]:
    """For a job that will run on this machine alone."""
    return [partial(check, config) for check in (_check_memory, _check_compiler, _check_driver)]


def _check_memory(config: Config) -> None:
    memory = psutil.virtual_memory().total / 1e9
    if memory < LEAST_MEMORY_GB and not config.stop_after:
        raise InputError(f"training needs at least {LEAST_MEMORY_GB} GB of memory, and this machine has {memory:.1f}")


def _check_compiler(config: Config) -> None:
    if not _compiler() and (config.learner.compile or shutil.which("nvidia-smi")):
        raise InputError("a C++ compiler is needed on a GPU and for learner.compile; install g++")


def _check_driver(config: Config) -> None:
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") == ""
    if config.stop_after or config.learner.gpus == 0 or hidden or not shutil.which("nvidia-smi"):
        return
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    driver = re.match(r"(\d+)[\d.]*", subprocess.run(query, capture_output=True, text=True).stdout)
    if driver and int(driver[1]) < CUDA_13_DRIVER and _torch_cuda().startswith("13."):
        raise InputError(
            f"torch is built for CUDA 13, which needs NVIDIA driver {CUDA_13_DRIVER} or newer, and this machine has "
            f"{driver[0]}; upgrade the driver, or train on the CPU with learner.gpus=0"
        )


def _torch_cuda() -> str:
    """`torch.version.cuda`, without the seconds that importing torch takes."""
    file = distribution("torch").locate_file("torch/version.py")
    return runpy.run_path(str(file))["cuda"] or ""


def _compiler() -> str | None:
    return shutil.which(os.environ.get("CXX", "c++"))


def _introduce_machine(config: Config) -> None:
    """Refuse a job that this machine cannot run, or say what it will run on."""
    if problems := problems_in(machine_checks(config)):
        raise InputErrors(*problems)
    with suppress(InputError):  # The job itself says that it does not fit, among its other problems.
        scorer = place_on_cluster(config).proxy.scorer
        print(f"Back ends: roles={config.roles}, proxy.scorer={scorer}, and DeepSpeed ZeRO-3 to train")
    memory = psutil.virtual_memory().total / 1e9
    print(f"Python {python_version()}, {os.cpu_count()} cores, {memory:.0f} GB, compiler {_compiler() or 'not needed'}")


@contextmanager
def local_cluster(scratch: Path, *options: str, **variables: str) -> Iterator[dict[str, str]]:
    """Run a Ray head on loopback, with ports, a token and files of its own. Yield the environment that reaches it."""
    port, dashboard, agent, client = free_ports(4)
    environment = {key: value for key, value in os.environ.items() if key != "RAY_ADDRESS"} | LOOPBACK_ENV | variables
    environment |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    command = [
        *(*RAY, "start", "--head", "--block", "--disable-usage-stats", f"--temp-dir={scratch}", f"--port={port}"),
        *(
            f"--dashboard-port={dashboard}",
            f"--dashboard-agent-listen-port={agent}",
            f"--ray-client-server-port={client}",
        ),
        *(
            "--min-worker-port=0",
            "--max-worker-port=0",
            f"--object-store-memory={int(min(psutil.virtual_memory().total / 8, 200e9))}",
        ),
        "--log-color=false",
        *options,
    ]
    with (scratch / "head.log").open("w") as log:
        head = subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
    try:
        deadline = time.monotonic() + START_S
        while not (
            _answers(f"http://127.0.0.1:{dashboard}/api/gcs_healthz")
            and _answers(f"http://127.0.0.1:{agent}/api/local_raylet_healthz")
        ):
            if head.poll() is not None:
                raise SseRayError(f"Ray did not start: {_why_ended(scratch / 'head.log')}")
            if time.monotonic() > deadline:
                raise SseRayError(f"Ray did not start within {START_S} s")
            time.sleep(0.2)
        yield environment | {
            "RAY_ADDRESS": f"127.0.0.1:{port}",
            "RAY_API_SERVER_ADDRESS": f"http://127.0.0.1:{dashboard}",
        }
    except OSError:
        with suppress(subprocess.TimeoutExpired):
            head.wait(END_S)  # It ends its servers first.
            raise SseRayError(f"the local Ray stopped: {_why_ended(scratch / 'head.log')}") from None
        raise
    finally:
        _end(head)


def _why_ended(head_log: Path) -> str:
    """Ray ends as soon as any of its processes does, and names that one."""
    log = head_log.read_text(errors="replace").strip()
    return ", ".join(re.findall(r"\w+ \[exit code=.*\]", log)) or log.rpartition("\n")[2]


def _end(head: "subprocess.Popen[bytes]") -> None:
    """End the head and its descendants, and nothing else. `ray stop` would end every Ray process on the machine."""
    previous = signal.signal(signal.SIGINT, signal.SIG_IGN)
    family, deadline = [], time.monotonic() + END_S
    with suppress(psutil.NoSuchProcess):
        family = [process := psutil.Process(head.pid), *process.children(recursive=True)]
    for process in family:
        with suppress(psutil.NoSuchProcess):
            process.kill()
            # In a container, nothing may collect an orphan's status, so it stays a zombie.
            while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.005)
    head.poll()
    signal.signal(signal.SIGINT, previous)


def free_ports(count: int) -> list[int]:
    candidates = secrets.SystemRandom().sample(PRIVATE_PORTS, len(PRIVATE_PORTS))
    return list(islice(filter(_is_free, candidates), count))


def _is_free(port: int) -> bool:
    try:
        with socket.create_server(("127.0.0.1", port)):
            return True
    except OSError:
        return False


def _answers(url: str) -> bool:
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=2):
            return True
    except OSError:
        return False
