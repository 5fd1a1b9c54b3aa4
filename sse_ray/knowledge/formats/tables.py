"""Tables as people save them, read as batches of trimmed text."""

import csv
import io
import json
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import reduce
from itertools import chain, islice, product
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from sse_ray.errors import InputError
from sse_ray.storage import cached, digest

ROW = "#row"
"""The column that is added to hold each row's number in the file."""
DELIMITERS = "\t,;|"
TITLE_LINES, JSON_BATCH = 30, 100_000
TEXT = pa.string()
BARS = "[|ǂ\x1f\n]"
"""What KGX, RTX-KG2, ROBOKOP and a spreadsheet's cell put between the items of a list."""
DECORATION = re.compile(r"^biolink:|:(string|boolean|int|long|float|double|date|datetime)(\[\])?$")
DRKG_ROW = re.compile(r"[\w ]+::.*\t\w+::.+:.+\t[\w ]+::.*")
WORKBOOKS = (".xlsx", ".xlsm", ".xls")


def column_key(header: str) -> str:
    return re.sub(r"[\s_-]+", "_", DECORATION.sub("", header.strip().casefold()))


def split_list(cell: str) -> list[str]:
    """The names in a JSON list, or in text that is cut at `|`, or else at `;` outside brackets: t(9;22) is one name."""
    if cell.startswith('["'):
        with suppress(ValueError):
            return list(map(str, json.loads(cell)))
    pieces = re.split(BARS if re.search(BARS, cell) else r";(?![^(]*\))", cell)
    return [piece.strip() for piece in pieces if piece.strip()]


def map_distinct(column: pa.ChunkedArray, function: Callable[[str], object], result: pa.DataType = TEXT) -> pa.Array:
    encoded = column.combine_chunks().dictionary_encode()
    return pa.array(map(function, encoded.dictionary.to_pylist()), result).take(encoded.indices)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn what can go wrong with a user's file into one line that names it."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if path.name.lower().endswith((".zip", ".tar", ".tar.gz", ".tgz", ".ods")):
        raise InputError(f"{path}: this kind of file is not read; unpack it, or save the table as CSV or .xlsx")
    try:
        yield
    except (UnicodeError, pa.ArrowException, OSError, csv.Error) as error:
        if "straddling object" in str(error):  # Arrow reads text in blocks, and a row must fit in one.
            raise InputError(f"{path}: a row is longer than 8 MB, or a quote is left open") from None
        advice = "; save it as UTF-8" if re.search("utf-?8", str(error), re.I) else ""
        raise InputError(f"{path}: {error}{advice}") from None


def open_text(path: Path, errors: str = "strict") -> io.TextIOWrapper:
    """Open plain or compressed text, in the Unicode encoding that its first bytes show."""
    stream = io.BufferedReader(pa.input_stream(path))
    return io.TextIOWrapper(stream, json.detect_encoding(stream.peek(4)[:4]), errors, newline="")


def read_table(path: Path, fits: Callable[[Collection[str]], object], wanted: str) -> Iterator[pa.Table]:
    """Yield the rows under the first header that `fits`, without blank rows or repeats of the header."""
    with reading(path):
        readers = {".parquet": _parquet_batches, **dict.fromkeys(WORKBOOKS, _workbook_batches)}
        is_json = {".jsonl", ".ndjson"} & {suffix.lower() for suffix in path.suffixes}
        read = _json_batches if is_json else readers.get(path.suffix.lower(), _text_batches)
        for headers, first_row, batch in read(path, fits, wanted):
            keys = [column_key(header) for header in headers]
            if "_type" in keys:  # In APOC's export, an edge's properties follow its nodes', and may share their names.
                keys = [f"r.{key}" if key in keys[:place] else key for place, key in enumerate(keys)]
            if twice := [key for key in keys if key and keys.count(key) > 1]:
                raise InputError(f"{path}: two columns are named {twice[0]!r}")
            cells = {
                key: pc.utf8_trim_whitespace(pc.fill_null(_as_text(column), ""))
                for key, column in zip(keys, batch.columns, strict=True)
                if key
            }
            titles = [header.strip() for header in headers if header.strip()]
            blank = reduce(pc.and_, (pc.equal(column, "") for column in cells.values()))
            repeat = reduce(pc.and_, map(pc.equal, cells.values(), titles))
            table = pa.table({**cells, ROW: np.arange(first_row, first_row + len(batch))})
            if len(table := table.filter(pc.invert(pc.or_(blank, repeat)))):
                yield table


def is_json(path: Path) -> bool:
    return any(suffix.lower() in (".json", ".jsonl", ".ndjson") for suffix in path.suffixes)


def json_records(path: Path, wanted: str) -> Iterator[tuple[int, dict[str, Any]]]:
    text, decoder, values, at = read_text(path), json.JSONDecoder(), [], 0
    try:
        # One array and one object a line are both runs of JSON values.
        while (at := json.decoder.WHITESPACE.match(text, at).end()) < len(text):  # type: ignore[attr-defined]
            value, at = decoder.raw_decode(text, at)
            values += _rows_in(value)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not JSON: {error.msg}") from None
    except RecursionError:
        raise InputError(f"{path}: it is nested too deeply") from None
    for number, value in enumerate(values, 1):
        if not isinstance(value, dict):
            raise InputError(f"{path}, row {number}: expected an object with {wanted}")
        yield number, {column_key(key): cell for key, cell in value.items()}


def _rows_in(value: object) -> list[Any]:
    """A record; a list of them, which may stand under a key; or columns, as pandas writes them by default."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    if value and all(isinstance(column, dict) for column in value.values()):
        return [{name: column.get(row) for name, column in value.items()} for row in next(iter(value.values()))]
    return next((value[key] for key in ("data", "questions") if isinstance(value.get(key), list)), [value])


def read_text(path: Path) -> str:
    with reading(path), open_text(path) as file:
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
            frame[mixed] = frame[mixed].map(_cell_text, na_action="ignore")
        pyarrow.parquet.write_table(pa.table(frame).replace_schema_metadata(), file := io.BytesIO())
    except (ValueError, TypeError, pa.ArrowException) as error:
        raise InputError(f"{name}: the table cannot be read: {error}") from None
    content, name = file.getvalue(), f"{name}.parquet"
    return cached("tables", digest(name, content), lambda folder: (folder / name).write_bytes(content)) / name


Batches = Iterator[tuple[list[str], int, pa.RecordBatch]]


def _as_text(column: pa.Array) -> pa.Array:
    if pa.types.is_nested(column.type):
        return pa.array(map(_cell_text, column.to_pylist()), pa.string())
    return column.cast(pa.string())


def _cell_text(value: object) -> str:
    """A whole number loses the ".0" that spreadsheets and pandas give it. A list becomes JSON, and a date ISO 8601."""
    if isinstance(value, np.ndarray | np.generic | set):
        value = sorted(value, key=str) if isinstance(value, set) else value.tolist()
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, default=str, ensure_ascii=False) if value else ""
    if isinstance(value, float):
        return "" if np.isnan(value) else f"{value:.15g}"
    return "" if value is None else str(value)


def _workbook_batches(path: Path, fits: Callable[[Collection[str]], object], wanted: str) -> Batches:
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
        rows = sheet.to_python(skip_empty_area=False)
        for (top, left), (bottom, _) in sheet.merged_cell_ranges:  # A cell merged downwards holds for each row.
            for row in rows[top + 1 : bottom + 1]:
                row[left : left + 1] = rows[top][left : left + 1]
        for above, row in enumerate(rows[:TITLE_LINES]):
            if fits([column_key(_cell_text(cell)) for cell in row]):
                tables[name] = above, [list(map(_cell_text, column)) for column in zip(*rows[above:], strict=True)]
                break
    if not tables:
        raise InputError(f"{path}: none of its sheets ({', '.join(names)}) has {wanted}")
    if len(tables) > 1:
        raise InputError(f"{path}: the sheets {', '.join(tables)} all fit; hide those that should not be read")
    for above, columns in tables.values():
        yield [column[0] for column in columns], above + 1, pa.record_batch(columns, [""] * len(columns))


def _parquet_batches(path: Path, fits: Callable[[Collection[str]], object], wanted: str) -> Batches:
    file, row = pyarrow.parquet.ParquetFile(path), 1
    headers = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
    if not fits([column_key(header) for header in headers]):
        raise InputError(f"{path}: its columns are {', '.join(headers)}; expected {wanted}")
    for batch in file.iter_batches(200_000, columns=headers):
        yield headers, row, batch
        row += len(batch)


def _json_batches(path: Path, fits: Callable[[Collection[str]], object], wanted: str) -> Batches:
    """JSON Lines, in which each object may have keys of its own."""
    with open_text(path) as text:
        lines = enumerate(text, 1)
        while block := list(islice(lines, JSON_BATCH)):
            records = [_json_record(path, row, line) for row, line in block]
            headers = list(dict.fromkeys(chain(*records)))
            if headers and not fits([column_key(header) for header in headers]):
                raise InputError(f"{path}: its keys are {', '.join(headers)[:200]}; expected {wanted}")
            if columns := [[_cell_text(record.get(key)) for record in records] for key in headers]:
                yield headers, block[0][0], pa.record_batch(columns, headers)


def _json_record(path: Path, row: int, line: str) -> dict[str, object]:
    with suppress(ValueError, RecursionError):
        if isinstance(record := json.loads(line.strip(" \t\r\n\x1a\ufeff") or "{}"), dict):
            return record
    raise InputError(f"{path}, row {row}: expected one JSON object on each line")


def _text_batches(path: Path, fits: Callable[[Collection[str]], object], wanted: str) -> Batches:
    with open_text(path, errors="replace") as text:
        lines, encoding = list(islice(iter(lambda: text.readline(1 << 16), ""), TITLE_LINES)), text.encoding
    for (above, line), delimiter in product(enumerate(lines), DELIMITERS):  # noqa: B007
        headers = next(csv.reader([line], delimiter=delimiter), [])
        if DRKG_ROW.fullmatch("\t".join(headers[:3]).strip()):  # It has no header.
            headers[:3] = "head", "relation", "tail"
        if fits([column_key(header) for header in headers]):
            break
    else:
        first = next((line.strip() for line in lines if line.strip()), "")
        raise InputError(
            f"{path}: " + (f"it begins {first[:100]!r}" if first else "it is empty") + f"; expected {wanted}"
        )

    names = [str(place) for place in range(len(headers))]
    reader = pyarrow.csv.open_csv(
        path,
        pyarrow.csv.ReadOptions(
            column_names=names,
            skip_rows=above,
            encoding=encoding.removesuffix("-sig"),
            block_size=1 << 23,
            use_threads=False,  # Errors name the row only when one thread reads.
        ),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=lambda row: "error" if row.text.strip(DELIMITERS + " \x1a") else "skip",
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    row = above + 1
    for batch in reader:
        yield headers, row, batch
        row += len(batch)
