import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sse_ray
from sse_ray.config import load_config
from sse_ray.domain import Action, FixedPolicy
from sse_ray.errors import InputError
from sse_ray.knowledge.graph import Graph
from sse_ray.questions.matching import score_answers
from sse_ray.questions.readers import read_questions
from sse_ray.questions.settings import MatchingSettings
from sse_ray.questions.sources import load_questions
from sse_ray.rollout.episodes import find_lesson, predict
from sse_ray.rollout.growing import Branching, grow_tree
from tests.samples import env_of

ASTHMA = {"entity": "asthma", "path": ["indication"]}
ADRB2 = {"entity": "ADRB2", "path": ["drug_protein:target"]}
KINDS = ["both", "either", "without", "count", "yes_no", "most", "three"]
QUESTIONS = [
    "Which drugs treat asthma?",
    "Which asthma drugs target ADRB2?",
    "Which drugs that target ADRB2 are not contraindicated in asthma?",
    "How many drugs treat asthma?",
    "Does propranolol treat asthma?",
    "Which drug has the most indications?",
]


@pytest.fixture(scope="module")
def rows(generated):
    return [line.split(",") for line in generated.read_text().splitlines()[1:]]


@pytest.fixture(scope="module")
def agent(generated):
    return sse_ray.load(graph=generated)


@settings(max_examples=150)
@given(seed=st.integers(0, 100_000))
def test_a_query_equals_set_algebra_on_the_file_s_rows(agent, rows, seed):
    dice, links = random.Random(seed), {(*row[:2], row[2], *row[3:]) for row in rows}
    links |= {(*link[3:], link[2], *link[:2]) for link in links}
    start_type, relation, wanted = dice.choice(sorted({(link[0], link[2], link[3]) for link in links}))
    pairs = {(link[1], link[4]) for link in links if (link[0], link[2], link[3]) == (start_type, relation, wanted)}

    def draw(depth):
        if not depth:
            start = dice.choice(sorted(pairs)[:12])[0]
            return {"entity": start, "path": [relation]}, {end for begin, end in pairs if begin == start}
        operator, (first, one), (second, other) = dice.choice(["and", "or", "without"]), draw(depth - 1), draw(0)
        return {operator: [first, second]}, {"and": one & other, "or": one | other, "without": one - other}[operator]

    query, expected = draw(dice.randrange(3))
    assert agent.ask(query=query | {"count": True}).value == len(expected)
    subject = dice.choice(sorted(pairs)[:12])[1]
    assert agent.ask(query=query | {"holds": subject}).value == (subject in expected or None)
    counts = Counter(end for _, end in pairs if end in expected)
    most = agent.ask(query={"most": [query, {"every": start_type, "path": [relation]}]})
    assert {item.name for item in most.answers} == {end for end in counts if counts[end] == max(counts.values())}

    onward, third = dice.choice(
        sorted({(link[2], link[3]) for link in links if link[0] == wanted and link[3] != start_type})
    )
    answer = agent.ask(query={"or": [query, query], "path": [onward]})
    ends = {link[4] for link in links if link[1] in expected and link[2:4] == (onward, third)}
    assert ({item.name for item in answer.answers}, answer.total) == (ends, len(ends))
    for item in answer.answers:
        assert 0 < len(item.paths) <= item.path_count
        assert all(item.name in (path[-1].head, path[-1].tail) for path in item.paths)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({}, "one of entity"),
        (ASTHMA | {"cuont": True}, "cuont"),
        (ASTHMA | {"count": True, "limit": 2}, "only one of"),
        ({"and": [ASTHMA]}, "two parts"),
        ({"and": [ASTHMA, {"entity": "Imatinib", "path": ["indication"]}]}, "one type"),
        ({"without": [{"every": "drug"}, ASTHMA]}, "named entity"),
        ({"every": "planet"}, "no type 'planet'"),
        ({"or": [ASTHMA] * 17}, "at most 16 parts"),
        ({"or": [{"or": [{"or": [{"or": [ASTHMA, ADRB2]}]}]}]}, "4 deep"),
    ],
)
def test_a_bad_query_is_refused_with_its_fault(clinic, query, message):
    with pytest.raises(InputError, match=message):
        sse_ray.load(**clinic).ask(query=query)


def test_a_cut_search_gives_no_count_no_exclusion_and_no_winner(tmp_path):
    rows = [f"drug,Pill {at},treats,disease,wide" for at in range(30)] + ["drug,Pill 9,treats,disease,rare"]
    (tmp_path / "g.csv").write_text("\n".join(["head_type,head,relation,tail_type,tail", *rows]))
    agent = sse_ray.load(graph=tmp_path / "g.csv", retrieval={"max_edges": 10})
    assert (agent.ask("How many drugs treat wide?").value, agent.ask("How many drugs treat rare?").value) == (None, 1)
    for text in (
        "Which drugs treat rare but not wide?",
        "Does Pill 9 treat wide?",
        "Which disease has the most drugs?",
    ):
        answer = agent.ask(text)
        assert (answer.answers, answer.truncated, "was cut" in answer.reason) == ([], True, True)
    assert [item.name for item in agent.ask("Which drug treats the most diseases?").answers] == ["Pill 9"]


@pytest.mark.parametrize(
    "shut", [{"policy": "none"}, {"policy": "template"}, {"retrieval": {"retriever": "closed_book"}}]
)
def test_no_edge_is_read_unless_the_action_includes_the_graph(clinic, monkeypatch, shut):
    agent = sse_ray.load(**clinic, **shut)
    monkeypatch.setattr(Graph, "follow", lambda *_: pytest.fail("an edge was read"))
    for text in QUESTIONS:
        answer = agent.ask(text)
        assert (answer.answers, answer.value, answer.total, bool(answer.read_as)) == ([], None, 0, True)


def test_dense_retrieval_never_becomes_a_walk(clinic):
    agent = sse_ray.load(**clinic, retrieval={"retriever": "dense", "triplets": 1}, rounds=1)
    answers = [agent.ask(text) for text in QUESTIONS]
    assert [(answer.total, answer.value) for answer in answers] == [
        (1, None),
        *[(0, None)] * 2,
        (1, None),
        *[(0, None)] * 2,
    ]
    patient = sse_ray.load(**clinic, retrieval={"retriever": "dense", "triplets": 2})
    assert [item.name for item in patient.ask(QUESTIONS[1]).answers] == ["Salbutamol"]


@pytest.mark.parametrize("kind", KINDS)
async def test_each_kind_is_drawn_read_back_and_rewarded_only_for_searching(generated, kind):
    config = load_config({"graph": str(generated), "split": {"drawn": 12, "kinds": [kind]}})
    env, matching, questions = (
        env_of(graph=generated),
        MatchingSettings(),
        load_questions(None, config, config.split, 0),
    )
    assert len(questions) == 12
    for question in questions:
        tree = await grow_tree(env, question, Branching(FixedPolicy(Action.BOTH), matching))
        assert [branch.reward_scores.f1 for branch in tree.nodes[0].branches] == [0, 1, 0, 1], question
    lesson = await find_lesson(env, questions[0], matching)
    proposal = await env.roles.write_template(lesson, None, ("reasoning_flow",))
    assert "Syndrome" not in proposal.texts["reasoning_flow"] and " > " in proposal.texts["reasoning_flow"]


async def test_counts_yes_or_no_and_so_many_are_read_from_a_file_and_marked(clinic, tmp_path):
    right = {
        "How many drugs treat asthma?": "2",
        "How many drugs treat bronchitis?": "0",
        "Does salbutamol treat asthma?": "Yes",
        "Does propranolol treat asthma?": "no",
        "Is there any drug for asthma?": "true",
        "List two diseases that are linked to ADRB2 or NAN": "asthma|bronchitis|leukemia",
    }
    wrong = {"How many asthma drugs are there?": "3", "Is salbutamol indicated for asthma?": "no"}
    (tmp_path / "q.csv").write_text("\n".join(["question,answer", *map(",".join, (right | wrong).items())]))
    env, questions = env_of(clinic), read_questions(tmp_path / "q.csv")
    matching = MatchingSettings(threshold=1)
    predictions = [await predict(env, question, FixedPolicy(Action.KG), matching) for question in questions]
    assert [prediction.scores.f1 for prediction in predictions] == [1] * len(right) + [0] * len(wrong)
    assert score_answers(["3.0"], questions[0], MatchingSettings(), env.linker).f1 == 0
