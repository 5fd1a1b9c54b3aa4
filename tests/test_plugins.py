import os
import pickle
import shutil
import sqlite3
import subprocess
import sys
from typing import Literal

import pytest

from sse_ray.errors import InputError, PluginError
from sse_ray.plugins import BY_NAME, Plugin, PluginSetting
from sse_ray.settings import Settings

CELL = """
import math
PRICES = {"token": 0.5, "free": {"a", "b", "c"}}
class Scale:
    factor = 2
    def __call__(self, x):
        return math.floor(sum(self.factor * PRICES["token"] for _ in range(x)))
def double(x, scale=Scale()):
    return scale(x)
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The current folder, with a plug-in that imports a neighbour only when it is called."""
    (folder := tmp_path / "project" / "prices").mkdir(parents=True)
    (folder / "table.py").write_text("PRICE = 3")
    (folder.parent / "mine.py").write_text(
        "def cost(x):\n    from prices.table import PRICE\n    return PRICE / x\n\ndef leave():\n    raise SystemExit"
    )
    monkeypatch.chdir(folder.parent)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield folder.parent
    for name in ("mine", "prices", "prices.table"):
        sys.modules.pop(name, None)


def elsewhere(code, folder, sent=b""):
    environment = os.environ | {"PYTHONPATH": os.path.dirname(os.path.dirname(__file__))}  # noqa: PTH120
    command = [sys.executable, "-c", code]
    return subprocess.run(command, input=sent, cwd=folder, env=environment, capture_output=True, check=True).stdout


def from_cell(source, file="<cell 1>"):
    exec(compile(source, file, "exec"), names := {"__name__": "__main__"})
    return Plugin.of(names["double"])


def test_a_name_is_found_in_the_current_folder_and_an_edit_to_what_it_imports_makes_another_plug_in(project):
    first = Plugin.imported("mine:cost")
    (project / "unrelated.py").write_text("")
    assert (first.target(1), Plugin.imported("mine.py:cost")) == (3, first)
    (project / "prices" / "table.py").write_text("PRICE = 40")
    second = Plugin.imported("mine:cost")
    assert second != first
    assert second.target(1) == 40


def test_plug_ins_reach_a_process_that_lacks_their_files(project, tmp_path):
    named = Plugin.imported("mine:cost")
    sent = pickle.dumps([named, from_cell(CELL)])
    shutil.rmtree(project)
    os.chdir(tmp_path)
    code = "import pickle, sys; print([plugin.target(6) for plugin in pickle.load(sys.stdin.buffer)])"
    assert elsewhere(code, tmp_path, sent).strip() == b"[0.5, 6]"


def test_an_object_s_hash_follows_its_code_and_values_and_not_the_session(tmp_path):
    known = from_cell(CELL)
    assert (
        from_cell("# Moved, beside a variable with the name of an attribute.\nfloor = 1\n" + CELL, "<cell 7>") == known
    )
    code = f"{CELL}\nfrom sse_ray.plugins import Plugin; print(Plugin.of(double))"
    assert elsewhere(code, tmp_path).decode().strip() == repr(known)
    edits = [("0.5", "0.6"), ("= 2", "= 3"), ("floor", "ceil"), ("factor *", "factor +"), ('"c"', '"d"')]
    assert len({known, *(from_cell(CELL.replace(*edit)) for edit in edits)}) == 6


def test_a_compiled_pattern_counts_in_the_hash():
    cell = "import re\nGENE = re.compile('CYP')\ndouble = lambda text: GENE.match(text)"
    assert from_cell(cell) == from_cell(cell) != from_cell(cell.replace("CYP", "ABC"))


def test_an_object_that_cannot_be_pickled_works_here_and_says_so_elsewhere():
    database = sqlite3.connect(":memory:")
    plugin = Plugin.of(lambda: database.execute("select 2").fetchone())
    assert plugin.target() == (2,)
    with pytest.raises(PluginError, match="cannot pickle 'sqlite3.Connection'.*MODULE:NAME"):
        pickle.loads(pickle.dumps(plugin)).target()


def test_failures_are_one_line_that_names_the_plug_in_and_the_place(project):
    with pytest.raises(
        PluginError, match=r"^mine:cost raised ZeroDivisionError: division by zero \(mine.py, line 3\)$"
    ):
        with Plugin.imported("mine:cost").running() as cost:
            cost(0)
    with pytest.raises(PluginError, match="raised SystemExit"), Plugin.imported("mine:leave").running() as leave:
        leave()
    with pytest.raises(InputError, match="^math:pi cannot be loaded: .*not a function"):
        Plugin.imported("math:pi")
    (project / "broken.py").write_text("def f(:")
    for name, why in {"mine:cots": "no attribute 'cots'", "absent:f": "No module", "broken:f": "SyntaxError"}.items():
        with pytest.raises(InputError, match=f"^{name} cannot be loaded: .*{why}"):
            Plugin.imported(name)


def test_a_setting_is_stored_as_a_name_and_a_hash_which_run_nothing(project):
    class Chosen(Settings):
        choice: Literal["walk"] | PluginSetting = "walk"

    live = Chosen(choice=Plugin.imported("mine:cost"))
    assert Chosen(choice="walk").model_dump(mode="json") == {"choice": "walk"}
    assert live.model_dump(mode="json", context=BY_NAME) == {"choice": "mine:cost"}
    assert Chosen(**live.model_dump()).choice.target(1) == 3
    assert Chosen(**live.model_dump(mode="json")) == live
    for stored in (live.model_dump(mode="json"), {"choice": "mine:cost"}):
        with pytest.raises(InputError, match="pass it again"):
            Chosen(**stored).choice.target(1)
