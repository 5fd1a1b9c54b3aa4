import json

import pytest

from sse_ray.domain import Cardinality
from sse_ray.errors import InputError
from sse_ray.questions.drawing import draw_questions
from sse_ray.questions.matching import score_answers
from sse_ray.questions.readers import read_questions
from sse_ray.questions.settings import MatchingSettings, SplitSettings
from sse_ray.questions.splits import split
from tests.samples import question, world_of

EXACT = MatchingSettings(threshold=1)
GOLD = question("", "Gout (disease)", "asthma ", "CYP2C9", "Anemia")
RECORDS = [
    {"question": "Which drugs treat gout?", "answers": ["1,2-diol", "t(9;22)"]},
    {"question": "Name a gene.", "answers": ["NA"]},
]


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
def test_an_hle_value_keeps_its_numbers_and_signs(tmp_path, gold, right, wrong):
    (tmp_path / "hle.json").write_text(json.dumps({"question": "What?", "answer": gold, "answer_type": "exactMatch"}))
    (asked,) = read_questions(tmp_path / "hle.json")
    assert [score_answers([each], asked, MatchingSettings()).precision for each in (right, wrong)] == [1, 0]


def test_of_medhop_s_candidates_only_the_answer_is_right(shared):
    for asked in read_questions(shared / "data" / "medhop.json.gz"):
        candidates = asked.request.text.rstrip("?").split(": ")[1].split(", ")
        assert (
            tuple(each for each in candidates if score_answers([each], asked, MatchingSettings()).precision)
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
def test_marks_worked_by_hand(predictions, expected):
    assert score_answers(predictions, GOLD, EXACT) == pytest.approx(expected)


def test_one_answer_is_marked_on_the_first_prediction():
    one = question("", "gout", "asthma", cardinality=Cardinality.ONE)
    assert (score_answers(["gout", "flu"], one, EXACT), score_answers(["flu", "gout"], one, EXACT)) == (
        (1, 1, 1, 1),
        (0, 0, 0, 0),
    )


def test_a_near_name_is_right_unless_it_names_another_entity():
    gold, near = question("", "type 2 diabetes mellitus"), ["diabetes mellitus, type 2"]
    assert score_answers([*near, "flu"], gold, MatchingSettings()) == pytest.approx((1 / 2, 1, 2 / 3, 0))
    assert score_answers(near, gold, MatchingSettings(), names_an_entity=lambda key: True).precision == 0


@pytest.mark.parametrize("seed", range(3))
def test_splits_share_no_bridge_and_no_question_and_keep_pairs_together(generated, seed):
    questions = draw_questions(world_of(graph=str(generated)).linker, 600, seed)
    parts = split(questions, SplitSettings(), seed)
    assert parts == split(questions, SplitSettings(), seed)
    assert 0.2 < len(parts.held_out) / len(questions) < 0.4
    for feature in ("cluster", "key"):
        train, validation, held_out = ({getattr(each, feature) for each in part} for part in parts)
        assert not (train & held_out or train & validation or validation & held_out)
    assert all({each.partner for each in part} == {each.id for each in part} for part in parts)
    assert len({each.pattern for each in split(questions, SplitSettings(max_train=12), seed).train}) == 6
