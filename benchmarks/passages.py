"""Searching 100,000 abstracts. They are generated, and their vectors are random, which a search takes as long over."""

import json
import time
from pathlib import Path
from typing import Any

import numpy as np

from sse_ray.config import load_config
from sse_ray.retrieval.encoder import encoder_named
from sse_ray.retrieval.passages import Corpus

ABSTRACTS, WORDS, VOCABULARY, GENES, QUERIES = 100_000, 200, 200_000, 20_000, 500


def texts(count: int, length: int, dice: np.random.Generator) -> list[str]:
    """Words follow Zipf's law, so a few are in nearly every abstract. Each text also names a gene."""
    vocabulary = np.array(["".join(word) for word in dice.choice(list("bcdfghklmnprtvaiou"), (VOCABULARY, 7))], object)
    shares = 1 / np.arange(1, VOCABULARY + 1)
    words = vocabulary[np.random.default_rng(length).choice(VOCABULARY, (count, length), p=shares / shares.sum())]
    return [f"{' '.join(row)} ZNF{number % GENES}" for number, row in enumerate(words)]


def measure(scratch: Path) -> dict[str, Any]:
    abstracts, queries = (texts(*shape, np.random.default_rng(0)) for shape in ((ABSTRACTS, WORDS), (QUERIES, 12)))
    file = scratch / "abstracts.jsonl"
    file.write_text("\n".join(json.dumps({"pmid": number, "abstract": text}) for number, text in enumerate(abstracts)))
    encoder, start = encoder_named(load_config().retrieval.encoder), time.perf_counter()
    corpus = Corpus(file, encoder)
    prepare_s, width = time.perf_counter() - start, encoder.encode(queries).shape[1]  # The encoder remembers them.
    for block in (vectors := corpus.file()).missing():
        rows = np.random.default_rng(block.start).standard_normal((len(block), width), np.float32)
        vectors.write(block, (rows / np.linalg.norm(rows, axis=1, keepdims=True)).tobytes())
    times = []
    for query in [queries[0], *queries]:
        start = time.perf_counter()
        assert len(corpus.search(query, 5)) == 5
        times.append(1000 * (time.perf_counter() - start))
    median, p99 = np.percentile(times[1:], [50, 99])
    return {"abstracts": ABSTRACTS, "prepare_s": prepare_s, "first_ms": times[0], "median_ms": median, "p99_ms": p99}
