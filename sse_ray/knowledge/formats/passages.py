"""Literature as people save it: a folder of text files, or records in JSON Lines, Parquet or another table."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from sse_ray.domain import MAX_PASSAGE, Passage
from sse_ray.errors import InputError
from sse_ray.knowledge.formats.tables import read_records, read_text
from sse_ray.storage import files_in

IDS = ("id", "_id", "pmid", "pubmed_id", "doc_id", "docid", "paper_id", "pmcid", "doi")
TEXTS = ("abstract", "abstract_text", "abstracttext", "text", "contents", "content", "page_content", "passage", "body")
TITLES = ("title", "article_title", "articletitle")
WANTED = "an abstract or a text, and an id or a pmid"
TEXT_FILES, TABLES = {".txt", ".md"}, {".json", ".jsonl", ".ndjson", ".parquet"}
PIECE = re.compile(rf".{{1,{MAX_PASSAGE}}}$|.{{1,{MAX_PASSAGE - 1}}}[.!?] |.{{1,{MAX_PASSAGE}}} |.{{1,{MAX_PASSAGE}}}")
"""The rest of a text; else as many sentences as fit; else words; else characters."""


def read_passages(source: Path) -> list[Passage]:
    """A long text becomes several passages with one id."""
    passages: dict[Passage, None] = {}
    for document in _in_folder(source) if source.is_dir() else _in_file(source, ""):
        pieces = PIECE.findall(" ".join(document.text.split()))
        passages |= dict.fromkeys(document._replace(text=piece.strip()) for piece in pieces)
    if not passages:
        raise InputError(f"{source}: no passages; expected .txt or .md files, or records with {WANTED}")
    return list(passages)


def _in_folder(folder: Path) -> Iterator[Passage]:
    for file in files_in(folder):
        if (TEXT_FILES | TABLES) & set(map(str.lower, file.suffixes[-2:])):
            yield from _in_file(file, file.relative_to(folder).as_posix())


def _in_file(file: Path, name: str) -> Iterator[Passage]:
    if TEXT_FILES & set(map(str.lower, file.suffixes[-2:])):
        yield Passage(re.sub(r"\.(txt|md)(\.\w+)?$", "", name, flags=re.IGNORECASE) or "1", read_text(file))
        return

    def fits(fields: Collection[str]) -> bool:
        return not set(TEXTS).isdisjoint(fields)

    has_text = False
    for number, record in read_records(file, fits, WANTED):
        has_text = has_text or fits(record)
        code, text, title = (_first(record, fields) for fields in (IDS, TEXTS, TITLES))
        code = re.sub(r"^(\d+)\.0$", r"\1", code) or f"{name}:{number}".lstrip(":")  # pandas may write 7 as 7.0.
        yield Passage(code, text, title) if text else Passage(code, title)
    if not has_text:
        raise InputError(f"{file}: expected records with {WANTED}")


def _first(record: dict[str, Any], fields: tuple[str, ...]) -> str:
    return next(filter(None, (_as_text(record.get(field)) for field in fields)), "")


def _as_text(value: object) -> str:
    """An abstract may come in sections, which a table's cell holds as JSON. A missing one may be NaN."""
    if isinstance(value, str) and value.startswith(('["', '[{"', '{"')):
        with suppress(json.JSONDecodeError):
            value = json.loads(value)
    if isinstance(value, list | dict):
        return " ".join(filter(None, map(_as_text, value.values() if isinstance(value, dict) else value)))
    return "" if value is None or value != value else str(value).strip().encode(errors="replace").decode()
