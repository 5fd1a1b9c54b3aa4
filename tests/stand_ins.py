"""Shell scripts that take the place of programs which need a cluster or a GPU."""

import os
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[1]


class StandIns:
    """Each records its arguments, and then runs its script."""

    def __init__(self, folder):
        self.folder, self._log = folder / "bin", folder / "calls"
        self.folder.mkdir()
        self._log.touch()
        self.environment = {"PATH": f"{self.folder}:{ROOT / 'tools'}:{os.defpath}"}

    def add(self, name, script=""):
        record = f'echo "{name} ${{*@Q}}" >>{shlex.quote(str(self._log))}'
        (self.folder / name).write_text(f"#!/usr/bin/env bash\n{record}\n{script}\n")
        (self.folder / name).chmod(0o755)

    def calls(self, name):
        calls = map(shlex.split, self._log.read_text().splitlines())
        return [arguments for program, *arguments in calls if program == name]
