"""`sse-ray memory`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sse_ray.cli import terminal
from sse_ray.cli.options import write_new
from sse_ray.errors import InputError
from sse_ray.storage import StoragePath

if TYPE_CHECKING:
    from sse_ray.memory.memory import Memory

memory = typer.Typer(help="Inspect an agent's or a run's templates.", no_args_is_help=True)


@memory.command("list")
def list_templates(folder: str) -> None:
    """List the templates."""
    terminal.show_templates(_memory(folder).templates)


@memory.command()
def history(folder: str, template: int) -> None:
    """Show a template, and each change with the question and the Critic's comment behind it."""
    if not (found := [each for each in _memory(folder).templates if each.id == template]):
        raise InputError(f"{folder} has no template {template}")
    terminal.show_history(found[0])


@memory.command()
def export(
    folder: str, out: Annotated[Path | None, typer.Option(help="A new file. By default, standard output.")] = None
) -> None:
    """Write the templates, with their history, as JSON."""
    write_new(out, _memory(folder).to_json() + "\n")


def _memory(folder: str) -> "Memory":
    from sse_ray.memory.memory import Memory

    for file in (
        StoragePath.named(folder) / name for name in ("templates.json", "agent/templates.json", "trees/templates.json")
    ):
        if file.exists():
            return Memory.from_json(file.read())
    raise InputError(f"{folder} is not an agent folder, a run or a folder of trees")
