"""The arguments that commands share, and what they mean."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from sse_ray.errors import InputError

if TYPE_CHECKING:
    from sse_ray.config import Config

Job = Annotated[Path, typer.Argument(help="A YAML file of settings, or a shipped job's name such as quickstart.")]
Overrides = Annotated[list[str] | None, typer.Argument(help="Settings; see the manual.", metavar="[KEY=VALUE]...")]
AgentDir = Annotated[
    str | None,
    typer.Option("--agent", help="A trained agent's folder, or hf://OWNER/NAME. Without one, the graph is searched."),
]
GraphName = Annotated[str | None, typer.Option("--graph", help="A file of the graph's edges, or hpo or primekg.")]
Split = Annotated[
    Literal["all", "train", "validation", "held_out"] | None, typer.Option(help="The split of questions to score.")
]
AllowTrained = Annotated[bool, typer.Option("--allow-trained", help="Score training questions too.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Estimate the job's cost and list its problems, for free.")]
Rehearse = Annotated[bool, typer.Option("--rehearse", help="Try each stage briefly, then forecast time and cost.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]


def check_one_mode(dry_run: bool, rehearse: bool) -> None:
    if dry_run and rehearse:
        raise InputError("give --dry-run, which spends nothing, or --rehearse, which makes a few calls, but not both")


def settings_of(overrides: list[str] | None, **options: str | None) -> dict[str, Any]:
    from sse_ray.config import parse_overrides

    return parse_overrides(overrides or []) | {name: value for name, value in options.items() if value is not None}


def job_config(job: Path, overrides: list[str] | None) -> "Config":
    from sse_ray.config import load_config, read_layer, shipped

    return load_config(read_layer(shipped(job)), settings_of(overrides))


def write_new(file: Path | None, text: str) -> None:
    if not file:
        sys.stdout.write(text)
    elif file.exists():
        raise InputError(f"{file} exists already; name a new file")
    else:
        file.write_text(text, encoding="utf-8")
