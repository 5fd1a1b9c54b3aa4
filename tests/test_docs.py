"""The manual's links lead somewhere, and its tutorial works as it is written."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from sse_ray.cli.launch import free_ports
from tests.jobs import Job
from tests.stand_ins import ROOT

PAGES = [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def prose(page):
    return FENCED.sub("", page.read_text())


def links(page):
    """Each relative link's file and anchor."""
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        file, _, anchor = link.partition("#")
        yield (page.parent / file).resolve() if file else page, anchor


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_relative_link_and_anchor_resolves():
    broken = [
        f"{page.name} -> {file.name}#{anchor}"
        for page in PAGES
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert not broken


def test_the_readme_links_to_every_page():
    assert set((ROOT / "docs").glob("*.md")) <= {file for file, _ in links(ROOT / "README.md")}


def tutorial_steps():
    """Each `sh` block, with the lines of the `text` block that follows it. Three dots stand for lines left out."""
    blocks = FENCED.findall((ROOT / "docs" / "tutorial.md").read_text())
    for (language, command), (next_language, output) in zip(blocks, [*blocks[1:], ("", "")], strict=True):
        if language == "sh":
            shown = output.splitlines() if next_language == "text" else []
            yield command, [line for line in shown if line != "..."]


@pytest.mark.slow
def test_the_tutorial_s_commands_print_what_it_shows(cluster, tiny_model, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "examples" / "tutorial", tmp_path / "tutorial"))
    job = yaml.safe_load(Path("job.yaml").read_text())
    job["proxy"] = {"model": str(tiny_model)}
    job["sft"] |= {"max_steps": 8, "learning_rate": 2e-3}
    job["grpo"] |= {"max_steps": 2}
    Path("job.yaml").write_text(yaml.safe_dump(job))
    env = cluster | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{cluster['PATH']}"}

    def run(command, shown=()):
        done = subprocess.run(
            ["sh", "-ec", command], env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        assert done.returncode == 0, done.stdout
        assert [line for line in shown if line not in done.stdout] == [], done.stdout

    *steps, (serve, _), (request, reply) = tutorial_steps()
    for command, shown in steps:
        run(command, shown)

    (port,) = free_ports(1)
    try:
        with Job(*shlex.split(serve)[1:], "--port", port, env=env) as server:
            server.until("Serving")
            run(request.replace(":8000", f":{port}"), reply)
            server.process.send_signal(signal.SIGINT)
            server.finish()
    finally:  # Serve's controller and its port would outlive the command on the shared cluster.
        run(f"serve shutdown --yes --address {cluster['RAY_API_SERVER_ADDRESS']}")
