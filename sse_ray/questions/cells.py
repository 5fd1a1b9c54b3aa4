"""The gold answers in one cell, however a person or a program wrote the list."""

import ast
import json
import re
from collections.abc import Callable
from contextlib import suppress

from sse_ray.domain import MAX_QUESTION

IsName = Callable[[str], bool]
"""Whether a text names an entity of the graph."""
QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
PRINTED_LIST = re.compile(r"""(?:array\(|c)?[\[({]\s*(?:np\.str_\()?['"]""")
"""How Python, NumPy and R begin to print a list of texts."""
AROUND_ITEMS = re.compile(r"(?:[\s,\[\](){}c]|array|np\.str_|dtype=\w*|None|nan)*[\])}]")
DTYPE = re.compile(r"dtype=\S+$")
COMMA = re.compile(r"(,\s*(?:and )?| and )")
MAX_CELL = 1_000_000
MOST_COMMAS = 8
"""In one name."""


def answers_in(cell: object, is_name: IsName) -> tuple[str, ...]:
    cell = _cut(cell.strip(), is_name) if isinstance(cell, str) else cell
    items = cell if isinstance(cell, list) else [cell]
    if any(isinstance(item, dict | list) for item in items):
        raise ValueError("an answer must be text")
    answers = tuple(filter(None, map(text_of, items)))
    if not answers:
        raise ValueError("no answer is given")
    if max(map(len, answers)) > MAX_QUESTION:
        raise ValueError(f"an answer has at most {MAX_QUESTION:,} characters")
    return answers


def text_of(value: object) -> str:
    """pandas writes a missing value as null or NaN, and then the column's whole numbers as 3.0."""
    if isinstance(value, float):
        return "" if value != value else f"{value:.15g}"
    return "" if value is None else str(value).strip()


def _cut(text: str, is_name: IsName) -> object:
    if len(text) > MAX_CELL:
        raise ValueError(f"a cell of answers has at most {MAX_CELL:,} characters")
    if text.startswith("["):
        with suppress(json.JSONDecodeError):
            return json.loads(text)
    if PRINTED_LIST.match(text):
        if not AROUND_ITEMS.fullmatch(QUOTED.sub("", text)):
            raise ValueError(f"the list {text[:40]!r} is not closed, or was cut short when it was printed")
        return [ast.literal_eval(item) for item in QUOTED.findall(DTYPE.sub("", text))]
    if bare := re.fullmatch(r"\[([^\[\]]*)\]", text):  # As Spark prints texts, and NumPy numbers.
        return bare[1].split() if re.fullmatch(r"[\d\s]+", bare[1]) else bare[1].split(", ")
    if "|" in text or "\n" in text:
        return re.split(r"[|\n]", text)
    if not (";" in text or COMMA.search(text)) or is_name(text):
        return [text]
    if ";" in text:
        return re.split(r";(?![^(]{0,100}\))", text)  # Not in brackets: t(9;22) is one name.
    return _cut_at_commas(text, is_name) or [text]


def _cut_at_commas(text: str, is_name: IsName) -> list[str]:
    """Names hold commas, so take the longest name each time. If any piece is no name, nothing is cut."""
    pieces, names, start = COMMA.split(text), list[str](), 0  # Each separator is a piece too.
    while start < len(pieces):
        ends = reversed(range(start + 1, min(start + 2 * MOST_COMMAS, len(pieces)) + 1, 2))
        if not (end := next((end for end in ends if is_name("".join(pieces[start:end]))), None)):
            return []
        names.append("".join(pieces[start:end]))
        start = end + 1
    return names
