"""A run with 400 and with 20,000 held-out questions: writing and opening its report, its frames, and `replay`."""

import asyncio
import re
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

from playwright.sync_api import Browser, expect, sync_playwright

import sse_ray
from benchmarks import commands, library
from benchmarks.states import real_trees
from sse_ray.rollout.tree import Tree
from tests.runs import choosing, write_run

SIZES = (400, 20_000)
OPENINGS = 3
WITH_PEAK_MEMORY = """
import atexit, runpy
atexit.register(lambda: print(open("/proc/self/status").read()))
runpy.run_module("sse_ray", run_name="__main__")
"""


def measure(scratch: Path) -> dict[int, Any]:
    """The trees are the quickstart's, repeated too far apart for compression to gain by it."""
    real, figures = asyncio.run(real_trees(SIZES[0])), {}
    trained = choosing(lambda state: "both" if state.feedback else "kg")
    policies = {"untrained": choosing(lambda _: "none"), "sft": trained, "grpo": trained}
    for size in SIZES:
        trees = [_copy(real[number % len(real)], number // len(real)) for number in range(size)]
        write_run(scratch / str(size), trees, policies)
    for size in SIZES:
        figures[size] = measure_report(scratch / str(size), size) | _other_uses(scratch / str(size))
    return figures


def _other_uses(folder: Path) -> dict[str, float]:
    """The run has no agent, so `replay` compares the fixed actions and the per-state best."""
    run = sse_ray.open_run(folder)
    return {
        "results_s": library.seconds(lambda: run.results),
        "trees_s": library.seconds(run.trees),
        "replay_s": commands.seconds("replay", folder),
        "replay_with_function_s": commands.seconds("replay", folder, "reward.function=examples.token_reward:reward"),
    }


def measure_report(run: Path, size: int) -> dict[str, float]:
    start = time.perf_counter()
    printed = subprocess.check_output([sys.executable, "-c", WITH_PEAK_MEMORY, "report", str(run)], text=True)
    seconds, peak_kb = time.perf_counter() - start, float(re.findall(r"VmHWM:\s*(\d+)", printed)[0])
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium") or shutil.which("google-chrome"))
        openings = [_open(browser, run / "report.html", size) for _ in range(OPENINGS)]
    figures = {"write_s": seconds, "write_peak_mb": peak_kb / 1e3, "mb": (run / "report.html").stat().st_size / 1e6}
    return figures | {name: median(opening[name] for opening in openings) for name in openings[0]}


def _open(browser: Browser, report: Path, size: int) -> dict[str, float]:
    """Seconds from asking for the file, in a new tab. The last two are from a keystroke and from a click."""
    with browser.new_page() as page:
        start, seconds = time.perf_counter(), {}
        page.goto(report.as_uri(), wait_until="commit")
        for name, condition in (
            ("conclusion_s", "document.querySelector('#table td')"),
            ("questions_s", "document.querySelector('.question')"),
            ("charts_s", "!document.querySelector('.plot:not(:has(.main-svg))')"),
        ):
            page.wait_for_function(f"() => Boolean({condition})")
            seconds[name] = time.perf_counter() - start
        expect(page.locator("#count")).to_contain_text(f"of {size:,} questions")
        start = time.perf_counter()
        page.locator("#search").fill(f"(copy {size // SIZES[0] - 1})")
        seconds["search_s"], start = time.perf_counter() - start, time.perf_counter()
        page.locator(".question summary").first.click()
        page.wait_for_selector(".branch")
        return seconds | {"open_question_s": time.perf_counter() - start}


def _copy(tree: Tree, number: int) -> Tree:
    names = {name: f"{number}/{getattr(tree, name)}" for name in ("id", "partner", "cluster")}
    return replace(tree, question=f"{tree.question} (copy {number})", **names)
