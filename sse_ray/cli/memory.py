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

memory = typer.Typer(help="Inspect the templates: the procedures that an agent has learnt.", no_args_is_help=True)
Folder = Annotated[str, typer.Argument(help="A run's or an agent's folder.")]


@memory.command("list")
def list_templates(folder: Folder) -> None:
    """List the templates."""
    terminal.show_templates(_memory(folder).templates)


@memory.command()
def history(folder: Folder, template: Annotated[int, typer.Argument(help="Its number in `memory list`.")]) -> None:
    """Show a template and its changes. Each has the question and the Critic's comment that led to it."""
    if not (found := [known for known in _memory(folder).templates if known.id == template]):
        raise InputError(f"{folder} has no template {template}; `sse-ray memory list` shows their numbers")
    terminal.show_history(found[0])


@memory.command()
def export(
    folder: Folder, out: Annotated[Path | None, typer.Option(help="A new file. By default, standard output.")] = None
) -> None:
    """Write the templates, with their history, as JSON."""
    write_new(out, _memory(folder).to_json() + "\n")


def _memory(folder: str) -> "Memory":
    """A run's templates have their history, which an agent folder leaves behind."""
    from sse_ray.agent.folder import HUB, TEMPLATES, open_folder
    from sse_ray.memory.memory import Memory

    if folder.startswith(HUB):
        return open_folder(folder).memory
    root = StoragePath.named(folder)
    for parent in (root / "results", root / "trees", root / "agent", root):
        if (file := parent / TEMPLATES).exists():
            return file.parsed(Memory.from_json)
    raise InputError(f"{folder} is not an agent folder, a run or a folder of trees")
