"""`sse-ray data`."""

from pathlib import Path
from typing import Annotated

import typer

from sse_ray.cli import terminal
from sse_ray.cli.options import Overrides, settings_of, write_new
from sse_ray.errors import InputError

data = typer.Typer(help="Download and inspect graphs and question sets.", no_args_is_help=True)
Graph = Annotated[str, typer.Argument(help="A file of the graph's edges, or hpo or primekg.")]


@data.command()
def download(names: Annotated[list[str], typer.Argument(help="primekg (a graph) or biohopr (questions).")]) -> None:
    """Fetch public data sets into the cache. Their checksums are checked."""
    from sse_ray.knowledge.formats.datasets import DATA_SETS, locate

    if unknown := [name for name in names if name not in DATA_SETS]:
        raise InputError(f"{unknown[0]}: no such data set; there are {', '.join(DATA_SETS)}")
    for name in names:
        terminal.show(f"{locate(name)}: {DATA_SETS[name].credit}")


@data.command()
def describe(graph: Graph, overrides: Overrides = None) -> None:
    """Show how a graph was read. Lists its types, relations, dropped rows and aliases, and questions to try."""
    from sse_ray.config import load_config
    from sse_ray.knowledge.sources import open_graph
    from sse_ray.roles.rules.samples import sample_questions

    linker = open_graph(load_config(settings_of(overrides, graph=graph)))
    terminal.show_graph(linker, sample_questions(linker))


@data.command()
def vocabulary(
    graph: Graph,
    overrides: Overrides = None,
    out: Annotated[Path | None, typer.Option(help="A new file. By default, standard output.")] = None,
) -> None:
    """Write the words for a graph's types and relations. Edit them, and pass vocabulary=FILE."""
    from sse_ray.config import load_config
    from sse_ray.knowledge.sources import open_graph

    write_new(out, open_graph(load_config(settings_of(overrides, graph=graph))).graph.schema.vocabulary.to_yaml())
