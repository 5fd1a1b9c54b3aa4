import json
import random
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from benchmarks.paths import calibration
from sse_ray.agent.agent import Agent
from sse_ray.agent.prose import prose
from sse_ray.agent.round import finish
from sse_ray.domain import Action, Cardinality, FixedPolicy, Request, TaskType, describe
from sse_ray.evaluation.metrics import averages, summarise
from sse_ray.memory.memory import Memory
from sse_ray.memory.settings import MemorySettings
from sse_ray.memory.template import Lesson
from sse_ray.questions.settings import MatchingSettings
from sse_ray.rollout.episodes import predict, write_template
from sse_ray.rollout.growing import Branching, grow_tree
from sse_ray.rollout.replay import fixed, replay
from sse_ray.rollout.settings import RewardSettings
from tests.samples import env_of, question, write_generated

STORED = Path(__file__).parents[1] / "stored"
BOTH, EXACT = FixedPolicy(Action.BOTH), MatchingSettings(threshold=1)
TWO_HOPS = ["underlies", "presents"]
BY_GENE = "disease > disease_protein > gene/protein > drug_protein > drug"


@pytest.fixture(scope="module")
def pharmacy(tmp_path_factory):
    """Drugs A, B and C of a gene treat its disease. Illness 0 records none of them, and Illness 1 only A."""
    rows = ["head_type,head,relation,tail_type,tail", "drug,C0,contraindication,disease,Illness 0"]
    for at in range(200):
        rows.append(f"disease,Illness {at},disease_protein,gene/protein,GENE{at}")
        for drug in "ABC":
            rows.append(f"drug,{drug}{at},drug_protein,gene/protein,GENE{at}")
            if at > 1 or (at, drug) == (1, "A"):
                rows.append(f"drug,{drug}{at},indication,disease,Illness {at}")
    (file := tmp_path_factory.mktemp("pharmacy") / "pharmacy.csv").write_text("\n".join(rows))
    return str(file)


async def taught(env, source="disease", path=("indication",)):
    memory = Memory()
    for cardinality in Cardinality:
        task = TaskType(env.linker.graph.schema.resolve(source, path), cardinality)
        lesson = Lesson("?", task, "Backed.", (), (), ())
        memory = await memory.learn(lesson, partial(write_template, env), None, MemorySettings())
    return replace(env, memory=Memory.from_json(memory.to_json()))


def names(items):
    return {item.name for item in items}


async def test_a_template_holds_the_path_that_explains_its_answers_and_shows_it(pharmacy):
    template = (await taught(env_of(graph=pharmacy))).memory.templates[0]
    assert {describe(path.pattern): path.precision for path in template.weighted_paths.paths}[BY_GENE] > 0.8
    assert BY_GENE in template.reasoning_flow == template.history[0].after
    assert "10% of the edges are taken to be missing" in template.reasoning_flow


async def test_a_pair_that_a_negated_row_denies_is_never_predicted(pharmacy, tmp_path):
    rows = Path(pharmacy).read_text() + "\ndrug,B0,NOT indication,disease,Illness 0"
    (graph := tmp_path / "negated.csv").write_text(rows)
    agent = Agent(await taught(env_of(graph=str(graph))), BOTH)
    assert names(agent.ask("Which drugs treat Illness 0?").answers) == {"A0"}


async def test_where_the_graph_records_nothing_it_says_so_and_offers_no_contraindicated_drug(pharmacy):
    agent = Agent(await taught(env_of(graph=pharmacy)), BOTH)
    answer = agent.ask("Which drugs treat Illness 0?")
    assert (answer.status, names(answer.answers), answer.predicted) == ("inferred", {"A0", "B0"}, answer.answers)
    assert answer.reason.startswith("pharmacy.csv does not record any drugs that treat Illness 0.")
    assert all(item.confidence > 0.5 and item.assumed_missing == 0.1 for item in answer.answers)
    assert [edge.tail for edge in answer.answers[0].paths[0]] == ["GENE0", "GENE0"]
    assert agent.ask("How many drugs treat Illness 0?").value == 0
    for text in ("Does A0 treat Illness 0?", "Which drugs target GENE1 but do not treat Illness 0?"):
        assert (agent.ask(text).value, agent.ask(text).predicted) == (None, [])


async def test_predictions_fill_out_a_list_apart_from_what_is_recorded(pharmacy):
    env = await taught(env_of(graph=pharmacy))
    answer = Agent(env, BOTH).ask("Which drugs treat Illness 1?")
    assert (answer.status, answer.total, names(answer.answers)) == ("answered", 1, {"A1"})
    assert (names(answer.predicted), answer.answers[0].confidence) == ({"B1", "C1"}, None)
    recorded, guessed = "\n".join(prose(answer)).split("Not recorded, but predicted")
    assert "B1" not in recorded and "B1  [inferred, confidence" in guessed and "lacks 10%" in guessed
    asked = question("Which drugs treat Illness 1?", "A1")  # With no edges hidden, they are not scored.
    assert (await predict(env, asked, BOTH, EXACT)).scores.f1 == 1


async def test_with_hidden_edges_predictions_count_in_the_outcome_and_not_in_support(pharmacy):
    env = await taught(env_of(graph=pharmacy, hidden_edges=0.3))
    asked = [
        question(f"Which drugs treat Illness {at}?", *(f"{drug}{at}" for drug in "ABC"), id=str(at))
        for at in range(2, 40)
    ]
    trees = [await grow_tree(env, one, Branching(BOTH, EXACT)) for one in asked]
    filled = [tree.nodes[0].branches[1::2] for tree in trees if tree.nodes[0].branches[1].answers]
    assert all(
        kg.backing == both.backing and kg.scores == (both.without_predicted or both.scores) for kg, both in filled
    )
    results = await replay(trees, fixed(Action.BOTH), RewardSettings())
    summary, means = summarise(results), averages(results)
    assert means["correct"] > means["correct_without_predicted"] + 0.03
    assert summary["without_predicted"]["unpaired"]["f1"] == round(100 * means["correct_without_predicted"], 2)
    assert [(await predict(env, one, BOTH, EXACT)).without_predicted for one in asked] == [
        result.without_predicted for result in results
    ]


@pytest.mark.parametrize(
    ("action", "settings"),
    [("kg", {}), ("template", {}), ("both", {"without": "triplets"}), ("both", {"retrieval": {"max_edges": 2}})],
)
async def test_paths_need_the_template_and_the_graph_and_keep_to_the_budget(pharmacy, action, settings):
    memory = (await taught(env_of(graph=pharmacy))).memory
    agent = Agent(env_of(graph=pharmacy, rounds=2, memory=memory, **settings), FixedPolicy(Action(action)))
    assert [agent.ask(f"Which drugs treat Illness {at}?").predicted for at in (0, 1)] == [[], []]


async def test_dense_search_infers_only_from_its_own_five_triplets_a_round(pharmacy):
    env = await taught(env_of(graph=pharmacy, retrieval={"retriever": "dense"}))
    episode = await finish(Request("Which drugs treat Illness 0?"), BOTH, env)
    graph, held = env.linker.graph, list(episode.evidence.edges)
    assert episode.evidence.predicted and len(held) <= 5 * len(episode.rounds)
    assert set(episode.evidence.predicted.answers) <= set(graph.ends[held].ravel())
    path = ("Illness 0 | disease_protein | GENE0", "A0 | drug_protein | GENE0", "C0 | drug_protein | GENE0")
    given = tuple(edge for edge in range(len(graph.ends)) if str(graph.triplet(edge)) in path)
    episode = await finish(Request("Which drugs treat Illness 0?", oracle_edges=given), BOTH, env)
    assert [claim.name for claim in episode.draft.claims] == ["A0"]  # A walk would give B0 too.


@pytest.fixture(scope="module")
def broken_chains(tmp_path_factory):
    """LONE lacks the edge to its disease, and the disease of PAIRED lacks the edge to its phenotype."""
    file = write_generated(tmp_path_factory.mktemp("broken") / "g.csv", 300)
    rows = ["gene,LONE,contributes,phenotype,First", "gene,PAIRED,contributes,phenotype,Second"]
    rows += ["disease,Its disease,presents,phenotype,First", "gene,PAIRED,underlies,disease,Bare disease"]
    file.write_text("\n".join([file.read_text(), *rows]))
    return file


async def test_a_missing_edge_in_either_hop_is_inferred(broken_chains):
    agent = Agent(await taught(env_of(graph=broken_chains), "gene", TWO_HOPS), BOTH)
    assert [names(agent.ask(entity=gene, path=TWO_HOPS).answers) for gene in ("LONE", "PAIRED")] == [
        {"First"},
        {"Second"},
    ]


async def test_a_model_keeps_the_inferred_group_that_it_chose_when_it_adds_a_lookup(broken_chains, provider, tmp_path):
    env = await taught(
        env_of(provider.settings(tmp_path), graph=broken_chains, llm={"every_role": False}), "gene", TWO_HOPS
    )
    provider.script = lambda form, data, body: {"groups": [2], "bridges": ["Syndrome 5"]} if form == "Answers" else None
    answer = await Agent(env, BOTH).answer(Request(query={"entity": "LONE", "path": TWO_HOPS}))
    assert [item.support for item in answer.answers] == ["inferred"] + ["model"] * 4


async def test_nothing_is_learnt_from_a_random_graph(tmp_path):
    dice = random.Random(0)
    rows = [f"a,A{dice.randrange(300)},{relation},b,B{dice.randrange(300)}" for relation in ("x", "y") * 900]
    (tmp_path / "g.csv").write_text("\n".join(["head_type,head,relation,tail_type,tail", *rows]))
    assert not (await taught(env_of(graph=tmp_path / "g.csv"), "a", ("x",))).memory.templates[0].weighted_paths


async def test_hidden_edges_teach_nothing(pharmacy):
    env, changed = (env_of(graph=pharmacy, hidden_edges=0.3) for _ in range(2))
    graph = changed.linker.graph
    graph._neighbours = np.where(graph.visible[graph._through], graph._neighbours, 0)
    assert (await taught(env)).memory == (await taught(changed)).memory


async def test_on_a_graph_with_fewer_edges_missing_the_weights_are_fitted_again(pharmacy):
    trained = await taught(env_of(graph=pharmacy, hidden_edges=0.3))
    moved, native = env_of(graph=pharmacy, memory=trained.memory), await taught(env_of(graph=pharmacy))
    first, second = (Agent(env, BOTH).ask("Which drugs treat Illness 1?").predicted for env in (moved, native))
    assert [item.assumed_missing for item in first] == [0.1, 0.1]
    assert first[0].confidence == pytest.approx(second[0].confidence, abs=0.05)


@pytest.mark.parametrize("every_role", [False, True])
async def test_a_model_s_template_holds_the_paths_unless_the_roles_are_the_paper_s(
    pharmacy, provider, tmp_path, every_role
):
    env = await taught(env_of(provider.settings(tmp_path), graph=pharmacy, llm={"every_role": every_role}))
    template = env.memory.templates[0]
    assert bool(template.weighted_paths) == (BY_GENE in template.reasoning_flow) == (not every_role)


def test_stated_confidence_is_near_the_share_that_is_right(tmp_path):
    """Diseases are added that have phenotypes and no gene, so a path that reaches a gene is often wrong."""
    file, dice = write_generated(tmp_path / "g.csv", 600), random.Random(1)
    rows = [f"disease,Other {at // 4},presents,phenotype,Mark {dice.randrange(1200)}" for at in range(2400)]
    file.write_text("\n".join([file.read_text(), *rows]))
    offers = calibration(str(file), 0.3, seeds=[0], starts=100)["all"]
    assert offers["offered"] > 200 and offers["stated"] == pytest.approx(offers["right"], abs=0.1)


def test_templates_with_a_fallback_path_keep_their_fingerprint_and_still_infer():
    trees = STORED / "run-1-stopped" / "trees"
    memory = Memory.from_json(Memory.from_json((trees / "templates.json").read_text()).to_json())
    assert memory.fingerprint == json.loads((trees / "trees.json").read_text())["provenance"]["memory"]
    agent = Agent(env_of(graph=STORED / "run-1-inputs" / "graph.csv", hidden_edges=0.3, memory=memory), BOTH)
    whole = Agent(env_of(graph=STORED / "run-1-inputs" / "graph.csv"), BOTH)
    genes = whole.env.linker.graph.names(whole.env.linker.graph.types["gene"])
    guessed = {gene: names(agent.ask(entity=gene, path=TWO_HOPS).predicted) for gene in genes}
    assert any(guessed.values())
    assert all(found <= names(whole.ask(entity=gene, path=TWO_HOPS).answers) for gene, found in guessed.items())


async def test_an_agent_trained_with_edges_hidden_gives_no_genes_for_a_disease_that_has_none():
    memory = (await taught(env_of(graph="hpo", hidden_edges=0.3), "disease", ("underlies",))).memory
    agent = Agent(env_of(graph="hpo", memory=memory), BOTH)
    assert memory.templates[0].weighted_paths
    for disease in ("Down syndrome", "Alveolar echinococcosis", "Cysticercosis"):
        answer = agent.ask(f"Which genes cause {disease}?")
        assert (answer.status, answer.predicted) == ("not_found", [])
        assert answer.reason.startswith("Not recorded: hpo does not record any genes")
