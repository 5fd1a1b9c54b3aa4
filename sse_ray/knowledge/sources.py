"""Opening the graph that the settings name, preparing it the first time that its content is seen."""

import re
from pathlib import Path

from sse_ray.knowledge.formats.datasets import locate
from sse_ray.knowledge.formats.hpo import write_hpo
from sse_ray.knowledge.graph import Graph
from sse_ray.knowledge.linking import Linker, index_names
from sse_ray.knowledge.settings import GraphSettings
from sse_ray.storage import cached, digest, file_digest

LAYOUT_VERSION = 8
"""Part of every cache key. Raise it when what is prepared changes."""
FINGERPRINT_VERSION = 1
"""Agent folders store their graph's fingerprint, so it must not change with the layout."""


def open_graph(settings: GraphSettings, hidden: float = 0, seed: int = 0) -> Linker:
    """Return the graph's linker, which holds the graph."""
    aliases = _files(settings.aliases)
    if settings.graph == "hpo":
        tables = cached("hpo", digest(LAYOUT_VERSION), write_hpo)
        edges, aliases = tables / "edges.tsv", [tables / "aliases.tsv", *aliases]
    else:
        edges = locate(settings.graph)
    nodes = node_tables(settings, edges)

    # The readers are imported only to prepare, which keeps a question on a prepared graph quick.
    def build_graph(folder: Path) -> None:
        from sse_ray.knowledge.formats.readers import read_edges
        from sse_ray.knowledge.prepare import prepare

        prepare(read_edges(edges, settings.columns, nodes), edges, folder)

    def build_names(folder: Path) -> None:
        from sse_ray.knowledge.formats.readers import read_aliases

        index_names(graph, map(read_aliases, aliases), folder)

    key = file_fingerprint(settings, edges)
    folder = cached("graphs", digest(LAYOUT_VERSION, key), build_graph)
    graph = Graph(folder, Path(settings.graph).name, key, settings.vocabulary, hidden, seed)
    return Linker(graph, cached("names", digest(folder.name, *map(file_digest, aliases)), build_names), aliases)


def file_fingerprint(settings: GraphSettings, edges: Path) -> str:
    nodes = " ".join(map(file_digest, node_tables(settings, edges))) or None
    return digest(FINGERPRINT_VERSION, file_digest(edges), nodes, settings.columns.model_dump())


def node_tables(settings: GraphSettings, edges: Path) -> list[Path]:
    """Most graphs come as two files in one folder, with `edges` in the name of one where the other has `nodes`."""
    stem = re.match(r"(.*?)(?:edges|relationships|rels)([^.]*\.)", edges.name.lower())
    if settings.nodes or not (stem and edges.is_file()):
        return _files(settings.nodes)
    opening = f"{stem[1]}nodes{stem[2]}"
    return sorted(file for file in edges.parent.iterdir() if file.name.lower().startswith(opening))[:1]


def _files(setting: Path | tuple[Path, ...] | None) -> list[Path]:
    return [setting] if isinstance(setting, Path) else list(setting or ())
