"""What an answer says to the person who asked."""

import pandas as pd
import pytest

import sse_ray
from sse_ray.agent.answer import status_of
from sse_ray.agent.episode import Claim, Draft, Episode, Reading
from sse_ray.agent.prose import prose
from sse_ray.domain import Cardinality, Request, State, TaskType

TREATED = {"Rett syndrome": 1, "Richter syndrome": 1, "Bartter disease": 1, "migraine disorder": 2, "gout": 3}


def agent_for(rows, **settings):
    columns = ["head", "head_type", "relation", "tail", "tail_type"]
    return sse_ray.load(graph=pd.DataFrame(rows, columns=columns), **settings)


@pytest.fixture(scope="module")
def agent():
    rows = [(f"drug{n}mab", "drug", "treats", name, "disease") for name, count in TREATED.items() for n in range(count)]
    rows.append(("drug0mab", "drug", "causes", "nausea", "side effect"))
    return agent_for(rows, aliases=pd.DataFrame({"name": ["gout"], "alias": ["podagra"]}))


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("migrane", ["migraine disorder"]),
        ("Bartter syndrome", ["Bartter disease"]),
        ("Richters sindrome", ["Richter syndrome"]),
        ("gowt", ["gout"]),
        ("podagre", ["gout"]),
        ("Escobar syndrome", []),
    ],
)
def test_an_unknown_name_is_compared_with_names_and_aliases_by_its_own_words(agent, typed, offered):
    assert [near.name for near in agent.ask(f"Which drugs treat {typed}?").candidates] == offered


def test_an_unknown_name_of_either_of_two_types_is_sought_among_both():
    rows = [("FBN1", "gene", "causes", "Marfan syndrome", "disease"), ("TNF", "gene", "causes", "Fever", "phenotype")]
    for typed, offered in (("fevver", "Fever"), ("Marfann", "Marfan syndrome")):
        assert [near.name for near in agent_for(rows).ask(f"Which genes cause {typed}?").candidates] == [offered]


@pytest.mark.parametrize(
    ("typed", "linked"),
    [("liver", []), ("thyroid gland", []), ("hearing", []), ("fatty liver", ["fatty liver disease"])],
)
def test_a_part_of_the_body_is_never_taken_for_its_disease(typed, linked):
    diseases = ["liver disease", "thyroid gland disease", "hearing disorder", "fatty liver disease"]
    answer = agent_for([("ALB", "gene", "associated with", name, "disease") for name in diseases]).ask(
        f"Which genes are associated with {typed}?"
    )
    assert [link.name for link in answer.linked] == linked


@pytest.mark.parametrize(("relation", "verb"), [("oxidizes", "oxidised"), ("oxidises", "oxidized")])
def test_a_relation_is_read_in_british_and_american_spelling(relation, verb):
    answer = agent_for([("ADH1B", "gene", relation, "ethanol", "drug")]).ask(f"Which drugs are {verb} by ADH1B?")
    assert [item.name for item in answer.answers] == ["ethanol"]


@pytest.mark.parametrize(
    ("name", "typed"),
    [("necrotizing fasciitis", "necrotising fasciitis"), ("generalised oedema", "generalized edema")],
)
def test_a_name_is_linked_in_british_and_american_spelling(name, typed):
    answer = agent_for([("Alpha", "drug", "treats", name, "disease")]).ask(f"Which drugs treat {typed}?")
    assert ([link.name for link in answer.linked], answer.total) == ([name], 1)


def test_with_no_near_name_the_first_suggestion_is_the_same_question_about_another_entity(agent):
    answer = agent.ask("Which drugs treat high blood pressure?")
    assert (answer.suggestions[0], "under another name" in answer.reason) == ("Which drugs treat gout?", True)


@pytest.mark.parametrize(
    ("relation", "label"),
    [("CtD", "treats (CtD)"), ("indication", "treats (indication)"), ("treats", "treats"), ("calms", "calms")],
)
def test_evidence_explains_a_relation_whose_name_does_not_say_what_it_means(relation, label):
    agent = agent_for([("colchicine", "Compound", relation, "gout", "Disease")])
    answer = agent.ask(entity="gout", path=[relation])
    assert f"    colchicine -[{label}]-> gout" in prose(answer)
    assert answer.answers[0].paths[0][0].relation == relation


@pytest.mark.parametrize("tail_type", ["gene", "drug"])
@pytest.mark.parametrize(
    ("relation", "words"),
    [
        ("targets", "are targeted by"),
        ("phosphorylates", "are phosphorylated by"),
        ("controls", "are controlled by"),
        ("emits", "are emitted by"),
        ("limits", "are limited by"),
        ("multiplies", "are multiplied by"),
        ("has_cofactor", "are the cofactor of"),
        ("member_of", "have the member"),
        ("symptoms", "are linked by symptoms from"),
    ],
)
def test_a_relation_with_no_vocabulary_is_worded_backwards_and_read_back_the_same_way(relation, words, tail_type):
    rows = [("alphamab", "drug", relation, "BETA1", tail_type), ("gammamab", "drug", relation, "DELTA2", tail_type)]
    agent = agent_for(rows + [("gammamab", "drug", relation, "alphamab", "drug")] * (tail_type == "drug"))
    answer = agent.ask(f"Which {tail_type}s {words} alphamab?")
    assert answer.read_as == f"{tail_type}s that {words} alphamab"
    assert [item.name for item in answer.answers] == ["BETA1"]


@pytest.mark.parametrize(
    ("second", "reason"),
    [("passage", "Backed by the evidence."), ("model", "Some answers are not backed by the evidence.")],
)
def test_answers_from_the_graph_and_from_passages_are_all_backed(agent, second, reason):
    draft = Draft((Claim("a", "graph"), Claim("b", second)))
    episode = Episode(Request("?"), Reading(TaskType((), Cardinality.ALL)), State(), (), draft=draft)
    assert status_of(episode, agent.env.linker) == ("answered", reason)
