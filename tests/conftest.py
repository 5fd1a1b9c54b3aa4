import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from tests import samples
from tests.provider import Provider

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """Keep every test, and every process that one starts, off the network and out of the user's cache."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job starts with Ctrl-C ignored.
    cache = tempfile.TemporaryDirectory(prefix="sse-ray-tests-")
    config.add_cleanup(cache.cleanup)
    for name in [name for name in os.environ if name.endswith("_API_KEY") or name == "RAY_ADDRESS"]:
        del os.environ[name]
    os.environ.update(
        SSE_RAY_CACHE=cache.name,
        HF_HUB_DISABLE_PROGRESS_BARS="1",  # As the command does, which a test calls after the hub is imported.
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        GLOO_SOCKET_IFNAME="lo",
        VLLM_HOST_IP="127.0.0.1",
    )


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the real data in ../shared, which may not be redistributed")
    return folder


@pytest.fixture(scope="session")
def clinic(tmp_path_factory):
    """The settings for a small graph that was written by hand."""
    folder = tmp_path_factory.mktemp("clinic")
    (folder / "clinic.csv").write_text(samples.CLINIC)
    (folder / "aliases.csv").write_text(samples.ALIASES)
    return {"graph": str(folder / "clinic.csv"), "aliases": str(folder / "aliases.csv")}


@pytest.fixture(scope="session")
def generated(tmp_path_factory):
    return samples.write_generated(tmp_path_factory.mktemp("generated") / "generated.csv")


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    return samples.write_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def provider(clinic):
    with Provider(clinic) as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=["--disable-background-networking", "--disable-component-update"]
        )


@pytest.fixture(scope="session")
def cluster():
    """The environment of a real Ray cluster, shared by the tests that submit to one."""
    from sse_ray.cli.launch import local_cluster

    with tempfile.TemporaryDirectory(prefix="sse") as scratch:
        with local_cluster(
            Path(scratch), "--num-cpus=4", TEST_API_KEY=samples.KEY, TEST_RAY_DIR=scratch
        ) as environment:
            yield environment


@pytest.fixture(scope="session")
def job(tmp_path_factory, generated, tiny_model):
    return samples.write_job(tmp_path_factory.mktemp("job") / "small.yaml", generated, tiny_model)


@pytest.fixture(scope="session")
def trained(tmp_path_factory, cluster, job):
    """One small whole job, through `ray job submit`. Returns its folder and what it printed."""
    run = tmp_path_factory.mktemp("trained") / "run"
    return run, samples.cli("submit", job, f"run_dir={run}", env=cluster).stdout
