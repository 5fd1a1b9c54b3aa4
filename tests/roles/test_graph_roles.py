import pytest

import sse_ray
from sse_ray.agent.agent import Agent
from sse_ray.domain import Action, Cardinality, FixedPolicy, TaskType
from sse_ray.errors import InputError
from sse_ray.memory.memory import Memory
from sse_ray.memory.template import Template
from sse_ray.questions.drawing import draw_questions
from sse_ray.retrieval.fallback import Fallback
from tests.samples import world_of

ASTHMA = {"Salbutamol", "Budesonide"}


@pytest.fixture(scope="module")
def agent(clinic):
    return sse_ray.load(**clinic)


def names(answer):
    return {item.name for item in answer.answers}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Which drugs treat asthma?", ASTHMA),
        ("what can be used to treat ASTHMA", ASTHMA),
        ("Can you list all the medications indicated for asthma?", ASTHMA),
        ("How is asthma treated?", ASTHMA),
        ("asthma drugs", ASTHMA),
        ("Which drugs can I take for asthma? Thanks!", ASTHMA),
        ("What do asthma drugs treat?", {"allergic asthma"}),
        ("What are the contraindications of hypertension drugs?", {"asthma", "bronchitis"}),
        ("Which drugs are contraindicated in asthma?", {"Propranolol"}),
        ("For asthma, which drugs should be avoided?", {"Propranolol"}),
        ("What is metformin used for?", {"type 2 diabetes"}),
        ("Which proteins are associated with imatinib?", {"ABL1", "CYP2C9"}),
        ("What are gleevec's targets?", {"ABL1"}),
        ("Which enzymes metabolise Imatinib?", {"CYP2C9"}),
        ("Which drugs target her2?", {"Trastuzumab"}),
        ("Which drugs target ABL1?", {"Imatinib"}),
        ("Which drugs have tremor as a side effect?", {"Salbutamol"}),
        ("Which diseases are associated with the NAN gene?", {"leukemia (disease)"}),
        ("Which diseases are associated with WAS?", {"thrombocytopenia"}),
        ("Name a drug that can treat disease leukemia .", {"Imatinib"}),
        ("Name all drugs that can treat disease leukemia (disease).", {"Imatinib"}),
        ("What are the subtypes of asthma?", {"allergic asthma"}),
        ("What are the parents of asthma?", set()),
        ("Which proteins do drugs that treat asthma target?", {"ADRB2"}),
        ("What are the side effects of drugs that target proteins associated with bronchitis?", {"Tremor"}),
    ],
)
def test_everyday_wordings_are_read(agent, text, expected):
    answer = agent.ask(text)
    assert (names(answer), answer.status) == (expected, "answered" if expected else "not_found")


@pytest.mark.parametrize(
    "text",
    [
        "Which drugs do not treat asthma?",
        "Which drugs don't treat asthma?",
        "Which drugs treat asthma and hypertension?",
        "Which drugs that treat asthma target ADRB2?",
        "Which drugs treat asthma in children?",
        "Which drugs inhibit ABL1?",
        "Which drugs are associated with asthma?",
        "Which diseases associated with ADRB2 are treated by drugs?",
        "Which diseases are associated with all genes?",
        "Does Salbutamol treat asthma?",
        "How many drugs treat asthma?",
        "What is the capital of France?",
        "???",
        "Which genes are targeted by all drugs that treat asthma?",
        "How do drugs treat asthma?",
        "Drugs for tremor",
        "What are the side effects of asthma?",
    ],
)
def test_what_cannot_be_read_is_declined(agent, text):
    answer = agent.ask(text)
    assert (answer.status, answer.answers) == ("declined", [])
    assert "roles=llm" in answer.reason


@pytest.mark.parametrize(
    ("text", "offered"),
    [
        ("Which drugs are metabolised by CYP2C19?", "CYP2C9"),
        ("Which drugs treat type 1 diabetes?", "type 2 diabetes"),
        ("Which drugs target ABL1-?", "ABL1"),
        ("Which drugs treat hepatitis A?", "hepatitis"),
        ("What are the targets of (S)-imatinib?", "Imatinib"),
        ("What are the targets of (-)-imatinib?", "Imatinib"),
    ],
)
def test_a_near_miss_is_offered_and_never_swapped_in(agent, text, offered):
    answer = agent.ask(text)
    assert (answer.status, answer.answers, answer.linked, answer.candidates[0].name) == ("not_found", [], [], offered)


def test_an_ambiguous_alias_lists_its_entities_and_an_id_settles_it(agent):
    answer = agent.ask("Which drugs target ALS?")
    assert (answer.status, {each.name for each in answer.candidates}) == ("ambiguous", {"ABL1", "ADRB2"})
    assert names(agent.ask("Which drugs target 25?")) == {"Imatinib"}


def test_an_answer_says_what_was_linked_and_what_was_left_out(agent):
    (link,) = agent.ask("What does Gleevec treat?").linked
    assert (link.mention, link.name, link.id, link.match) == ("Gleevec", "Imatinib", "DB4", "alias")
    assert [(each.name, each.edges) for each in agent.ask("Which drugs treat breast cancer?").similar] == [
        ("breast carcinoma", 1)
    ]


def test_a_program_can_give_an_entity_and_a_path(agent):
    (item,) = agent.ask(entity="asthma", path=["indication", "drug_protein:target"]).answers
    assert [(edge.head, edge.tail) for edge in item.paths[0]] == [("Salbutamol", "asthma"), ("Salbutamol", "ADRB2")]
    with pytest.raises(InputError, match="no step 'cures' leads from disease.*indication"):
        agent.ask(entity="asthma", path=["cures"])


def test_a_fallback_is_followed_only_when_needed_is_marked_and_never_offers_a_contraindicated_drug(clinic):
    schema = world_of(clinic).linker.graph.schema
    task = TaskType(schema.resolve("disease", ["indication"]), Cardinality.ALL)
    memory = Memory(
        (Template(1, task, fallback=Fallback(schema.resolve("disease", ["disease_protein", "drug_protein"]), 0.5)),)
    )
    both = Agent(world_of(clinic, memory=memory), FixedPolicy(Action.BOTH))
    assert {(item.name, item.support) for item in both.ask("Which drugs treat asthma?").answers} == {
        (name, "graph") for name in ASTHMA
    }
    guess = both.ask("Which drugs treat bronchitis?")  # Propranolol targets the same gene.
    assert (guess.status, [(item.name, item.support) for item in guess.answers]) == (
        "inferred",
        [("Salbutamol", "inferred")],
    )
    late = Agent(both.world, FixedPolicy(Action.KG)).ask("Which drugs treat bronchitis?")
    assert ([each.action for each in late.rounds], late.answers) == (["kg", "kg", "both"], guess.answers)


@pytest.mark.parametrize("relations", [("treats", "binds"), ("REL_1", "hasPart"), ("regulates", "regulates")])
def test_questions_drawn_from_any_graph_are_read_back(tmp_path, relations):
    kinds = ("Thing", "Thing", "Thing") if relations[0] == relations[1] else ("Chemical", "Illness", "Cell line")
    rows = [
        f"{kinds[hop]},N{hop}x{at},{relations[hop]},{kinds[hop + 1]},N{hop + 1}x{at // 2}"
        for hop in (0, 1)
        for at in range(12)
    ]
    (tmp_path / "any.csv").write_text("\n".join(["head_type,head,relation,tail_type,tail", *rows]))
    agent = sse_ray.load(graph=tmp_path / "any.csv")
    questions = draw_questions(agent.world.linker, 40, seed=1)
    assert len(questions) >= 30
    for question in questions:
        found = names(agent.ask(question.request.text))
        assert found == set(question.answers) or (
            question.cardinality == "one" and len(found) == 1 and found <= set(question.answers)
        ), question


def test_a_verb_s_voice_chooses_between_relations():
    agent = sse_ray.load(graph="hpo")
    assert names(agent.ask("What causes Marfan syndrome?")) == {"FBN1"}
    assert "Ectopia lentis" in names(agent.ask("What does Marfan syndrome cause?"))


def test_every_form_of_a_verb_is_one_word(generated):
    agent = sse_ray.load(graph=generated)
    answers = [
        names(agent.ask(f"Which {words} Syndrome 1?"))
        for words in ("genes underlie", "gene underlies", "genes are underlying")
    ]
    assert answers[0] == answers[1] == answers[2] != set()


def test_real_graphs_answer_as_their_files_say(shared):
    data = shared / "data"
    primekg = sse_ray.load(graph=data / "primekg_edges.tsv.gz", aliases=data / "aliases.tsv.gz")
    counts = {
        "Which drugs treat asthma?": 40,
        "Which drugs are contraindicated in asthma?": 38,
        "Which proteins are associated with GLEEVEC?": 18,
        "Which proteins does imatinib target?": 6,
        "Which drugs treat breast cancer?": 2,
    }
    assert {text: len(primekg.ask(text).answers) for text in counts} == counts
    assert ("breast carcinoma", 7) in [
        (each.name, each.edges) for each in primekg.ask("Which drugs treat breast cancer?").similar
    ]
    assert len(sse_ray.load(graph=data / "primekg_kg.csv.gz").ask("Which drugs treat asthma?").answers) == 40
    assert "Goserelin" in names(
        sse_ray.load(graph=data / "hetionet_edges.tsv.gz").ask("Which drugs treat prostate cancer?")
    )
