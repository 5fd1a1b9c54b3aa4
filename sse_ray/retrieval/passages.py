"""Searching passages by their words and their meaning together. An encoder can hardly tell CYP2C9 from CYP2C19."""

import math
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa
from tantivy import Document, Filter, Index, Occur, Query, SchemaBuilder, TextAnalyzerBuilder, Tokenizer

from sse_ray.domain import Passage
from sse_ray.knowledge.arrays import map_table, save_table
from sse_ray.retrieval.encoder import Encoder, Vectors
from sse_ray.retrieval.vectors import PASSAGES, VectorFile, encode_missing
from sse_ray.storage import cached, content_digest, digest

LAYOUT_VERSION = 1
"""Part of the cache key. Raise it when what is prepared changes."""
LEXICAL_HITS = 200
SYMBOL_WEIGHT = 3
SYMBOL, HYPHENATED_SYMBOL = re.compile(r"\b(?:[A-Z]{2}|[^\W\d]+\d)\w*"), re.compile(r"\b([A-Za-z]+)-(\d\w*)")
QUESTION_WORDS = ["which", "what", "who", "how", "does", "do", "did", "name", "list", "tell", "me", "please"]
ANALYZER = (
    TextAnalyzerBuilder(Tokenizer.simple())
    .filter(Filter.stopword("english"))  # Before the case is lost, so that the gene WAS is kept.
    .filter(Filter.lowercase())
    .filter(Filter.custom_stopword(QUESTION_WORDS))
    .filter(Filter.ascii_fold())
    .filter(Filter.stemmer("english"))
    .build()
)
SCHEMA = (
    SchemaBuilder()
    .add_text_field("text", tokenizer_name="words", index_option="freq")
    .add_unsigned_field("row", fast=True)
    .build()
)


@dataclass(frozen=True)
class PassageSearch:
    passage: Callable[[int], Passage]
    words: Index
    vectors: Vectors
    """(passages, width)"""
    encoder: Encoder

    def __post_init__(self) -> None:
        self.words.config_reader("manual")  # By default, a thread would watch for changes.

    def __call__(self, text: str, most: int, held: Collection[Passage] = ()) -> tuple[Passage, ...]:
        """The best passages not yet `held`, by cosine plus the share of the text's rare words that they have."""
        scores = self.vectors @ self.encoder.encode([text])[0].astype(np.float32)
        rows, shares = self._by_words(text)
        scores[rows] += shares
        count = min(most + len(held), len(scores))
        best = sorted(np.argpartition(-scores, count - 1)[:count].tolist(), key=lambda row: (-scores[row], row))
        return tuple(passage for passage in map(self.passage, best) if passage not in held)[:most]

    def _by_words(self, text: str) -> tuple[list[int], list[float]]:
        """BM25, over what a passage of average length would score if it had each word once."""
        text, searcher = _with_joined_symbols(text), self.words.searcher()
        weights = dict.fromkeys(ANALYZER.analyze(text), 1)
        weights |= dict.fromkeys(ANALYZER.analyze(" ".join(SYMBOL.findall(text))), SYMBOL_WEIGHT)
        terms, whole = [], 0.0
        for word, weight in weights.items():
            terms.append((Occur.Should, Query.boost_query(Query.term_query(SCHEMA, "text", word, "freq"), weight)))
            whole += weight * math.log((searcher.num_docs + 1) / (searcher.doc_freq("text", word) + 0.5))
        hits = searcher.search(Query.boolean_query(terms), LEXICAL_HITS, count=False).hits
        rows = searcher.fast_field_values("row", [address for _, address in hits])
        return [int(row or 0) for row in rows], [score / whole for score, _ in hits]


class Corpus:
    """The passages that `passages=` names, prepared in the cache. The processes of a node map one copy."""

    def __init__(self, source: Path, encoder: Encoder) -> None:
        def prepare(folder: Path) -> None:
            from sse_ray.knowledge.formats.passages import read_passages

            passages = read_passages(source)
            columns = (pa.array(column, pa.large_string()) for column in zip(*passages, strict=True))
            save_table(folder / "passages.arrow", pa.table(list(columns), Passage._fields))
            _index_words(passages, folder)

        self.fingerprint, self._encoder = digest(LAYOUT_VERSION, content_digest(source)), encoder
        self._folder = cached("passages", self.fingerprint, prepare)
        self._table = map_table(self._folder / "passages.arrow")

    def file(self, kind: int = PASSAGES) -> VectorFile:
        return VectorFile.named((self.fingerprint, self._encoder.fingerprint), kind, range(len(self._table)))

    def encode(self, block: range) -> bytes:
        return self._encoder.encode_once([self._passage(row).whole for row in block]).astype(np.float32).tobytes()

    @cached_property
    def search(self) -> PassageSearch:
        encode_missing([self.file()], self.encode)
        return PassageSearch(self._passage, Index.open(str(self._folder)), self.file().mapped(), self._encoder)

    def _passage(self, row: int) -> Passage:
        return Passage(*(column[row].as_py() for column in self._table.columns))


@lru_cache(256)
def search_among(texts: tuple[str, ...], encoder: Encoder) -> PassageSearch:
    """For the few passages that come with a question. Each is cited by its place among them."""
    passages = [Passage(str(number), text) for number, text in enumerate(texts, 1)]
    return PassageSearch(passages.__getitem__, _index_words(passages), encoder.encode(texts), encoder)


def _index_words(passages: Iterable[Passage], folder: Path | None = None) -> Index:
    index = Index(SCHEMA, str(folder) if folder else None)
    index.register_tokenizer("words", ANALYZER)
    with index.writer(num_threads=1) as writer:  # With one thread, ties fall the same way on every machine.
        for row, passage in enumerate(passages):
            document = Document(text=_with_joined_symbols(passage.whole))
            document.add_unsigned("row", row)
            writer.add_document(document)
    return index


def _with_joined_symbols(text: str) -> str:
    """IL-6 is also written IL6."""
    return " ".join([text, *map("".join, HYPHENATED_SYMBOL.findall(text))])
