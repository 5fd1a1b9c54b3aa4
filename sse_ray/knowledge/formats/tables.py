"""Tables as people save them, read as batches of trimmed text or as records."""

import csv
import io
import json
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cache, reduce
from itertools import chain, islice, pairwise, product
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from sse_ray.errors import InputError
from sse_ray.knowledge.formats.cells import text_of
from sse_ray.storage import cached, digest

ROW = "#row"
"""The column that is added to hold each row's number in the file."""
DELIMITERS = "\t,;|"
TITLE_LINES, JSON_BATCH = 30, 100_000
TEXT = pa.string()
DECORATION = re.compile(r"^biolink:|:(string|boolean|int|long|float|double|date|datetime)(\[\])?$|.*:ignore$")
DRKG_ROW = re.compile(r"[\w ]+::.*\t\w+::.+:.+\t[\w ]+::.*")
DRKG_HEADER = ["head", "relation", "tail"]
QUOTED_CELL = re.compile(r'(?<![^,\t;|\r\n])"((?:[^"]++|"")*+)("(?![^,\t;|\r\n]))?')
SPACES = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\ufeff\u200b"
NEO4J_HEADER = re.compile(rb'(?m)^[^ \n]*:(START_)?ID[({",;|\t\r\n]')
SHELL_OUTPUT = re.compile(rb'[^\n,]+(, [^\n,]+)+\n(?=.*")("[^"]*"|\[.*?\]|[^\n,"]*), ')
SHELL_TOKEN = re.compile(rb'"(?:[^"\\]|\\.)*"|\[.*?\]|\{.*?\}|, |\bNULL\b')
NOT_SPACE = re.compile(r"[^\s\x1a\ufeff]")

Fits = Callable[[Collection[str]], object]
"""Whether a table with these columns is the one that is wanted."""
Record = dict[str, Any]
Batches = Iterator[tuple[list[str], int, pa.RecordBatch]]
"""Each with its headers, and how many rows were passed over before it."""


@cache
def column_key(header: str) -> str:
    return re.sub(r"[\s_-]+", "_", DECORATION.sub("", header.strip().casefold()))


def map_distinct(column: pa.ChunkedArray, function: Callable[[str], object], result: pa.DataType = TEXT) -> pa.Array:
    encoded = column.combine_chunks().dictionary_encode()
    return pa.array(map(function, encoded.dictionary.to_pylist()), result).take(encoded.indices)


def read_table(path: Path, fits: Fits, wanted: str) -> Iterator[pa.Table]:
    """Yield the rows under the first header that `fits`, without blank rows or repeats of the header."""
    with _reading(path):
        if _is_json(path):
            batches = _json_batches(path, fits, wanted)
        elif path.suffix.lower() == ".parquet":
            batches = _parquet_batches(path)
        elif path.suffix.lower() in (".xlsx", ".xlsm", ".xls"):
            batches = _workbook_batches(path, fits, wanted)
        else:
            batches = chain.from_iterable(_text_batches(path, part, fits, wanted) for part in _parts(path))
        row = 1
        for headers, skipped, batch in batches:
            if not fits(list(map(column_key, headers))):
                raise InputError(f"{path}: its columns are {', '.join(headers)[:200]}; expected {wanted}")
            if len(table := _tidied(path, headers, row + skipped, batch)):
                yield table
            row += skipped + len(batch)


def read_records(path: Path, fits: Fits, wanted: str) -> Iterator[tuple[int, Record]]:
    """Each row with its number. JSON's values keep their types."""
    if _is_json(path):
        return _json_records(path, fits, wanted)
    return ((row.pop(ROW), row) for table in read_table(path, fits, wanted) for row in table.to_pylist())


def read_text(path: Path) -> str:
    with _reading(path), _open_text(path) as file:
        return file.read()


def refuse_rows(path: Path, table: pa.Table, column: str, faulty: pa.ChunkedArray, fault: str) -> None:
    if pc.any(faulty).as_py():
        row = table.filter(faulty).slice(0, 1).to_pylist()[0]
        raise InputError(f"{path}, row {row[ROW]}: {column} {row[column][:60]!r} {fault}")


def store_frame(frame: Any, name: str) -> Path:
    """Save a DataFrame or an Arrow table in the cache, under its content's hash, so that any process can open it."""
    try:
        if hasattr(frame, "select_dtypes"):  # A pandas column of objects may mix numbers, text and lists.
            mixed = [column for column, dtype in frame.dtypes.items() if dtype.name == "object"]
            frame = frame.copy()
            frame[mixed] = frame[mixed].map(text_of, na_action="ignore")
            if list(frame) == [0, 1, 2] and any(DRKG_ROW.fullmatch("\t".join(map(str, r))) for r in frame[:1].values):
                frame.columns = DRKG_HEADER
        pyarrow.parquet.write_table(pa.table(frame).replace_schema_metadata(), file := io.BytesIO())
    except (ValueError, TypeError, pa.ArrowException) as error:
        raise InputError(f"{name}: the table cannot be read: {error}") from None
    content, name = file.getvalue(), f"{name}.parquet"
    return cached("tables", digest(name, content), lambda folder: (folder / name).write_bytes(content)) / name


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Turn what can go wrong with a user's file into one line that names it."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if path.name.lower().endswith((".zip", ".tar", ".tar.gz", ".tgz", ".ods")):
        raise InputError(f"{path}: this kind of file is not read; unpack it, or save the table as CSV or .xlsx")
    try:
        yield
    except RecursionError:
        raise InputError(f"{path}: it is nested too deeply") from None
    except (UnicodeError, pa.ArrowException, OSError, csv.Error) as error:
        if "straddling object" in str(error):  # Arrow reads text in blocks, and a row must fit in one.
            raise InputError(f"{path}: a row is longer than 8 MB, or a quote is left open") from None
        advice = "; save it as UTF-8" if re.search("utf-?8", str(error), re.I) else ""
        raise InputError(f"{path}: {error}{advice}") from None


def _open_text(source: Path | pa.Buffer, errors: str = "strict") -> io.TextIOWrapper:
    """Open plain or compressed text, in the Unicode encoding that its first bytes show."""
    stream = io.BufferedReader(pa.input_stream(source))
    return io.TextIOWrapper(stream, json.detect_encoding(stream.peek(4)[:4]), errors, newline="")


def _tidied(path: Path, headers: list[str], first_row: int, batch: pa.RecordBatch) -> pa.Table:
    keys, cells, blank, repeat = list(map(column_key, headers)), {ROW: np.arange(len(batch)) + first_row}, [], []
    for header, key, column in zip(headers, keys, batch.columns, strict=True):
        if not key:
            continue
        if key in cells and "_type" not in keys:
            raise InputError(f"{path}: two columns are named {key!r}")
        text = pa.array(map(text_of, column.to_pylist()), TEXT) if pa.types.is_nested(column.type) else column
        text = pc.utf8_trim(pc.fill_null(text.cast(TEXT), ""), SPACES)
        blank.append(pc.equal(text, ""))
        repeat.append(pc.equal(text, header.strip()))
        # In APOC's export, a property of both nodes and edges has two columns, and a row fills one.
        cells[key] = pc.binary_join_element_wise(cells[key], text, "") if key in cells else text
    table = pa.table(cells).filter(pc.invert(pc.or_(reduce(pc.and_, blank), reduce(pc.and_, repeat))))
    names = pa.array(filter(None, map(str.strip, headers)))
    is_header = sum(pc.is_in(column, names).to_numpy() for column in table.columns[1:4]) > 1
    refuse_rows(path, table, list(cells)[1], is_header, "begins another header; joined files need the same columns")
    return table


def _workbook_batches(path: Path, fits: Fits, wanted: str) -> Batches:
    """Read the one visible sheet whose header fits."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    tables = {}
    try:
        with CalamineWorkbook.from_path(path) as book:
            names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
            sheets = {name: book.get_sheet_by_name(name, load_merged_cells=True) for name in names}
    except CalamineError as error:
        raise InputError(f"{path}: not a workbook: {error}") from None
    for name, sheet in sheets.items():
        rows = [list(map(text_of, row)) for row in sheet.to_python(skip_empty_area=False)]
        for (top, left), (bottom, _) in sheet.merged_cell_ranges:  # A cell merged downwards holds for each row.
            for row in rows[top + 1 : bottom + 1]:
                row[left : left + 1] = rows[top][left : left + 1]
        for above, row in enumerate(rows[:TITLE_LINES]):
            if fits(list(map(column_key, row))):
                tables[name] = row, above, pa.record_batch(list(zip(*rows[above:], strict=True)), row)
                break
    if not tables:
        raise InputError(f"{path}: none of its sheets ({', '.join(names)}) has {wanted}")
    if len(tables) > 1:
        raise InputError(f"{path}: the sheets {', '.join(tables)} all fit; hide those that should not be read")
    yield from tables.values()


def _parquet_batches(path: Path) -> Batches:
    file = pyarrow.parquet.ParquetFile(path)
    headers = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
    return ((headers, 0, batch) for batch in file.iter_batches(200_000, columns=headers))


def _parts(path: Path) -> list[Path | pa.Buffer]:
    """Each of Neo4j's import files, once joined, keeps its own header. Its shell's output becomes TSV."""
    content = pa.memory_map(str(path)).read_buffer()
    if SHELL_OUTPUT.match(content):
        text = SHELL_TOKEN.sub(lambda token: {b", ": b"\t", b"NULL": b""}.get(token[0], token[0]), content)
        return [pa.py_buffer(text.replace(b'\\"', b'""'))]
    starts = [header.start() for header in NEO4J_HEADER.finditer(content)] if NEO4J_HEADER.match(content) else []
    return [content[start:stop] for start, stop in pairwise([*starts, len(content)])] or [path]


def _text_batches(path: Path, part: Path | pa.Buffer, fits: Fits, wanted: str) -> Batches:
    with _open_text(part, errors="replace") as text:
        lines, encoding = list(islice(iter(lambda: text.readline(1 << 16), ""), TITLE_LINES)), text.encoding
    for (above, line), delimiter in product(enumerate(lines), DELIMITERS):  # noqa: B007
        headers = next(csv.reader([line], delimiter=delimiter), [])
        if DRKG_ROW.fullmatch("\t".join(headers[:3]).strip()):  # It has no header.
            headers[:3] = DRKG_HEADER
        if fits(list(map(column_key, headers))):
            break
    else:
        found = next((f"it begins {line.strip()[:100]!r}" for line in lines if line.strip()), "it is empty")
        raise InputError(f"{path}: {found}; expected {wanted}")

    names = [str(position) for position in range(len(headers))]
    # Errors name the row only when one thread reads.
    read = pyarrow.csv.ReadOptions(use_threads=False, block_size=1 << 23, skip_rows=above, column_names=names)
    read.encoding = encoding.removesuffix("-sig")
    parse = pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False)
    parse.invalid_row_handler = lambda row: "error" if row.text.strip(DELIMITERS + " \x1a") else "skip"
    if delimiter == ";" and re.search(":(START_)?ID", line) and ";'" in "".join(lines):
        parse.quote_char = "'"  # As BioCypher writes for Neo4j.
    elif delimiter == "\t" and not re.search('"|:(START_)?ID', line) and "biolink:" in "".join(lines):
        parse.quote_char = False  # KGX quotes nothing, and a description may begin with a quotation mark.
    convert = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT))
    is_checked = False
    for number, batch in enumerate(pyarrow.csv.open_csv(part, read, parse, convert)):
        if not is_checked and (is_checked := any(b"\n" in bytes(column.buffers()[2]) for column in batch.columns)):
            _check_quotes(path, len(headers))
        yield headers, 0 if number else above, batch


def _check_quotes(path: Path, width: int) -> None:
    """A quote that is left open takes in the rows after it, even if a later one closes it by chance."""
    for cell in QUOTED_CELL.finditer(text := read_text(path)):
        if "\n" in cell[1] and (not cell[2] or cell[1].count("\t") >= max(width - 1, 2)):
            row = text.count("\n", 0, cell.start()) + 1
            raise InputError(f"{path}, row {row}: the quote before {cell[1][:30]!r} is not closed")


def _is_json(path: Path) -> bool:
    return any(suffix.lower() in (".json", ".jsonl", ".ndjson") for suffix in path.suffixes)


def _json_batches(path: Path, fits: Fits, wanted: str) -> Batches:
    records = _json_records(path, fits, wanted)
    while block := [record for _, record in islice(records, JSON_BATCH)]:
        keys = list(dict.fromkeys(chain(*block)))
        yield keys, 0, pa.record_batch({key: [text_of(record.get(key)) for record in block] for key in keys})


def _json_records(path: Path, fits: Fits, wanted: str) -> Iterator[tuple[int, Record]]:
    has_columns = cache(lambda *keys: fits(list(map(column_key, keys))))
    for number, row in enumerate((row for value in _json_values(path) for row in _rows_in(value, has_columns)), 1):
        if not isinstance(row, dict):
            raise InputError(f"{path}, row {number}: expected an object with {wanted}")
        yield number, {column_key(key): cell for key, cell in row.items()}


def _json_values(path: Path) -> Iterator[object]:
    """A file is read line by line for as long as each line is whole."""
    decoder = json.JSONDecoder()
    with _reading(path), _open_text(path) as file:
        for above, text in enumerate(file):
            at = 0
            while start := NOT_SPACE.search(text, at):
                try:
                    value, at = decoder.raw_decode(text, start.start())
                    yield value
                except json.JSONDecodeError as error:
                    if not (rest := file.read()):
                        raise InputError(f"{path}, line {above + error.lineno}: not JSON: {error.msg}") from None
                    text += rest


def _rows_in(value: object, has_columns: Callable[..., object]) -> list[Any]:
    """A record; lists of them, which may stand under keys; or a frame in any of the ways that pandas writes one."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    parts = list(value.values())
    if has_columns(*value):
        if not all(isinstance(part, dict) or (isinstance(part, list) and len(part) == len(parts[0])) for part in parts):
            return [value]
        columns = [part if isinstance(part, dict) else dict(enumerate(part)) for part in parts]
        return [{name: column.get(row) for name, column in zip(value, columns, strict=True)} for row in columns[0]]
    if all(isinstance(value.get(key), list) for key in ("columns", "data")):
        names = list(map(str, value["columns"]))
        return [dict(zip(names, row, strict=False)) if isinstance(row, list) else row for row in value["data"]]
    lists = (part for part in (*parts, parts) if isinstance(part, list) and part and isinstance(part[0], dict))
    return [row for rows in lists if has_columns(*rows[0]) for row in rows] or [value]
