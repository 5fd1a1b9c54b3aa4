"""The gold answers in one cell."""

import re
from collections.abc import Callable

from sse_ray.domain import MAX_QUESTION
from sse_ray.knowledge.formats.cells import BARS, printed_list, split_list, text_of

IsName = Callable[[str], bool]
"""Whether a text names an entity of the graph."""
BARE_LIST = re.compile(r"(?:[\[{]|c\()([^\[\]{}]*)(?:[\]}]|(?<=\d)\))")
"""As Spark and PostgreSQL print texts, and NumPy and R numbers."""
POSTGRES_LIST = re.compile(r"""\{(?:(?:"[^"]*"|[^\s",'{}]+)[,}])+(?<=\})""")
BARE_SEPARATOR = re.compile(r"[,;] |\||(?<=\w\w),(?=[^\W\d]\w)|(?<=\d)\.?\s+(?=\d)")
COMMA = re.compile(r"(,?\s(?:and|or|&|/)\s|,\s+|(?<!\b\w)(?<!'),|[\t\uff0c、])")
"""Or another separator that names may hold. The commas of 1,2-diol and N,N-dimethyl are none."""
ITEM_MARK = re.compile(r"^(?:\d+[.)]|and|or) ")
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


def _cut(text: str, is_name: IsName) -> object:
    if len(text) > MAX_CELL:
        raise ValueError(f"a cell of answers has at most {MAX_CELL:,} characters")
    if POSTGRES_LIST.fullmatch(text):
        return re.findall(r'(?<=")[^",][^"]*(?=")|[^",{}]+', text)
    if (items := printed_list(text)) is not None:
        return items
    if bare := BARE_LIST.fullmatch(text):
        return _cut_at_commas(bare[1], is_name) or BARE_SEPARATOR.split(bare[1])
    if "|" in text or (";" in text and is_name(text)):
        return BARS.split(text)
    pieces = (ITEM_MARK.sub("", piece) for piece in split_list(text))
    return [name for piece in pieces for name in _cut_at_commas(piece, is_name) or [piece]]


def _cut_at_commas(text: str, is_name: IsName) -> list[str]:
    """Names hold commas, so take the longest name each time. Nothing is cut unless two or more are found."""
    if not COMMA.search(text) or is_name(text):
        return []
    pieces, names, start = COMMA.split(text), list[str](), 0  # Each separator is a piece too.
    while start < len(pieces):
        ends = reversed(range(start + 1, min(start + 2 * MOST_COMMAS, len(pieces)) + 1, 2))
        end = next((end for end in ends if is_name("".join(pieces[start:end]))), start + 1)
        names.append("".join(pieces[start:end]))
        start = end + 1
    return names if sum(map(is_name, names)) > 1 else []
