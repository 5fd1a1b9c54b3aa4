"""A run's folder: one run at a time, and only ever the same run."""

import json
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psutil
import yaml

from sse_ray.config import Config, flatten
from sse_ray.errors import InputError
from sse_ray.evaluation.results import PPO
from sse_ray.storage import StoragePath, check_format

FORMAT = 1
LEASE_S = 30
FREE = (
    *("run_dir", "stop_after", "budget.", "cluster.", "serve.", "ppo.", "proxy.scorer", "proxy.gpus", "proxy.vllm"),
    *(f"learner.{name}" for name in ("ranks", "gpus", "cpus", "micro_batch", "offload", "activation", "compile")),
    *(f"llm.{name}" for name in ("concurrency", "requests_per", "tokens_per", "timeout_s", "patience_s", "cache")),
    # Files may move. Their content is compared instead.
    *("graph", "nodes", "aliases", "vocabulary", "questions", "trees"),
)
"""Settings that may change when a run resumes, since they do not change what it learns."""
FREE_FOR_MODELS = ("api_base", "api_key_env", "usd_per_million", "max_tokens")
PROXY_ONLY = ("reward.", "sft.", "grpo.", "learner.", "proxy.", "later_rounds")
"""Settings that collecting does not read, so they may change until the Proxy's training has begun."""


def matters(key: str) -> bool:
    return not key.startswith(FREE) and not (key.startswith("llm.") and key.endswith(FREE_FOR_MODELS))


def settle(run: StoragePath, config: Config, data: dict[str, str]) -> None:
    """Record the run's settings and the hashes of its `data`, or refuse if it began with others."""
    if (run / "run.json").exists():
        record = json.loads((run / "run.json").read())
        check_format(run, record["format"], FORMAT)
        before, now = (
            dict(flatten(yaml.safe_load((run / "config.yaml").read()))),
            dict(flatten(config.model_dump(mode="json"))),
        )
        free = () if (run / "checkpoints").names() else PROXY_ONLY
        changed = [key for key, value in now.items() if before.get(key, value) != value]
        changes = [
            f"{key} was {before[key]} and is now {now[key]}"
            for key in changed
            if matters(key) and not key.startswith(free)
        ] or [f"its {name} changed" for name, value in data.items() if record["data"].get(name) != value]
        if changes and _has_work(run):
            raise InputError(f"{run} holds another run: {'; '.join(changes[:3])}. Choose another run_dir, or delete it")
        if any(key.startswith(("reward.", "ppo.") if config.ppo.iterations else "reward.") for key in changed):
            (run / "results" / f"{PPO}.json").delete()  # The other rows are made anew each time.
    elif others := set(run.names()) - {"lease.json", "config.yaml"}:
        raise InputError(f"run_dir: {run} is not a run, and holds other files, such as {min(others)}")
    (run / "config.yaml").write(config.to_yaml())
    (run / "run.json").write(json.dumps({"format": FORMAT, "data": data}))


def _has_work(run: StoragePath) -> bool:
    return bool((run / "trees").names() or (run / "checkpoints").names())


@contextmanager
def leased(run: StoragePath) -> Iterator[None]:
    """Hold the folder by a lease that is renewed while the run lives. Object stores have no locks."""
    lease, mine = (
        run / "lease.json",
        {"host": socket.gethostname(), "pid": os.getpid(), "born": psutil.Process().create_time()},
    )
    if (holder := _holder(lease)) and _is_alive(holder, lease):
        raise InputError(f"{run} is in use by another run (process {holder['pid']} on {holder['host']})")
    lease.write(json.dumps(mine | {"time": time.time()}))
    time.sleep(0.2)  # Of two runs that start together, the later writer goes on.
    if not mine.items() <= (_holder(lease) or {}).items():
        raise InputError(f"{run} is in use by another run")

    def renew() -> None:
        while not done.wait(LEASE_S / 6):
            with suppress(OSError):
                lease.write(json.dumps(mine | {"time": time.time()}))

    done, thread = threading.Event(), threading.Thread(target=renew, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        lease.delete()


def _holder(lease: StoragePath) -> dict[str, Any] | None:
    try:
        return json.loads(lease.read())
    except FileNotFoundError:
        return None


def _is_alive(holder: dict[str, Any], lease: StoragePath) -> bool:
    if holder["host"] == socket.gethostname():
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(holder["pid"])
            return abs(process.create_time() - holder["born"]) < 2 and process.status() != psutil.STATUS_ZOMBIE
        return False
    # Another machine's process cannot be asked, so wait to see whether it renews.
    time.sleep(min(max(holder["time"] + LEASE_S - time.time(), 0), LEASE_S))
    return _holder(lease) not in (holder, None)
