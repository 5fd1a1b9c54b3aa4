import shutil
from pathlib import Path

import pytest

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture
def old_run(tmp_path, monkeypatch):
    """The run that 0.2.0 stopped at a checkpoint, as `run` in the current folder, with its job and inputs beside it."""
    shutil.copytree(STORED / "run-1-inputs", tmp_path, dirs_exist_ok=True)
    run = shutil.copytree(STORED / "run-1-stopped", tmp_path / "run")
    for file in (run / "config.yaml", run / "trees" / "trees.json"):
        file.write_text(file.read_text().replace("/data/sample", str(tmp_path)))
    monkeypatch.chdir(tmp_path)
    return run
