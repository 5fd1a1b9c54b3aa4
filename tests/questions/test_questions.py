import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sse_ray.config import load_config
from sse_ray.domain import Cardinality
from sse_ray.errors import InputError
from sse_ray.questions.cells import answers_in
from sse_ray.questions.drawing import draw_questions
from sse_ray.questions.matching import match_answers, names_entity, score_answers
from sse_ray.questions.readers import read_questions
from sse_ray.questions.settings import MatchingSettings, SplitSettings
from sse_ray.questions.splits import split
from tests.samples import env_of, question

EXACT, COSINE = MatchingSettings(), MatchingSettings(threshold=0.9)
GOLD = question("", "Gout (disease)", "asthma ", "CYP2C9", "Anemia")
GRAPH = """head,head_type,relation,tail,tail_type,tail_id
Insulin,drug,targets,INS,gene,3630
Lapatinib,drug,targets,ERBB2,gene,2064
Oseltamivir,drug,targets,NEU1,gene,4758
Celecoxib,drug,targets,PTGS2,gene,5743
Celecoxib,drug,targets,COX2,gene,4513
Insulin,drug,treats,"diabetes mellitus, type 2",disease,MONDO:5148
"""
RECORDS = [
    {"question": "Which drugs treat gout?", "answers": ["1,2-diol", "t(9;22)"]},
    {"question": "Name a gene.", "answers": ["NA"]},
]


@pytest.fixture(scope="module")
def linker(tmp_path_factory):
    folder = tmp_path_factory.mktemp("genes")
    (folder / "graph.csv").write_text(GRAPH)
    (folder / "aliases.csv").write_text("name,alias\nERBB2,HER2\nERBB2,NEU\nNEU1,NEU\nPTGS2,COX2\nINS,insulin\n")
    return env_of(graph=str(folder / "graph.csv"), aliases=str(folder / "aliases.csv")).linker


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("q.json", json.dumps(RECORDS, indent=1)),
        ("q.jsonl", "\ufeff" + "\r\n\r\n".join(map(json.dumps, RECORDS))),
        ("q.csv", 'Question,Answers\nWhich drugs treat gout?,"1,2-diol | t(9;22)"\nName a gene.,NA\n'),
        ("q.csv", 'question,answer\nWhich drugs treat gout?,"1,2-diol; t(9;22)"\nName a gene.,NA\n'),
        ("q.tsv", "question\tanswers\nWhich drugs treat gout?\t['1,2-diol', 't(9;22)']\nName a gene.\t[\"NA\"]\n"),
        (
            "q.tsv",
            "question\tanswer\nWhich drugs treat gout?\t1,2-diol\nName a gene.\tNA\nWhich drugs treat gout?\tt(9;22)\n",
        ),
    ],
)
def test_plain_questions_read_the_same_in_every_form(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8")
    assert [(each.request.text, each.answers, each.cardinality) for each in read_questions(tmp_path / name)] == [
        ("Which drugs treat gout?", ("1,2-diol", "t(9;22)"), "all"),
        ("Name a gene.", ("NA",), "one"),
    ]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("q.csv", "question,answers\nA?,x\nB?,\n", "row 3: no answer"),
        ("q.jsonl", '{"question": "A?", "answers": ["x"]}\n{"question": oops}', "line 2: not JSON"),
        ("q.json", '[{"answers": ["x"]}]', "row 1: no field 'question'"),
        ("q.json", "[]", "no questions"),
        ("q.json", '{"question": null, "answers": "x"}', "row 1: the question is empty"),
        pytest.param("q.json", "[" * 200_000, "nested too deeply", id="deep"),
        ("q.json", '{"question": "A\\ud83d?", "answers": "x"}', "invalid Unicode"),
        pytest.param("q.csv", "question,answers\nA?," + "x" * 20_000_000, "a row is longer than 8 MB", id="huge"),
        ("q.csv", 'question,answers\nA?,x\nB?,"y|z\nC?,x\n', "row 3: the quote before 'y"),
        ("q.csv", 'question,answers,note\nA?,x,"ok\nB?,y,fine\n', "row 2: the quote"),
        ("q.csv", "question,answers\nA?,['a' 'b' ... 'z']\n", "row 2: .* cut short"),
        ("q.csv", "question,answers,cardinality\nA?,x,some\n", "row 2: cardinality must be one, all or a number"),
    ],
)
def test_a_faulty_question_is_refused_with_its_row(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_questions(tmp_path / name)


def test_hle_keeps_biology_questions_that_have_no_image(tmp_path):
    base = {
        "question": "Which?",
        "answer": "B",
        "answer_type": "multipleChoice",
        "category": "Biology/Medicine",
        "image": "",
    }
    (tmp_path / "hle.json").write_text(json.dumps([base, base | {"category": "Math"}, base | {"image": "data:"}]))
    assert [(each.answers, each.pattern) for each in read_questions(tmp_path / "hle.json")] == [
        (("B",), "HLE multipleChoice")
    ]


@pytest.mark.parametrize(
    ("gold", "right", "wrong"),
    [
        ("-70 mV", "\u221270mV.", "70 mV"),
        ("<0.05", "< 0.05", ">0.05"),
        ("1.5", "1.5.", "1/5"),
        ("12.5 mM", "12.5mM", "12.6 mM"),
        ("(2,1,4)-(1,5)", "(2, 1, 4) - (1, 5)", "(2,1,4)-(1,3)"),
        ("IL-6", "IL6", "IL-8"),
    ],
)
def test_an_hle_value_keeps_its_numbers_and_signs(tmp_path, linker, gold, right, wrong):
    (tmp_path / "hle.json").write_text(json.dumps({"question": "What?", "answer": gold, "answer_type": "exactMatch"}))
    (asked,) = read_questions(tmp_path / "hle.json")
    assert [score_answers([each], asked, COSINE, linker).precision for each in (right, wrong)] == [1, 0]


def test_of_medhop_s_candidates_only_the_answer_is_right(shared, linker):
    for asked in read_questions(shared / "data" / "medhop.json.gz"):
        candidates = asked.request.text.rstrip("?").split(": ")[1].split(", ")
        assert (
            tuple(each for each in candidates if score_answers([each], asked, COSINE, linker).precision)
            == asked.answers
        )


def test_real_benchmarks_are_read_and_a_question_never_holds_its_partner(shared):
    biohopr, medhop = (read_questions(shared / "data" / name) for name in ("biohopr.json.gz", "medhop.json.gz"))
    assert (len(biohopr), len(medhop), len(medhop[0].request.passages)) == (4 * 1796, 11, 47)
    near, far = biohopr[:2]
    assert (near.partner, far.partner) == (far.id, near.id)
    assert near.chain[0][1] not in repr(far.request)


@pytest.mark.parametrize(
    ("predictions", "expected"),
    [
        ([], (0, 0, 0, 0)),
        (["", "  "], (0, 0, 0, 0)),
        (["gout ", "Asthma (disease)"], (1, 1 / 2, 2 / 3, 1)),
        (["gout", "GOUT", "gout", "flu"], (1 / 2, 1 / 4, 1 / 3, 1 / 2)),
    ],
)
def test_scores_worked_by_hand(linker, predictions, expected):
    assert score_answers(predictions, GOLD, EXACT, linker) == pytest.approx(expected)


def test_one_answer_is_scored_on_the_first_prediction(linker):
    one = question("", "gout", "asthma", cardinality=Cardinality.ONE)
    assert (score_answers(["gout", "flu"], one, EXACT, linker), score_answers(["flu", "gout"], one, EXACT, linker)) == (
        (1, 1, 1, 1),
        (0, 0, 0, 0),
    )


def test_under_the_cosine_rule_a_near_name_is_right_unless_it_names_another_entity(linker):
    gold, near = question("", "type 2 diabetes mellitus"), ["diabetes mellitus, type 2"]
    assert score_answers([*near, "flu"], gold, COSINE, linker) == pytest.approx((1 / 2, 1, 2 / 3, 0))
    assert score_answers(near, gold, COSINE, linker, strict=True).precision == 0


@pytest.mark.parametrize(
    ("gold", "said", "precision", "recall", "missed", "extra"),
    [
        ("HER2", "ERBB2", 1, 1, "", ""),
        ("ERBB2", "her2", 1, 1, "", ""),
        ("2064|MONDO:5148", "ERBB2|diabetes mellitus, type 2", 1, 1, "", ""),
        ("HER2|ERBB2|INS", "ERBB2", 1, 1 / 2, "INS", ""),  # Two spellings of one gold answer,
        ("ERBB2", "HER2|ERBB2|INS", 1 / 2, 1, "", "INS"),  # and of one prediction.
        ("NEU", "ERBB2|NEU1", 1 / 2, 1, "", "NEU1"),  # An alias of two genes is one answer,
        ("ERBB2|NEU1", "NEU", 1, 1 / 2, "NEU1", ""),
        ("NEU|ERBB2", "ERBB2|NEU1", 1, 1, "", ""),  # and takes the one that is left.
        ("ERBB2|NEU1", "NEU|ERBB2", 1, 1, "", ""),
        ("COX2", "PTGS2", 0, 0, "COX2", "PTGS2"),  # Within a type, a name comes before an alias.
        ("insulin", "INS", 1, 1, "", ""),
        ("insulin|INS", "INS|Insulin", 1, 1, "", ""),
        ("INS", "Insulin", 0, 0, "INS", "Insulin"),
        (
            "increased cortisol level",
            "decreased cortisol level",
            0,
            0,
            "increased cortisol level",
            "decreased cortisol level",
        ),
        ("CYP3A4", "CYP3A5", 0, 0, "CYP3A4", "CYP3A5"),
    ],
)
def test_by_default_an_answer_is_right_by_name_alias_or_id(linker, gold, said, precision, recall, missed, extra):
    matched = match_answers(said.split("|"), question("", *gold.split("|")), MatchingSettings(), linker)
    assert (*matched.scores[:2], "|".join(matched.missed), "|".join(matched.extra)) == (
        precision,
        recall,
        missed,
        extra,
    )


def read(tmp_path, linker, text, name="q.csv"):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return read_questions(tmp_path / name, lambda name: names_entity(name, linker))


@pytest.mark.parametrize(
    "form",
    [
        *(json.dumps, repr, lambda names: repr(tuple(names)), lambda names: json.dumps(names, indent=1)),
        *(
            lambda names: str(np.array(names)),
            lambda names: repr(np.array(names)),
            lambda names: repr(list(np.array(names))),
        ),
        lambda names: repr(np.array(names, dtype=object)),
        lambda names: f"c({json.dumps(names)[1:-1]})",
        lambda names: f"list({json.dumps(names)[1:-1]}, NA)",
    ],
)
@given(names=st.lists(st.text("abé1 ,;|'\"\\[]()", min_size=1).map(lambda name: f"x{name}x"), min_size=1, max_size=12))
def test_a_list_is_read_however_it_was_printed(form, names):
    assert answers_in(form(names), lambda name: True) == tuple(names)


@pytest.mark.parametrize(
    ("cell", "answers"),
    [
        ("HER2, INS,NEU1", ("HER2", "INS", "NEU1")),
        ("INS, diabetes mellitus, type 2, and Lapatinib", ("INS", "diabetes mellitus, type 2", "Lapatinib")),
        ("diabetes mellitus, type 2", ("diabetes mellitus, type 2",)),
        ("INS, congenital", ("INS, congenital",)),
        ("INS, Foo, 1,2-diol or NEU1", ("INS", "Foo", "1,2-diol", "NEU1")),
        ("INS, NEU1; and Foo", ("INS", "NEU1", "Foo")),
        ("INS, NEU1|HER2", ("INS, NEU1", "HER2")),
        ("1. INS\n2. NEU1 / HER2", ("INS", "NEU1", "HER2")),
        ("[Foo; Bar]", ("Foo", "Bar")),
        ("c(2064, 3630)", ("2064", "3630")),
        (repr(list(np.array([2064, 3630]))), ("2064", "3630")),
        ("[INS, NEU1]", ("INS", "NEU1")),
        ('{"diabetes mellitus, type 2",INS,"a b"}', ("diabetes mellitus, type 2", "INS", "a b")),
        ("{INS,NEU1}", ("INS", "NEU1")),
        ("[Foo,Bar, 1,2-diol]", ("Foo", "Bar", "1,2-diol")),
        ("[2064 3630]", ("2064", "3630")),
        ("[18F]FDG", ("[18F]FDG",)),
    ],
)
def test_commas_cut_only_between_names_of_entities(linker, cell, answers):
    assert answers_in(cell, lambda name: names_entity(name, linker)) == answers


def test_a_plain_file_keeps_its_ids_and_columns_whatever_they_are_called(tmp_path, linker):
    text = 'ID,Query,answer,answer_type,category\n007,Which gene?,2064,list,drug\nQ2,How many?,"1,200",n,\n'
    assert [(each.id, each.answers, each.literal, each.columns) for each in read(tmp_path, linker, text)] == [
        ("007", ("2064",), False, {"answer_type": "list", "category": "drug"}),
        ("Q2", ("1200",), True, {"answer_type": "n", "category": ""}),
    ]
    shared_id = read(tmp_path, linker, "id,question,answer\n1,A?,x\n1,B?,y\n")
    assert [(each.id, each.columns) for each in shared_id] == [("2", {"id": "1"}), ("3", {"id": "1"})]


@pytest.mark.parametrize("dtype", ["str", "object", "category"])
@pytest.mark.parametrize("gather", ["unique", frozenset])
def test_answers_that_pandas_gathered_are_a_list(tmp_path, dtype, gather):
    answers = pd.Series(["INS", "a, b"], dtype=dtype)
    cell = answers.unique() if gather == "unique" else gather(answers)
    frame = pd.DataFrame([{"question": "Which?", "answers": cell}])
    frame.to_csv(tmp_path / "q.csv")
    for source in (frame, tmp_path / "q.csv"):
        (asked,) = read_questions(Path(load_config({"questions": source}).questions))
        assert sorted(asked.answers) == ["INS", "a, b"]


def test_no_list_of_a_json_file_is_dropped(tmp_path, linker):
    splits = read(tmp_path, linker, json.dumps({"train": RECORDS[:1], "test": RECORDS[1:]}), "q.json")
    (boxed,) = read(tmp_path, linker, json.dumps({"question": ["Which?"], "answers": ["INS", "NEU1"]}), "q.json")
    assert [asked.answers for asked in (*splits, boxed)] == [("1,2-diol", "t(9;22)"), ("NA",), ("INS", "NEU1")]


def test_rs_missing_values_are_empty_cells(tmp_path, linker):
    first, second = read(tmp_path, linker, "question,answer,cardinality,bridge\nName a gene,NA,NA,NA\nB?,x,NA,NA")
    assert (first.answers, first.cardinality, first.cluster == second.cluster) == (("NA",), "one", False)


@pytest.mark.parametrize(("yes", "no"), [("1", "0"), ("Y", "N"), ("WAHR", "FALSCH"), ('"Yes, it does"', "No.")])
def test_yes_and_no_as_tables_spell_them(tmp_path, linker, yes, no):
    questions = read(tmp_path, linker, f"question,answer\nDoes A bind B?,{yes}\nIs C a gene?,{no}\nWhich gene?,N")
    scores = [
        [score_answers([said], asked, EXACT, linker).f1 for asked in questions] for said in ("yes", "not recorded")
    ]
    assert scores == [[1, 0, 0], [0, 1, 0]]


@pytest.mark.parametrize(
    "text", ["Can you tell me how many drugs treat gout?", "Can you count the genes?", "List the total number of genes"]
)
def test_a_count_of_one_is_no_yes(tmp_path, linker, text):
    (question,) = read(tmp_path, linker, f"question,answer\n{text},1")
    assert (question.answers, question.literal) == (("1",), True)


def test_an_id_is_no_count_because_a_name_holds_that_word(tmp_path, linker):
    text = "question,answer\nWhich genes raise platelet count?,2064\nWhat is the number of genes?,2064"
    assert [score_answers(["ERBB2"], asked, EXACT, linker).f1 for asked in read(tmp_path, linker, text)] == [1, 0]


def test_only_a_question_that_asks_for_one_answer_is_scored_on_one(tmp_path, linker):
    one = ["Name a drug.", "Can you give me one gene?", "What is a treatment for gout?", "Which one is it?"]
    every = ["Give me a list of drugs.", "For a patient with gout: which drugs?", "Which vitamin A drugs help?"]
    questions = read(tmp_path, linker, "question,answer\n" + "".join(f"{text},x\n" for text in one + every))
    assert [question.request.text for question in questions if question.cardinality == "one"] == one


def test_what_pandas_writes_is_read_as_the_frame_is(tmp_path):
    frame = pd.DataFrame(RECORDS).assign(cardinality=[2, None])
    frame["answers"] = frame["answers"].map(np.array)
    for suffix in ("csv", "json", "parquet"):
        getattr(frame, f"to_{suffix}")(tmp_path / f"q.{suffix}")
    for orient in ("index", "split", "table"):
        frame.to_json(tmp_path / f"{orient}.json", orient=orient)
    for source in (frame, *tmp_path.iterdir()):
        questions = read_questions(Path(load_config({"questions": source}).questions))
        assert [(each.answers, each.limit) for each in questions] == [(("1,2-diol", "t(9;22)"), 2), (("NA",), None)]


@pytest.mark.parametrize("seed", range(3))
def test_splits_share_no_bridge_and_no_question_and_keep_pairs_together(generated, seed):
    questions = draw_questions(env_of(graph=str(generated)).linker, 600, seed)
    parts = split(questions, SplitSettings(), seed)
    assert parts == split(questions, SplitSettings(), seed)
    assert 0.2 < len(parts.held_out) / len(questions) < 0.4
    for feature in ("cluster", "key"):
        train, validation, held_out = ({getattr(each, feature) for each in part} for part in parts)
        assert not (train & held_out or train & validation or validation & held_out)
    assert all({each.partner for each in part} == {each.id for each in part} for part in parts)
    assert len({each.pattern for each in split(questions, SplitSettings(max_train=12), seed).train}) == 6
