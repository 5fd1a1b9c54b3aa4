import gzip
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sse_ray
from sse_ray.agent.environment import fingerprints
from sse_ray.agent.prose import prose
from sse_ray.config import load_config
from sse_ray.domain import MAX_PASSAGE, Passage
from sse_ray.errors import InputError
from sse_ray.knowledge.formats.passages import read_passages
from sse_ray.memory.memory import Memory
from sse_ray.retrieval import vectors
from sse_ray.retrieval.encoder import encoder_named
from sse_ray.retrieval.passages import Corpus, search_among

ENCODER = encoder_named(load_config().retrieval.encoder)
FRAME = pd.DataFrame(
    {"PMID": [11, 12, None], "Title": ["Gout", "Only a title", None], "Abstract": ["Urate.", None, None]}
)
LITERATURE = {
    "201": "Salbutamol relieved asthma within minutes.",
    "202": "Propranolol was given by mistake in bronchitis, with harm.",
    "203": "Zanubrutinib prolongs survival in Waldenstrom macroglobulinemia.",
    "204": "Montelukast is an effective treatment for asthma.",
    "205": "Ibuprofen was sold out in the spring.",
}


@pytest.fixture(scope="module")
def literature(tmp_path_factory):
    file = tmp_path_factory.mktemp("literature") / "abstracts.jsonl"
    file.write_text("\n".join(json.dumps({"pmid": code, "abstract": text}) for code, text in LITERATURE.items()))
    return file


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.jsonl", lambda file: FRAME.to_json(file, orient="records", lines=True)),
        ("a.jsonl.gz", lambda file: FRAME.to_json(file, orient="records", lines=True)),
        ("a.json", FRAME.to_json),
        ("a.parquet", FRAME.to_parquet),
        ("a.csv", FRAME.to_csv),
    ],
)
def test_abstracts_read_the_same_however_pandas_saves_them(tmp_path, name, save):
    save(tmp_path / name)
    assert read_passages(tmp_path / name) == [("11", "Urate.", "Gout"), ("12", "Only a title", "")]


def test_a_folder_gives_its_texts_and_its_records(tmp_path):
    for name in ("2024", ".ipynb_checkpoints"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "PMC1.2.txt").write_text("Two\r\nlines.", "utf-16")
    (tmp_path / "figure.png").write_bytes(b"\x89PNG")
    (tmp_path / "more.jsonl.gz").write_bytes(gzip.compress(b'{"text": "No id."}\n\n'))
    pd.DataFrame({"_id": ["x", "x"], "text": [["Aim.", "Result."]] * 2}).to_parquet(tmp_path / "part.parquet")
    assert [passage[:2] for passage in read_passages(tmp_path)] == [
        ("2024/PMC1.2", "Two lines."),
        ("more.jsonl.gz:1", "No id."),
        ("x", "Aim. Result."),
    ]


@given(sizes=st.lists(st.integers(1, 2500), min_size=1, max_size=6), gap=st.sampled_from([". ", " ", "\n\n"]))
def test_a_long_text_is_cut_into_passages_and_loses_nothing(tmp_path_factory, sizes, gap):
    text = gap.join("".join(f"{at}x{place}" for place in range(size))[:size] for at, size in enumerate(sizes))
    (folder := tmp_path_factory.mktemp("long")).joinpath("paper.txt").write_text(text)
    pieces = [passage.text for passage in read_passages(folder)]
    assert max(map(len, pieces)) <= MAX_PASSAGE
    assert "".join("".join(pieces).split()) == "".join(text.split())


@pytest.mark.parametrize(
    ("content", "message"),
    [(b'{"pmid": 1, "words": "a"}', "expected records with an abstract"), (b'{"text": "a"}\n{"te', "line 2: not JSON")],
)
def test_a_file_that_holds_no_abstracts_is_refused(tmp_path, clinic, content, message):
    (tmp_path / "a.jsonl").write_bytes(content)
    with pytest.raises(InputError, match=message):
        sse_ray.load(**clinic, passages=tmp_path / "a.jsonl")


def test_a_symbol_is_found_by_its_letters_and_a_paraphrase_by_its_meaning():
    symbols = ["CYP2C8", "CYP2C9", "CYP2C18", "CYP2C19", "IL-6", "IL-16", "WAS"]
    texts = (
        *(f"We sequenced a cohort, and saw that its outcomes varied with {symbol}." for symbol in symbols),
        *(f"The drugs that CYP2C{number} metabolises were listed." for number in range(20, 30)),
        "Aspirin lowers mortality after myocardial infarction.",
    )
    search = search_among(texts, ENCODER)
    for number, symbol in enumerate(symbols, 1):
        assert search(f"Which drugs does {symbol.replace('-', '')} metabolise?", 1)[0].id == str(number)
    first, second = search("heart attack survival", 2)
    assert (first.text, search("heart attack survival", 1, [first])) == (texts[-1], (second,))
    assert len(search("?", 99)) == len(texts)


def test_passages_are_encoded_once_and_from_the_blocks_that_were_stored(literature, tmp_path, monkeypatch):
    monkeypatch.setenv("SSE_RAY_CACHE", str(tmp_path))
    monkeypatch.setattr(vectors, "BLOCK", 2)
    file = Corpus(literature, ENCODER).file()
    file.write(range(2, 4), marked := np.zeros((2, 384), np.float32).tobytes())
    assert Corpus(literature, ENCODER).search("asthma relief", 1) == (Passage("201", LITERATURE["201"]),)
    assert (file.missing(), file.read(range(2, 4))) == ([], marked)


def test_rules_show_passages_beside_an_answer_and_read_no_fact_from_them(clinic, literature):
    agent = sse_ray.load(**clinic, passages=literature, retrieval={"triplets": 2})
    answer = agent.ask("Which drugs treat asthma?")
    assert {item.name: (item.support, item.passages) for item in answer.answers} == {
        "Salbutamol": ("graph", ["201"]),
        "Budesonide": ("graph", []),
    }
    assert {passage.id for passage in answer.passages} == {"201", "204"}
    assert f"[204] {LITERATURE['204']}" in "\n".join(prose(answer))
    for question, status, first in [
        ("Which drugs treat bronchitis?", "not_found", "202"),
        ("Which drugs treat Waldenstrom macroglobulinemia?", "not_found", "203"),
        ("Why did zanubrutinib prolong survival?", "declined", "203"),
    ]:
        answer = agent.ask(question)
        assert (answer.status, answer.answers, first in [one.id for one in answer.passages]) == (status, [], True)


@pytest.mark.parametrize(
    "shut", [{"policy": "none"}, {"policy": "template"}, {"retrieval": {"retriever": "closed_book"}}]
)
def test_only_an_action_that_includes_the_graph_searches_the_passages(clinic, literature, shut):
    assert sse_ray.load(**clinic, passages=literature, **shut).ask("Which drugs treat asthma?").passages == []


def test_a_passage_backs_a_models_answer_only_if_it_names_the_questions_entity_too(
    clinic, literature, provider, tmp_path
):
    agent = sse_ray.load(**clinic, passages=literature, **provider.settings(tmp_path))
    named = {"groups": [], "names": ["Montelukast", "Ibuprofen", "Propranolol"]}
    provider.script = lambda form, data, body: named if form == "Answers" else None
    answer = agent.ask("Which drugs treat asthma?")
    supports = [(item.name, item.support, item.passages) for item in answer.answers]
    assert supports == [("Montelukast", "passage", ["204"]), ("Ibuprofen", "model", [])]


def test_the_passages_count_in_what_made_a_tree(clinic, literature, tmp_path):
    (tmp_path / "a.txt").write_text("Other words.")
    made_by = [
        fingerprints(load_config(clinic, {"passages": source}), Memory()) for source in (None, literature, tmp_path)
    ]
    assert len(set(map(str, made_by))) == 3
