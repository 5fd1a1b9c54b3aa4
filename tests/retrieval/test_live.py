"""`retrieval.retriever=MODULE:NAME`, with the shipped example."""

import pickle
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sse_ray
from sse_ray.config import load_config
from sse_ray.domain import Action, Entity, FixedPolicy, Triplet
from sse_ray.errors import InputError, PluginError
from sse_ray.rollout.episodes import attempt, find_lesson
from sse_ray.rollout.growing import Branching, grow_tree
from tests.samples import question

EXAMPLE = {"retrieval": {"retriever": "sqlite_retriever:edges"}}
ASK = "Which drugs treat asthma?"


def fact(head, relation, tail, types=("drug", "disease"), **attributes):
    return Triplet(Entity(head, "", types[0]), relation, Entity(tail, "", types[1]), attributes=attributes)


def returning(*triplets):
    return {"retrieval": {"retriever": lambda entities, relation: triplets}}


@pytest.fixture
def database(generated, tmp_path, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2] / "examples")
    monkeypatch.setenv("EDGES_DB", str(tmp_path / "edges.db"))
    with closing(sqlite3.connect(tmp_path / "edges.db", isolation_level=None)) as connection:
        pd.read_csv(generated).to_sql("edges", connection, index=False)
        yield connection


@pytest.mark.parametrize("hidden", [0, 0.3])
def test_a_database_of_the_graphs_own_edges_gives_what_the_walk_gives(generated, database, hidden):
    walk, live = (sse_ray.load(graph=generated, hidden_edges=hidden, **own) for own in ({}, EXAMPLE))

    @given(first=st.integers(0, 20), second=st.integers(0, 20), form=st.integers(0, 4))
    def check(first, second, form):
        one, two = ({"entity": f"Syndrome {number}", "path": ["presents"]} for number in (first, second))
        query = [
            one | {"path": ["underlies", "contributes"]},
            {"or": [one, two], "path": ["presents"], "count": True},
            {"without": [one, two]},
            {"and": [one, {"every": "gene", "path": ["contributes"]}]},
            {"most": [one, {"every": "disease", "path": ["presents"]}]},
        ][form]
        expected, found = (agent.ask(query=query) for agent in (walk, live))
        assert (found.status, found.value) == (expected.status, expected.value)
        assert [(item.name, item.path_count) for item in found.answers] == [
            (item.name, item.path_count) for item in expected.answers
        ]

    check()


def test_edges_and_entities_that_the_file_lacks_are_answered_as_soon_as_they_are_added(generated, database):
    agent, query = (
        sse_ray.load(graph=generated, **EXAMPLE),
        {"entity": "Syndrome 1", "path": ["underlies", "contributes"]},
    )
    assert "Blue ears" not in [item.name for item in agent.ask(query=query).answers]
    rows = [
        ("gene", "NEW1", "underlies", "disease", "Syndrome 1"),
        ("gene", "NEW1", "contributes", "phenotype", "Blue ears"),
    ]
    database.executemany("INSERT INTO edges (head_type, head, relation, tail_type, tail) VALUES (?, ?, ?, ?, ?)", rows)
    (item,) = [item for item in agent.ask(query=query).answers if item.name == "Blue ears"]
    assert (item.support, [(edge.head, edge.relation, edge.tail) for edge in item.paths[0]]) == (
        "graph",
        [("NEW1", "underlies", "Syndrome 1"), ("NEW1", "contributes", "Blue ears")],
    )
    settings = pickle.loads(pickle.dumps(agent.env.settings))  # As a worker gets them.
    assert list(settings.retrieval.retriever.target([Entity("NEW1", "", "gene")], "underlies"))


def test_only_a_triplet_that_makes_the_step_backs_an_answer(clinic):
    own = returning(
        fact("Montelukast", "indication", "asthma", pmid=1),
        fact("asthma", "indication", "Montelukast", ("disease", "drug"), pmid=2),
        fact("Propranolol", "contraindication", "asthma"),
        fact("Metformin", "indication", "type 2 diabetes"),
        fact("ADRB2", "indication", "asthma", ("gene/protein", "disease")),
    )
    (item,) = sse_ray.load(**clinic, **own).ask(ASK).answers
    assert (item.name, item.path_count, item.paths[0][0].attributes) == ("Montelukast", 1, {"pmid": "1; 2"})


@pytest.mark.parametrize("missing", [None, float("nan"), pd.NA])
def test_a_missing_cell_is_no_id_no_source_and_no_name(clinic, missing):
    def pill(name):
        return Triplet(Entity(name, missing, "drug"), "indication", Entity("asthma", missing, "disease"), "", cells)

    cells = {"pmid": missing, "rank": 0}
    found = sse_ray.load(**clinic, **returning(pill("A"), pill("B"))).ask(ASK).answers
    assert [(item.id, item.paths[0][0].attributes) for item in found] == [(name, {"rank": "0"}) for name in "AB"]
    with pytest.raises(PluginError, match="an entity has no name"):
        sse_ray.load(**clinic, **returning(pill(missing))).ask(ASK)


def test_names_and_types_are_read_as_the_file_s_are(clinic):
    own = returning(fact("Pill ", "indication", " asthma", ("biolink:Drug", "DISEASE")))
    assert [item.name for item in sse_ray.load(**clinic, **own).ask(ASK).answers] == ["Pill"]


def test_a_relation_within_one_type_keeps_its_direction(tmp_path):
    (tmp_path / "g.csv").write_text("head_type,head,relation,tail_type,tail\ngene,A1,regulates,gene,B1\n")
    own = returning(fact("A1", "regulates", "DOWN", ("gene",) * 2), fact("UP", "regulates", "A1", ("gene",) * 2))
    agent = sse_ray.load(graph=tmp_path / "g.csv", **own)
    found = [
        [item.name for item in agent.ask(entity="A1", path=[step]).answers] for step in ("regulates", "~regulates")
    ]
    assert found == [["DOWN"], ["UP"]]


def test_a_triplet_with_no_ids_is_about_the_namesake_that_was_asked_about(tmp_path):
    rows = [f"drug,Pill,P,treats,disease,flu,{code}" for code in ("D1", "D2")]
    (tmp_path / "g.csv").write_text("\n".join(["head_type,head,head_id,relation,tail_type,tail,tail_id", *rows]))
    agent = sse_ray.load(graph=tmp_path / "g.csv", **returning(fact("Syrup", "treats", "flu")))
    assert [agent.ask(entity=code, path=["treats"]).total for code in ("D1", "D2")] == [1, 1]


def test_a_retriever_is_read_only_as_far_as_the_budget_and_then_gives_no_count(clinic):
    def endless(entities, relation):
        for number in range(100):
            yield fact(f"Pill {number}", relation, "asthma")
        pytest.fail("it was read to its end")

    answer = sse_ray.load(**clinic, retrieval={"retriever": endless, "max_edges": 7}).ask(
        "How many drugs treat asthma?"
    )
    assert (len(answer.answers), answer.value) == (7, None)


def test_a_question_that_fits_no_query_is_shown_the_retrievers_triplets(clinic, provider, tmp_path):
    own = returning(*(fact(f"Pill {number}", "indication", "asthma") for number in range(9)))
    start = {"mention": "asthma", "name": "asthma", "type": "disease", "path": []}
    provider.script = lambda form, data, body: (
        {"lookups": [start], "information_gap": "pills"} if form == "Task" else None
    )
    answer = sse_ray.load(**clinic, **own, **provider.settings(tmp_path)).ask("Any thoughts on asthma?")
    assert {(item.name[:4], item.support) for item in answer.answers} == {("Pill", "inferred")}


async def test_a_lesson_can_be_drawn_from_the_retrievers_own_triplets(clinic, provider, tmp_path):
    start = {"mention": "asthma", "name": "asthma", "type": "disease", "path": []}
    replies = {"Task": {"lookups": [start], "information_gap": "pills"}, "Verdict": {"verdict": "right"}}
    provider.script = lambda form, data, body: replies.get(form)
    own = returning(fact("Pill", "indication", "asthma"))
    env = sse_ray.load(**clinic, **own, **provider.settings(tmp_path)).env
    lesson = await find_lesson(env, question("Any thoughts on asthma?", "Pill"), load_config().matching)
    assert "Pill" in lesson.names


def offline(entities, relation):
    raise ConnectionError("the database is down\nand more")


async def test_one_that_raises_is_reached_only_by_kg_and_gives_one_line_and_no_tree(clinic):
    for policy in ("none", "template"):
        for text in (ASK, "Which drugs treat astma?", "asthma"):
            assert sse_ray.load(**clinic, retrieval={"retriever": offline}, policy=policy).ask(text).answers == []
    env, config = sse_ray.load(**clinic, retrieval={"retriever": offline}).env, load_config()
    with pytest.raises(
        PluginError, match=r":offline raised ConnectionError: the database is down \(test_live.py, .*\Z"
    ):
        await attempt(
            env, grow_tree, question(ASK, "x"), None, Branching(FixedPolicy(Action.BOTH), config.matching, False)
        )


def test_a_wrong_name_or_result_is_one_line(clinic):
    with pytest.raises(InputError, match="retrieval.retriever: expected walk, dense, closed_book, or your own"):
        load_config({"retrieval": {"retriever": "wlak"}})
    with pytest.raises(InputError, match="^retrieval.retriever: expected"):
        load_config({"retrieval": {"retriever": 3}})
    with pytest.raises(PluginError, match="expected a Triplet"):
        sse_ray.load(**clinic, **returning(("a", "b", "c"))).ask(ASK)
