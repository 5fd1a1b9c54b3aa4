"""Tables as people save them, read as batches of trimmed text."""

import csv
import io
import json
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import reduce
from itertools import islice, product
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from sse_ray.errors import InputError

ROW = "#row"
"""The column that is added to hold each row's number in the file."""
DELIMITERS = "\t,;|"
TITLE_LINES = 30


def column_key(header: str) -> str:
    return re.sub(r"[\s_-]+", "_", header.strip().casefold())


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn what can go wrong with a user's file into one line that names it."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".zip"):
        raise InputError(f"{path}: {path.suffix} files are not read; save the table as CSV UTF-8")
    try:
        yield
    except (UnicodeError, pa.ArrowException, OSError, csv.Error) as error:
        advice = "; save it as UTF-8" if re.search("utf-?8", str(error), re.I) else ""
        raise InputError(f"{path}: {error}{advice}") from None


def open_text(path: Path, errors: str = "strict") -> io.TextIOWrapper:
    """Open plain or compressed text, in the Unicode encoding that its first bytes show."""
    stream = io.BufferedReader(pa.input_stream(path))
    return io.TextIOWrapper(stream, json.detect_encoding(stream.peek(4)[:4]), errors, newline="")


def read_table(path: Path, fits: Callable[[Collection[str]], object], wanted: str) -> Iterator[pa.Table]:
    """Yield the rows under the first header that `fits`, without blank rows or repeats of the header."""
    with reading(path):
        read = _parquet_batches if path.suffix.lower() == ".parquet" else _text_batches
        for headers, first_row, batch in read(path, fits, wanted):
            keys = [column_key(header) for header in headers]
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


def refuse_rows(path: Path, table: pa.Table, column: str, faulty: pa.ChunkedArray, fault: str) -> None:
    if pc.any(faulty).as_py():
        row = table.filter(faulty).slice(0, 1).to_pylist()[0]
        raise InputError(f"{path}, row {row[ROW]}: {column} {row[column][:60]!r} {fault}")


Batches = Iterator[tuple[list[str], int, pa.RecordBatch]]


def _as_text(column: pa.Array) -> pa.Array:
    if pa.types.is_nested(column.type):
        return pa.array([value and json.dumps(value, default=str) for value in column.to_pylist()], pa.string())
    return column.cast(pa.string())


def _parquet_batches(path: Path, fits: Callable[[Collection[str]], object], wanted: str) -> Batches:
    file, row = pyarrow.parquet.ParquetFile(path), 1
    headers = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
    if not fits([column_key(header) for header in headers]):
        raise InputError(f"{path}: its columns are {', '.join(headers)}; expected {wanted}")
    for batch in file.iter_batches(200_000, columns=headers):
        yield headers, row, batch
        row += len(batch)


def _text_batches(path: Path, fits: Callable[[Collection[str]], object], wanted: str) -> Batches:
    with open_text(path, errors="replace") as text:
        lines, encoding = list(islice(iter(lambda: text.readline(1 << 16), ""), TITLE_LINES)), text.encoding
    for (above, line), delimiter in product(enumerate(lines), DELIMITERS):  # noqa: B007
        headers = next(csv.reader([line], delimiter=delimiter), [])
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
