"""The rules on HPO, PrimeKG and Hetionet."""

import random
from collections import defaultdict
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sse_ray
from sse_ray.agent.prose import prose

# A verb in the active and the passive, and the relations that it may name: (subject, relation, object).
VERBS = {
    "hpo": {
        ("cause", "caused by"): ["gene underlies disease", "disease presents phenotype", "gene contributes phenotype"],
        ("produce", "produced by"): ["disease presents phenotype", "gene contributes phenotype"],
        ("exhibit", "exhibited by"): ["disease presents phenotype"],
        ("treat", "treated by"): [],
    },
    "primekg": {
        ("treat", "treated with"): ["drug indication disease"],
        ("target", "targeted by"): ["drug target gene/protein"],
        ("metabolize", "metabolised by"): ["gene/protein enzyme drug"],
        ("induce", "induced by"): ["drug drug_effect effect/phenotype"],
        ("prevent", "prevented by"): [],
    },
    "hetionet": {
        ("treat", "treated by"): ["Compound CtD Disease"],
        ("palliate", "palliated by"): ["Compound CpD Disease"],
        ("bind", "bound by"): ["Compound CbG Gene"],
        ("induce", "induced by"): ["Compound CcSE Side Effect"],
        ("inhibit", "inhibited by"): [],
    },
}
OPENINGS = ["Which {} {}?", "list all {} that {}", "Please, WHAT {} {}", "Could you show me the {} which {}. Thanks!"]


@pytest.fixture(scope="module")
def load(request):
    @cache
    def load(name):
        if name == "hpo":
            return sse_ray.load(graph="hpo")
        data = request.getfixturevalue("shared") / "data"
        aliases = data / "aliases.tsv.gz" if name == "primekg" else None
        return sse_ray.load(graph=data / f"{name}_edges.tsv.gz", aliases=aliases)

    return load


@cache
def edges_of(graph):
    """For each relation and each of its ends, the names at the other end. No walk is used."""
    found = defaultdict(set)
    for kind in graph.schema.groups:
        label = kind.subtype if kind.relation == "drug_protein" else kind.relation
        for ends in graph.ends[kind.start : kind.stop].tolist():
            for one, other in (ends, ends[::-1]):
                found[label, one].add(other)
    return found


@pytest.mark.parametrize("name", VERBS)
@settings(max_examples=200)
@given(seed=st.integers(0, 100_000))
def test_a_relation_is_used_when_the_words_name_it_in_that_direction_and_never_otherwise(load, name, seed):
    agent, dice = load(name), random.Random(seed)
    graph = agent.env.linker.graph
    (active, passive), meanings = dice.choice(list(VERBS[name].items()))
    asked, given_type, is_subject = dice.choice(list(graph.types)), dice.choice(list(graph.types)), dice.random() < 0.5
    if meanings and dice.random() < 0.6:  # Wordings that fit the types, and half of them backwards.
        asked, given_type = dice.sample(dice.choice(meanings).split(" ", 2)[::2], 2)
    node = dice.choice(graph.types[given_type])
    nouns = graph.schema.vocabulary.types
    entity = f"the {nouns[given_type][0]} {graph.entity(node).name}"
    forms = [f"{active} {entity}"] if is_subject else [f"are {passive} {entity}", f"does {entity} {active}"]
    text = dice.choice(OPENINGS).format(f"{nouns[asked][0]}s", dice.choice(forms))

    ends = [asked, given_type] if is_subject else [given_type, asked]
    named = [meaning.split()[1] for meaning in meanings if meaning.split(" ", 2)[::2] == ends]
    expected = set(graph.names([other for label in named for other in edges_of(graph)[label, node]]))
    answer = agent.ask(text)
    if answer.status != "ambiguous":
        assert answer.total == len(expected), text
    assert {item.name for item in answer.answers} <= expected, text


@pytest.mark.parametrize(
    ("name", "text", "status", "total", "shown"),
    [
        ("hetionet", "What drugs can I give to a patient with sepsis?", "not_found", 0, "only as a side effect"),
        ("hetionet", "Which drugs are associated with breast cancer?", "ambiguous", 0, "Which compounds treat breast"),
        ("hetionet", "Which drugs treat prostate cancer?", "answered", 21, "Goserelin"),
        ("hetionet", "Which compound has the most side effects?", "answered", 1, "3 of "),
        ("primekg", "Which drugs treat asthma?", "answered", 40, "Salbutamol"),
        ("primekg", "Which drugs are contraindicated in asthma?", "answered", 38, "contraindication"),
        ("primekg", "Which proteins are associated with GLEEVEC?", "answered", 18, "Imatinib"),
        ("primekg", "Which drugs treat breast cancer?", "answered", 2, "breast carcinoma (7)"),
        ("primekg", "What causes Alzheimer disease?", "answered", 101, "- APP"),
        ("primekg", "Which drugs are substrates of ABCB1?", "answered", 337, "(enzyme)]"),
        ("primekg", "Which transporter does fluoxetine bind?", "declined", 0, "are targeted by Fluoxetine?"),
        ("primekg", "Which enzyme is targeted by celecoxib?", "answered", 3, "does not sort"),
        ("primekg", "Which molecule does nivolumab target?", "answered", 1, "PDCD1"),
        ("primekg", "Which drugs target COX2?", "ambiguous", 0, "Which drugs target PTGS2?"),
        ("primekg", "Which drugs target VDR?", "answered", 15, "also a name for CYP27B1"),
        ("primekg", "Which drugs are related to MS?", "ambiguous", 0, "short for many things"),
        ("primekg", "Which drugs treat migraine?", "answered", 24, "migraine disorder, by common name"),
        ("primekg", "Which epilepsy drugs are metabolised by CYP2C9?", "answered", 9, "Phenytoin"),
        ("primekg", "How many diseases does aspirin treat?", "answered", 13, "The count is 13."),
        ("primekg", "Is colchicine indicated for gout?", "answered", 1, "Yes."),
        ("primekg", "Is propranolol contraindicated in asthma?", "not_found", 0, "Not recorded"),
        ("primekg", "Which drugs treat hypertension off-label?", "answered", 2, "off-label use"),
        ("hpo", "Which gene causes cystic fibrosis?", "answered", 20, "answers:\n\n- CFTR"),
        ("hpo", "Which genes cause ORPHA:558?", "answered", 1, "FBN1"),
        ("hpo", "What gene is responsible for Marfan syndrome?", "answered", 1, "FBN1"),
        ("hpo", "What does Marfan syndrome cause?", "answered", 105, "Ectopia lentis"),
        ("hpo", "Which diseases have seizures?", "answered", 2295, "with the offset 2000"),
        ("hpo", "Which diseases have absence of seizures?", "declined", 0, "absence"),
        ("primekg", "Which epilepsy drugs have 25 targets?", "declined", 0, '"25"'),
        ("hetionet", "How many people have nausea?", "declined", 0, "do not name relations"),
        ("hpo", "Marfan syndrome", "ambiguous", 0, "Which genes underlie Marfan syndrome?"),
    ],
)
def test_ordinary_questions(load, name, text, status, total, shown):
    answer = load(name).ask(text)
    assert (answer.status, answer.total) == (status, total)
    assert shown in "\n".join(prose(answer))


def test_a_program_is_asked_which_it_means_unless_it_gives_the_type(load):
    cox2 = {"entity": "COX2", "path": ["drug_protein:target"]}
    assert load("primekg").ask(query=cox2).status == "ambiguous"
    assert load("primekg").ask(query={**cox2, "type": "gene/protein"}).total == 1
