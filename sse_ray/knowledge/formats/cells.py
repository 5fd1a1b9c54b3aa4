"""A cell's value as text, and the items of a list, however a person or a program wrote it."""

import ast
import json
import re
from contextlib import suppress

import numpy as np

BARS = re.compile("[|ǂ\x1f\n]")
"""What KGX, RTX-KG2, ROBOKOP and a spreadsheet's cell put between the items of a list."""
SEMICOLON = re.compile(r";(?![^(]{0,100}\))")
"""One that is outside brackets: t(9;22) is one name."""
QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
PRINTED_LIST = re.compile(r"""(?:array\(|frozenset\(|list|c)?[\[({]\s*(?:np\.str_\()?['"]|set\(\)""")
AROUND_ITEMS = re.compile(r"(?:[\s,\[\](){}c]|array|frozen|set|list|np\.str_|dtype=\w*|None|nan|NA)*[\])}]")
ARRAY_TYPES = re.compile(r"^<\w+Array>\n|\n(?:Length: \d+, dtype: |Categories \(\d).*|np\.\w+\(([\d.]+)\)")
"""What pandas and NumPy print around an array and its numbers."""
MISSING = ("", "NA", "N/A", "n/a", "NaN", "nan", "<NA>", "None", "null", "NULL", "\\N", "#N/A", "#NV", "-", ".", "?")
"""How R, pandas, databases, spreadsheets and people write "no value". NA is also a gene, so names are left alone."""


def text_of(value: object) -> str:
    """A whole number loses the ".0" that spreadsheets and pandas give it. A list becomes JSON, and a date ISO 8601."""
    value = value.tolist() if hasattr(value, "tolist") else value
    value = sorted(value, key=str) if isinstance(value, set | frozenset) else value
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, default=str, ensure_ascii=False) if value else ""
    if isinstance(value, float):
        return "" if np.isnan(value) else f"{value:.15g}"
    return "" if value is None else str(value).strip()


def printed_list(text: str) -> list[object] | None:
    """The items, if the text is a list as JSON, Python, NumPy, pandas or R print it."""
    if (text := ARRAY_TYPES.sub(r"\1", text)).startswith("["):
        with suppress(json.JSONDecodeError):
            return json.loads(text)
    if not PRINTED_LIST.match(text):
        return None
    if not AROUND_ITEMS.fullmatch(QUOTED.sub("", text)):
        raise ValueError(f"the list {text[:40]!r} is not closed, or was cut short when it was printed")
    return [ast.literal_eval(item) for item in QUOTED.findall(re.sub(r"dtype=\S+$", "", text))]


def split_list(text: str) -> list[str]:
    """The names in a printed list, or in text that is cut at bars, or else at semicolons."""
    items = None
    with suppress(ValueError, SyntaxError, RecursionError):  # A chemical's name can begin as a list does.
        items = printed_list(text)
    pieces = (BARS if BARS.search(text) else SEMICOLON).split(text) if items is None else map(text_of, items)
    return [piece.strip() for piece in pieces if piece.strip()]
