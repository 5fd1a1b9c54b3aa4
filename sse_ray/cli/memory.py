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
    """A run's templates have their history, which an agent folder leaves behind."""
    from sse_ray.agent.folder import HUB, TEMPLATES, open_folder
    from sse_ray.memory.memory import Memory

    if folder.startswith(HUB):
        return open_folder(folder).memory
    place = StoragePath.named(folder)
    for file in (each / TEMPLATES for each in (place / "results", place / "trees", place / "agent", place)):
        if file.exists():
            return file.parsed(Memory.from_json)
    raise InputError(f"{folder} is not an agent folder, a run or a folder of trees")
