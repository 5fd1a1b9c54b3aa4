"""One run at a time in a folder."""

import json
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psutil

from sse_ray.errors import InputError
from sse_ray.storage import StoragePath

LEASE, LEASE_S = "lease.json", 30


@contextmanager
def leased(run: StoragePath) -> Iterator[None]:
    """Hold the folder by a lease that is renewed while the run lives. Object stores have no locks."""
    lease = run / LEASE
    mine = {"host": socket.gethostname(), "pid": os.getpid(), "born": psutil.Process().create_time()}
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
