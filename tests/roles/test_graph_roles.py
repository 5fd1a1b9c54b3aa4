import pytest

import sse_ray
from sse_ray.errors import InputError
from sse_ray.questions.drawing import draw_questions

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
        ("Which drugs target the gene ABL1?", {"Imatinib"}),
        ("Which drugs that treat asthma target ADRB2?", {"Salbutamol"}),
        ("Of the drugs for asthma, which ones don't target ADRB2?", {"Budesonide"}),
        ("ADRB2-targeting drugs with no recorded contraindication in asthma", {"Salbutamol"}),
        ("Which drugs for hypertension should not be used in patients with asthma?", {"Propranolol"}),
        ("Which drugs treat both asthma and allergic asthma?", {"Budesonide"}),
        ("Which drugs treat asthma and hypertension?", set()),
        ("Which drugs treat either leukemia, hepatitis or hypertension?", {"Imatinib", "Interferon", "Propranolol"}),
        ("Which drugs treat asthma but not allergic asthma?", {"Salbutamol"}),
        ("What does budesonide treat that salbutamol doesn't?", {"allergic asthma"}),
        ("Apart from salbutamol, what treats asthma?", {"Budesonide"}),
        ("Which targets do salbutamol and propranolol have in common?", {"ADRB2"}),
        ("What other drugs share a target with salbutamol?", {"Propranolol"}),
        ("Which asthma drugs do not share a target with salbutamol?", {"Budesonide"}),
        ("Which drugs are indicated or contraindicated in asthma?", {*ASTHMA, "Propranolol"}),
        ("Which of imatinib, metformin and salbutamol cause tremor?", {"Salbutamol"}),
        ("Which diseases are treated by asthma drugs that target ADRB2?", set()),
        ("What are the side effects of asthma drugs that target ADRB2?", {"Tremor"}),
        ("Which drug has the most indications?", {"Budesonide"}),
        ("Which protein is targeted by the most drugs?", {"ADRB2"}),
        ("Which drugs treat diabetes, type II?", {"Metformin"}),
        ("Which enzymes are involved in imatinib metabolism?", {"CYP2C9"}),
        ("drugs indicated for asthma, with no recorded contraindication in bronchitis", ASTHMA),
        ("Which drugs treat leukaemia?", {"Imatinib"}),
        ("Which drugs are substrates of CYP2C9?", {"Imatinib"}),
        ("Which drugs have tremor as a side effect?", {"Salbutamol"}),
        ("Which diseases are associated with the NAN gene?", {"leukemia (disease)"}),
        ("Which diseases are associated with WAS?", {"thrombocytopenia"}),
        ("Name a drug that can treat disease leukemia .", {"Imatinib"}),
        ("Name all drugs that can treat disease leukemia (disease).", {"Imatinib"}),
        ("What are the subtypes of asthma?", {"allergic asthma"}),
        ("What are the parents of asthma?", set()),
        ("Which proteins do drugs that treat asthma target?", {"ADRB2"}),
        ("What are the side effects of drugs that target proteins associated with bronchitis?", {"Tremor"}),
        ("Asthma is treated by which drugs?", ASTHMA),
        ("Salbutamol targets what?", {"ADRB2"}),
        ("Which drugs are commonly used for asthma?", ASTHMA),
        ("ok, drugs to avoid in asthma", {"Propranolol"}),
        ("Which hypertension drugs aren't recommended in asthma?", {"Propranolol"}),
        ("Which asthma drugs are not indicated in allergic asthma?", {"Salbutamol"}),
        ("Which drugs are used for asthma but not for allergic asthma?", {"Salbutamol"}),
        ("When is propranolol contraindicated?", {"asthma", "bronchitis"}),
        ("Contraindications to propranolol", {"asthma", "bronchitis"}),
        ("treatments other than salbutamol for asthma", {"Budesonide"}),
        ("ADRB2-targeting treatments for asthma", {"Salbutamol"}),
        ("shared targets between salbutamol and propranolol", {"ADRB2"}),
        ("Which targets of salbutamol are seen with propranolol?", {"ADRB2"}),
        ("Which diseases are linked to NAN mutations?", {"leukemia (disease)"}),
        ("salbutamol ADRs", {"Tremor"}),
        ("Find drugs whose targets are associated with bronchitis.", {"Salbutamol", "Propranolol"}),
        ("WAS disease associations", {"thrombocytopenia"}),
        ("Build me a drug list for asthma", ASTHMA),
        ("Give me a full list of drugs for asthma", ASTHMA),
        ("Which asthma drugs are there besides salbutamol?", {"Budesonide"}),
        ("asthma drugs w/o the side effect tremor", {"Budesonide"}),
        ("Which drugs treat asthma and !allergic asthma?", {"Salbutamol"}),
    ],
)
def test_everyday_wordings_are_read(agent, text, expected):
    answer = agent.ask(text)
    assert (names(answer), answer.status) == (expected, "answered" if expected else "not_found")


@pytest.mark.parametrize(
    ("text", "status", "reason"),
    [
        ("Which drugs don't treat asthma?", "declined", "only for what is missing"),
        ("Is salbutamol not indicated for asthma?", "declined", "only for what is missing"),
        ("Which drugs treat asthma in children?", "declined", '"children"'),
        ("Which drugs inhibit ADRB2?", "declined", '"inhibit"'),
        ("Is salbutamol safe in hypertension?", "declined", '"safe"'),
        ("Which asthma drugs have just one target?", "declined", '"just"'),
        ("Which asthma drugs can be given to patients with hypertension?", "declined", "do not name relations"),
        ("Which drugs treat hypertension in patients with asthma?", "declined", "do not name relations"),
        ("Which drugs cannot treat asthma?", "declined", "do not name relations"),
        ("Which genes are targeted by all drugs that treat asthma?", "declined", "do not name relations"),
        ("Which salbutamol targets do some hypertension drugs not target?", "declined", "do not name relations"),
        ("Which diseases are associated with all genes?", "declined", "names nothing"),
        ("Which drugs treat asthma? Which treat hypertension?", "declined", "one at a time"),
        ("Which drugs for asthma treat?", "declined", "do not name relations"),
        ("Which drugs treat asthma or angina?", "not_found", 'no disease named "angina"'),
        ("What is the capital of France?", "declined", "France"),
        ("How do drugs treat asthma?", "declined", "explanation"),
        ("???", "declined", "0 words"),
        ("Which drugs treat " + " or ".join(["drugs that treat asthma"] * 22), "declined", ""),
        ("Which drugs are associated with asthma?", "ambiguous", "drugs that are contraindicated in asthma"),
        ("What are the targets of salbutamol and imatinib?", "ambiguous", "either"),
        ("Which drugs target ABL1?", "ambiguous", "2 entities"),
        ("Is propranolol indicated or contraindicated in asthma?", "ambiguous", "Ask about each"),
        ("Which drugs target mutated ADRB2?", "not_found", "mutated ADRB2"),
        ("salbutamol", "ambiguous", "Choose what to ask"),
        ("Which drugs target genes associated with tremor?", "not_found", "only as an effect/phenotype"),
        ("Which drugs treat asthma associated with tremor?", "declined", "do not name relations"),
        ("Name a drug that treats disease asthma with a low count.", "not_found", '"asthma with a low count"'),
        ("Which drugs are targeted by ADRB2?", "declined", "do not name relations"),
        ("Drugs for tremor", "not_found", "only as an effect/phenotype"),
        ("Is propranolol indicated for asthma?", "not_found", "Not recorded"),
        ("Which drugs treat multiple myeloma?", "not_found", 'named "multiple myeloma"'),
        ("Which drugs target ADRB2, 25 or CYP2C9?", "not_found", 'named "25"'),
        ("What is imatinib metabolised to?", "declined", "do not name relations"),
        ("What are the different targets between salbutamol and propranolol?", "declined", '"between"'),
        ("Does salbutamol have the same targets as propranolol?", "declined", "do not name relations"),
        ("Which genes do all asthma drugs target?", "declined", "do not name relations"),
        ("How many targets does each asthma drug have?", "declined", "do not name relations"),
        ("How many targets do salbutamol and imatinib each have?", "declined", "do not name relations"),
        ("What are the targets of each of salbutamol and imatinib?", "ambiguous", "either"),
        ("Which asthma drugs have a unique target?", "declined", '"unique"'),
        ("Which asthma drugs have different targets?", "declined", "do not name relations"),
        ("Which asthma drugs have multiple targets?", "declined", '"multiple"'),
        ("Are asthma drugs contraindicated in bronchitis?", "declined", "do not name relations"),
        ("Which drugs can I get asthma from?", "declined", "do not name relations"),
        ("Which diseases do patients taking salbutamol develop?", "not_found", "only as a drug"),
        ("Which drugs come with asthma?", "declined", "do not name relations"),
        ("Which drugs can be taken with asthma?", "declined", "do not name relations"),
        ("Which hypertension drugs can be used in asthma?", "declined", "do not name relations"),
        ("Which drugs treat asthma without bronchitis?", "declined", "do not name relations"),
        pytest.param("Which drugs treat " + "ab_+" * 100, "declined", "203 words", id="joined words"),
    ],
)
def test_a_question_with_no_answer_gets_the_reason_and_suggestions_that_work(agent, text, status, reason):
    answer = agent.ask(text)
    assert (answer.status, answer.answers, answer.value) == (status, [], None)
    assert reason in answer.reason
    assert {agent.ask(suggestion).status for suggestion in answer.suggestions} == {"answered"}


@pytest.mark.parametrize(
    "text",
    [
        # A circumstance is no second condition.
        "Treatments for asthma in patients with allergic asthma",
        "asthma treatments with allergic asthma",
        "treatments for asthma without allergic asthma",
        "What are the targets of salbutamol with propranolol?",
        "What are the targets of salbutamol together with propranolol?",
        "Does propranolol hit targets in patients on salbutamol?",
        "Which drugs have side effects in tremor?",
        # What is not used in a disease is not all that fails to treat it.
        "Which hypertension drugs are not used in asthma?",
        "Which hypertension drugs are not for people with asthma?",
        "Which drugs treat hypertension but not in patients with asthma?",
        "Alternatives to propranolol for asthma",
        "OK drugs for patients with asthma",
        "When is treatment for asthma indicated?",
        # People are no entities.
        "Which drugs treat a child with asthma?",
        "What can I give to a child for asthma?",
        "How many people have ADRB2 mutations?",
        # A yes or a count would say more than the graph does.
        "Is there only one drug for asthma?",
        "Is there exactly one drug for asthma?",
        "Does salbutamol usually cause tremor?",
        "Is salbutamol for asthma ok?",
        "Does propranolol hit the targets of imatinib or salbutamol?",
        "Does allergic asthma have a subtype of asthma?",
        "How many enzymes does salbutamol target?",
        "How many drugs treat asthma and allergic asthma in total?",
        # No word or sign is dropped.
        "Which drugs commonly cause tremor?",
        "What are the first two side effects of salbutamol?",
        "Which drugs target ADRB2 mutations?",
        "Which drugs cause ↓ tremor?",
        "Which diseases are seen with salbutamol?",
    ],
)
def test_a_question_that_is_close_to_one_with_an_answer_is_not_given_that_answer(agent, text):
    answer = agent.ask(text)
    assert (answer.answers, answer.value) == ([], None)


@pytest.fixture(scope="module")
def pharmacy(tmp_path_factory):
    rows = """\
relation,display_relation,x_type,x_name,y_type,y_name
drug_drug,,drug,Warfarin,drug,Aspirin
drug_drug,,drug,Warfarin,drug,Ibuprofen
drug_protein,enzyme,drug,Warfarin,gene/protein,CYP2C9
drug_protein,transporter,drug,Warfarin,gene/protein,ABCB1
drug_protein,target,drug,Aspirin,gene/protein,PTGS1
drug_protein,target,drug,Aspirin,gene/protein,PTGS2
drug_protein,target,drug,Ibuprofen,gene/protein,PTGS2
anatomy_protein_present,,anatomy,liver,gene/protein,CYP2C9
contraindication,,drug,Aspirin,disease,liver cancer
contraindication,,drug,Ibuprofen,disease,kidney cancer
disease_phenotype_positive,,disease,liver cancer,effect/phenotype,Jaundice
disease_protein,,disease,kidney cancer,gene/protein,VHL
"""
    (path := tmp_path_factory.mktemp("pharmacy") / "pharmacy.csv").write_text(rows)
    return sse_ray.load(graph=path)


@pytest.mark.parametrize(
    "form",
    [
        "Is there an interaction between {} and {}?",
        "What are the interactions between {} and {}?",
        "Does {} have any interactions with {}?",
        "Do {} and {} interact?",
    ],
)
def test_an_interaction_between_two_drugs_is_no_third_drug_that_interacts_with_both(pharmacy, form):
    assert pharmacy.ask(form.format("aspirin", "warfarin")).value is True
    assert pharmacy.ask(form.format("aspirin", "ibuprofen")).status == "not_found"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("How many interactions are there between aspirin and ibuprofen?", set()),
        ("Which drugs have interactions with warfarin?", {"Aspirin", "Ibuprofen"}),
        ("Which transporters is warfarin a substrate of?", {"ABCB1"}),
        ("Which drugs target PTGS1 and PTGS2 but not ABCB1?", {"Aspirin"}),
        ("Which drugs are contraindicated in liver or kidney cancer?", {"Aspirin", "Ibuprofen"}),
        ("Which genes are in liver or kidney cancer?", set()),
        ("Where is CYP2C9 expressed?", {"liver"}),
        ("How does liver cancer present?", {"Jaundice"}),
    ],
)
def test_wordings_for_interactions_subtypes_and_tissues(pharmacy, text, expected):
    assert names(pharmacy.ask(text)) == expected


@pytest.mark.parametrize(
    ("text", "read_as", "value", "shown", "total"),
    [
        ("How many drugs are there for asthma?", "the number of drugs that treat asthma", 2, 2, 2),
        ("How many drugs treat bronchitis?", "the number of drugs that treat bronchitis", 0, 0, 0),
        (
            "Does Gleevec treat leukemia?",
            "whether Imatinib is one of the drugs that treat leukemia (disease)",
            True,
            1,
            1,
        ),
        ("Are there any drugs for asthma?", "drugs that treat asthma", True, 2, 2),
        ("Name a drug for asthma", "one of the drugs that treat asthma", None, 1, 2),
        ("List two ADRB2 diseases", "2 of the diseases that are related to ADRB2", None, 2, 2),
        (
            "Which asthma drugs are not contraindicated in bronchitis?",
            "drugs that treat asthma, with no recorded contraindication in bronchitis",
            *(None, 2, 2),
        ),
    ],
)
def test_an_answer_says_how_it_was_read_and_how_many_there_are(agent, text, read_as, value, shown, total):
    answer = agent.ask(text)
    assert (answer.read_as, repr(answer.value), len(answer.answers), answer.total) == (
        read_as,
        repr(value),
        shown,
        total,
    )


def test_the_only_relation_between_two_types_is_offered_and_never_assumed(tmp_path):
    (tmp_path / "g.csv").write_text("head_type,head,relation,tail_type,tail\ndrug,Examplamide,worsens,disease,gout")
    agent = sse_ray.load(graph=tmp_path / "g.csv")
    for text in (
        "Which drugs are associated with gout?",
        "drugs for gout",
        "gout drugs",
        "Which drugs does gout worsen?",
    ):
        answer = agent.ask(text)
        assert (answer.answers, answer.suggestions) == ([], ["Which drugs worsen gout?"])


@pytest.mark.parametrize(
    ("relation", "text", "expected"),
    [
        ("side_effect", "What are the side effects of Alphol?", {"Beta"}),
        ("side_effect", "Which drugs have the side effect Beta?", {"Alphol"}),
        ("target", "What are the targets of Alphol?", {"Beta"}),
        ("target", "What are the targets of Beta?", set()),
        ("inhibitor", "Which drugs are inhibitors of Beta?", {"Alphol"}),
        ("inhibits", "Beta inhibitors", {"Alphol"}),
        ("induces", "Is Alphol an inducer of Beta?", {"Alphol"}),
        ("metabolized_by", "What metabolises Alphol?", {"Beta"}),
        ("metabolised_by", "Beta substrates", {"Alphol"}),
        ("antidote_for", "Which drug is an antidote for Beta?", {"Alphol"}),
        ("antidote_for", "What are the antidotes of Alphol?", set()),
        ("contraindicated", "Which drugs are contraindicated in Beta?", {"Alphol"}),
        ("activated", "What is activated by Alphol?", {"Beta"}),
    ],
)
def test_a_relation_is_known_by_its_own_name_as_a_noun_or_a_participle(tmp_path, relation, text, expected):
    (tmp_path / "g.csv").write_text(f"head_type,head,relation,tail_type,tail\ndrug,Alphol,{relation},thing,Beta")
    assert names(sse_ray.load(graph=tmp_path / "g.csv").ask(text)) == expected


def test_another_preposition_never_turns_a_relation_within_one_type_round(tmp_path):
    rows = ["head_type,head,relation,tail_type,tail", "drug,Alphol,converted_to,drug,Betol"]
    (tmp_path / "g.csv").write_text("\n".join([*rows, "drug,Betol,converted_to,drug,Gammol"]))
    agent = sse_ray.load(graph=tmp_path / "g.csv")
    assert names(agent.ask("Which drugs are converted to Betol?")) == {"Alphol"}
    assert names(agent.ask("Which drugs are converted from Betol?")) == set()


def test_an_entity_answers_to_each_name_and_id_that_any_file_gave_it(tmp_path):
    rows = ["relation,x_id,x_type,x_name,x_source,y_id,y_type,y_name"]
    diseases = ["liver disease", "liver cancer", "lung cancer", "migraine disorder", "Cushing syndrome"]
    rows += [
        f"disease_protein,4540,gene/protein,{'MT-' * bool(at)}ND5,NCBI,{at},disease,{name}"
        for at, name in enumerate(diseases)
    ]
    (tmp_path / "g.csv").write_text("\n".join(rows))
    for name in ("First", "Second"):
        (tmp_path / f"{name}.csv").write_text(f"name,alias\nND5,{name}ase")
    agent = sse_ray.load(graph=tmp_path / "g.csv", aliases=[tmp_path / "First.csv", tmp_path / "Second.csv"])
    for name in ("ND5", "MT-ND5", "ND-5", "NCBI:4540", "Firstase", "Secondase"):
        assert names(agent.ask(f"Which diseases are linked to {name}?")) == set(diseases)
    for said, taken in {
        "migraines": ["migraine disorder"],
        "cancer of the liver": ["liver cancer"],
        "liver or lung cancer": ["liver cancer", "lung cancer"],
        "Cushing disease": [],
    }.items():
        assert [link.name for link in agent.ask(f"Which genes are linked to {said}?").linked] == taken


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
    questions = draw_questions(agent.env.linker, 40, seed=1)
    assert len(questions) >= 30
    for question in questions:
        found = names(agent.ask(question.request.text))
        assert found == set(question.answers) or (
            question.cardinality == "one" and len(found) == 1 and found <= set(question.answers)
        ), question


def test_every_form_of_a_verb_is_one_word(generated):
    agent = sse_ray.load(graph=generated)
    answers = [
        names(agent.ask(f"Which {words} Syndrome 1?"))
        for words in ("genes underlie", "gene underlies", "genes are underlying")
    ]
    assert answers[0] == answers[1] == answers[2] != set()


def test_a_query_that_follows_no_edge_is_refused(agent):
    with pytest.raises(InputError, match="must follow a path"):
        agent.ask(query={"or": [{"entity": "asthma"}, {"entity": "bronchitis"}]})


def test_a_count_over_hidden_edges_says_so(agent, clinic):
    question = "How many drugs treat asthma?"
    assert "hidden" in sse_ray.load(**clinic, hidden_edges=0.5).ask(question).reason
    assert "hidden" not in agent.ask(question).reason
