import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_every_package_that_is_imported_is_declared():
    project, providers = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"], packages_distributions()
    extras, undeclared = project["optional-dependencies"], set()
    for folder, extra in {"sse_ray": [], "tests": extras["dev"], "benchmarks": extras["dev"]}.items():
        declared = {
            name_of(requirement) for requirement in project["dependencies"] + extras["vllm"] + extras["wandb"] + extra
        }
        for module in imported_in(ROOT / folder) - sys.stdlib_module_names - {"sse_ray", "tests", "benchmarks"}:
            if declared.isdisjoint(map(name_of, providers.get(module, [module]))):
                undeclared.add((folder, module))
    assert undeclared == set()


def name_of(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


def imported_in(folder):
    modules = []
    for file in folder.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                modules += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                modules.append(node.module)
    return {module.partition(".")[0] for module in modules}
