"""Running a job as a process that a test can watch and harm."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import torch

from sse_ray.learner.shards import read_shards
from sse_ray.storage import StoragePath
from tests.pausing import PAUSED


class Job:
    def __init__(self, *words, env=None, pauses=()):
        """`pauses` are the points at which the job waits for `paused`, in order."""
        program = ["-P", Path(__file__).with_name("pausing.py"), json.dumps(pauses)] if pauses else ["-m", "sse_ray"]
        command = [sys.executable, *map(str, (*program, *words))]
        self._popen = subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        self.process, self.output = psutil.Process(self._popen.pid), ""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        kill(self.family())
        self._popen.communicate()

    def until(self, text):
        for line in self._popen.stdout:
            self.output += line
            if text in line:
                return self
        raise AssertionError(f"the job ended without saying {text!r}:\n{self.output[-4000:]}")

    @contextmanager
    def paused(self):
        self.until(PAUSED)
        wait_for(lambda: self.process.status() == psutil.STATUS_STOPPED)
        yield
        with suppress(psutil.NoSuchProcess):
            self.process.resume()

    def finish(self, status=0):
        self.output += self._popen.stdout.read()
        assert self._popen.wait() == status, self.output[-4000:]
        return self.output

    def family(self):
        with suppress(psutil.NoSuchProcess):
            return [self.process, *self.process.children(recursive=True)]
        return []


def actors(title):
    """Ray's processes of this title, among those that these tests started."""
    found = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if " ".join(process.cmdline()).startswith(f"ray::{title}"):
                found.append(process)
    assert found, f"no {title} is running"
    return found


def kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def wait_for(condition, seconds=120, every=0.05):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(every)
    return found


def assert_same_agent(first, second):
    first, second = StoragePath.named(first) / "agent", StoragePath.named(second) / "agent"
    assert (first / "templates.json").read() == (second / "templates.json").read()
    weights = [dict(read_shards(each / "model")) for each in (first, second)]
    torch.testing.assert_close(*weights, atol=1e-3, rtol=0)
    assert max((weights[0][name] - weights[1][name]).abs().mean() for name in weights[0]) < 1e-5


def steps(run):
    return [
        row["step"]
        for row in map(json.loads, (StoragePath.named(run) / "metrics.jsonl").read().splitlines())
        if row["stage"] != "validation"
    ]
