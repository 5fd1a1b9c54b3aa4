import asyncio
import json
import random
import shutil
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace

import pandas as pd
import pytest
from scipy import stats

import sse_ray
from sse_ray.cli.terminal import show_evaluation
from sse_ray.config.agents import configure
from sse_ray.domain import Action, Cardinality, FixedPolicy
from sse_ray.errors import InputError
from sse_ray.evaluation.comparison import compare
from sse_ray.evaluation.metrics import summarise
from sse_ray.evaluation.run import choose_questions, evaluate, run_evaluation
from sse_ray.evaluation.statistics import Estimate, Observation, estimate, paired
from sse_ray.questions.matching import AnswerScores
from sse_ray.questions.readers import read_questions
from sse_ray.questions.settings import MatchingSettings
from sse_ray.questions.splits import split
from sse_ray.rollout.episodes import predict
from sse_ray.rollout.replay import Result
from tests.provider import Provider, completion, guessing_dev
from tests.samples import cli, env_of


def pair(name, near, far, pattern="", cardinality=Cardinality.ALL):
    return [
        Result(f"{name}{hops}", f"{name}{3 - hops}", name, pattern, hops, cardinality, AnswerScores(value), (), 0)
        for hops, value in ((1, near), (2, far))
    ]


def test_the_four_metrics_worked_by_hand():
    summary = summarise([*pair("a", 1.0, 0.5, "x"), *pair("b", 0.5, 0.0, "y"), pair("failed", 1.0, 1.0, "y")[0]])
    assert [summary["multi"][name] for name in ("prec_h1", "prec_h2", "both_cor", "both_wr", "pairs")] == [
        75,
        25,
        25,
        25,
        2,
    ]
    assert summary["by_pattern"]["y"]["multi"]["both_wr"] == 50


def test_statistics_equal_a_paired_t_test_and_copies_within_a_cluster_add_no_certainty():
    dice = random.Random(0)
    first, second = ([dice.gauss(mean) for _ in range(30)] for mean in (0.5, 0))

    def sample(values, copies):
        return {
            f"{at}/{copy}": Observation(str(at), value) for at, value in enumerate(values) for copy in range(copies)
        }

    expected = stats.ttest_rel(first, second)
    for copies in (1, 5):
        found = paired(sample(first, copies), sample(second, copies))
        assert (found.p, found.mean + found.margin) == pytest.approx(
            (expected.pvalue, expected.confidence_interval().high)
        )
    assert estimate(sample([1.0], 3)) == Estimate(1.0, None, None)
    assert estimate(sample([1.0], 3)).text(".1f") == "1.0"


def test_rows_are_paired_within_each_seed_and_a_bridge_is_one_cluster_across_seeds():
    def seed(a, b):
        return [*pair("a", 1.0, a, cardinality=Cardinality.ONE), *pair("b", 1.0, b, cardinality=Cardinality.ONE)]

    policies = {"base": {0: seed(0, 0), 1: seed(1, 0)}, "new": {0: seed(1, 1), 1: seed(1, 0)}, "late": {1: seed(1, 1)}}
    base, new, late, absent = compare((policies | {"absent": {}}).items(), ("base", policies["base"]), "both_cor")
    assert (base.value.mean, base.difference, new.value.mean, new.difference_by_seed) == (25, None, 75, {0: 100, 1: 0})
    # Both bridges gain 100 in one seed and 0 in the other, so the two clusters agree exactly.
    assert new.difference == Estimate(50, 0, 0)
    assert (late.difference.mean, late.questions, new.metrics["single"]["pairs"]) == (50, 4, 4)
    assert (absent.seeds, absent.value, absent.difference) == ([], None, None)


def test_rows_on_other_questions_with_the_same_ids_are_not_paired():
    own = pair("a", 1.0, 1.0)
    (other,) = compare([("other", {0: [replace(each, cluster="b") for each in own]})], ("own", {0: own}), "reward")
    assert other.difference is None


def test_a_split_by_row_is_taken_as_it_is_only_when_it_is_the_agent_s_own(generated):
    def configured(**settings):
        return configure(None, {"graph": generated, "split": {"by": "row", "drawn": 600}}, settings)[0]

    own = configured()
    parts = split(choose_questions(own, None, "all", False), own.split, own.seed)
    folder = SimpleNamespace(manifest=SimpleNamespace(trained_on=parts.trained_on, settings={}))
    assert {each.key for each in parts.held_out} & set(parts.trained_on)
    assert choose_questions(own, folder, "held_out", False) == parts.held_out
    for other in (configured(seed=1), configured(split={"held_out": 0.9})):
        with pytest.raises(InputError, match="trained on"):
            choose_questions(other, folder, "held_out", False)
    with pytest.raises(InputError, match="validation part of the split has no questions"):
        choose_questions(configured(split={"validation": 0}), None, "validation", False)


async def test_a_failed_episode_s_spend_and_its_partner_are_counted(generated, tmp_path):
    with Provider({"graph": generated}) as provider:
        llm = provider.settings(tmp_path / "calls", usd_per_million=[1e6, 0])
        config, _ = configure(None, llm, {"graph": generated, "split": {"drawn": 8}, "matching": {"threshold": 1}})
        questions = choose_questions(config, None, "all", False)
        provider.script = lambda form, data, body: (
            completion("", "content_filter")
            if form == "Verdict" and data["question"] == questions[0].request.text
            else None
        )
        summary = (await evaluate(config, None, questions, tmp_path / "out")).summary
    lines = (tmp_path / "out" / "predictions.jsonl").read_text().splitlines()
    assert (summary["failed"], summary["partner_failed"]) == (1, 1)
    assert summary["usd"] > sum(json.loads(line)["usage"]["usd"] for line in lines) > 0


async def test_a_folder_that_holds_someone_s_summary_is_left_alone(generated, tmp_path):
    config, _ = configure(None, {"graph": generated, "split": {"drawn": 4}})
    (tmp_path / "summary.json").write_text("mine")
    with pytest.raises(InputError, match="is not this evaluation's"):
        await evaluate(config, None, choose_questions(config, None, "all", False), tmp_path)
    assert (tmp_path / "summary.json").read_text() == "mine"


async def test_failed_episodes_are_counted_apart_and_only_they_are_run_again(clinic, provider, tmp_path):
    (tmp_path / "q.csv").write_text(
        "question,answers\nWhich drugs treat asthma?,Salbutamol\nName a drug that treats hypertension.,Propranolol"
    )
    config, _ = configure(
        None,
        clinic,
        provider.settings(tmp_path / "calls"),
        {"questions": tmp_path / "q.csv", "matching": {"threshold": 1}},
    )
    questions = choose_questions(config, None, "all", False)
    provider.script = lambda form, data, body: (
        completion("", "content_filter") if "asthma" in data["question"] else None
    )
    first = (await evaluate(config, None, questions, tmp_path / "out")).summary
    assert (first["failed"], first["unpaired"]["accuracy"], first["unpaired"]["questions"]) == (1, 100, 1)
    provider.script = lambda *_: None
    provider.requests.clear()
    second = (await evaluate(config, None, questions, tmp_path / "out")).summary
    assert (second["failed"], second["unpaired"]["accuracy"], len(provider.requests)) == (0, 75, 4)
    assert [
        len(json.loads(line)["rounds"]) for line in (tmp_path / "out" / "predictions.jsonl").read_text().splitlines()
    ] == [1, 1]


OWN = """id,question,answers,Drug class,status
007,Which drugs treat asthma?,"Salbutamol, Budesonide",=lung,draft
Q2,What are the targets of Salbutamol?,B2AR,=lung,draft
Q3,Which drugs treat hypertensoin?,Propranolol,heart,final
Q4,Why is \x1b[2Jthe sky blue?,Scattering,,final
"""


async def test_an_evaluation_says_what_cannot_be_learnt_from_and_its_failures_can_be_studied(clinic, tmp_path, capsys):
    (tmp_path / "q.csv").write_text(OWN)
    settings = clinic | {"questions": tmp_path / "q.csv"}
    made = await run_evaluation(None, settings, out=tmp_path / "out", by=["Drug class"])
    rows, summary = made.predictions, made.summary
    lines = (tmp_path / "out" / "predictions.jsonl").read_text().splitlines()
    assert sorted(map(json.loads, lines), key=lambda row: row["id"]) == rows
    assert [rows[0][key] for key in ("id", "drug_class", "given_status", "status")] == [
        "007",
        "=lung",
        "draft",
        "answered",
    ]
    assert (rows[0]["scores"]["f1"], rows[0]["linked"][0]["name"]) == (1, "asthma")
    assert [rows[1][key] for key in ("gold", "missed", "extra")] == [["B2AR"], ["B2AR"], ["ADRB2"]]
    assert {value: group["f1"] for value, group in summary["by"]["Drug class"].items()} == {
        "": 0,
        "=lung": 50,
        "heart": 0,
    }
    assert [case["id"] for case in summary["worst"]] == ["Q2", "Q3", "Q4"]
    assert [(row["name"], row["alias"]) for row in summary["aliases"]] == [
        ("ADRB2", "B2AR"),
        ("hypertension", "hypertensoin"),
    ]
    show_evaluation(summary)
    shown, before = capsys.readouterr()
    assert "cannot read 1 of 4 questions" in before
    assert "In 1 other a name fits no entity, or several: 'hypertensoin'" in before
    assert "lacks 2 of 5 different gold answers.\n  Among them: 'B2AR', 'Scattering'" in before
    assert ("extra 1: ADRB2" in shown, "\x1b" in shown + before) == (True, False)

    (tmp_path / "aliases.csv").write_text("name,alias\nADRB2,B2AR\nhypertension,hypertensoin")
    mended = await run_evaluation(None, settings | {"aliases": tmp_path / "aliases.csv"})
    assert [row["scores"]["recall"] for row in mended.predictions] == [1, 1, 1, 0]
    with pytest.raises(InputError, match="no column 'topic'; there are cardinality, drug_class"):
        await run_evaluation(None, settings, by=["topic"])


def test_a_column_that_is_named_as_a_score_is_kept(clinic):
    questions = pd.DataFrame({"question": ["Which drugs treat hypertension?"], "answer": "Propranolol", "f1": "mine"})
    assert sse_ray.evaluate(questions, **clinic).predictions[["given_f1", "f1"]].values.tolist() == [["mine", 1]]


async def test_an_agent_s_cosine_rule_does_not_reach_other_questions(clinic, tmp_path):
    agent = shutil.copytree(Path(__file__).parents[1] / "stored" / "run-1" / "agent", tmp_path / "agent")
    manifest = agent / "agent.json"
    manifest.write_text(manifest.read_text().replace('"threshold": 1.0', '"threshold": 0.9'))
    (tmp_path / "q.csv").write_text(OWN)
    made = await run_evaluation(agent, clinic | {"questions": tmp_path / "q.csv", "policy": "kg"})
    assert (configure(agent, clinic)[0].matching.threshold, made.summary["matching_encoder"][:4]) == (0.9, "none")


async def test_a_folder_serves_one_evaluation_at_a_time_and_never_another_server_or_cache(clinic, provider, tmp_path):
    (tmp_path / "q.csv").write_text("question,answers\nWhich drugs treat asthma?,Salbutamol")

    async def requests(server, cache):
        server.requests.clear()
        await run_evaluation(None, clinic | server.settings(tmp_path / cache) | {"questions": tmp_path / "q.csv"})
        return len(server.requests)

    first, second = await asyncio.gather(requests(provider, "a"), requests(provider, "a"), return_exceptions=True)
    assert (first > 0, "in use by another evaluation" in str(second)) == (True, True)
    with Provider(clinic) as other:
        again = [await requests(*case) for case in ((provider, "a"), (provider, "b"), (other, "a"))]
    assert again == [0, first, first]


def test_graph_roles_reach_the_ceiling_of_the_partial_graph_on_biohopr(shared):
    data = shared / "data"
    summary = json.loads(
        cli(
            "eval",
            "--graph",
            data / "primekg_edges.tsv.gz",
            "--questions",
            data / "biohopr.json.gz",
            "--json",
            "matching.threshold=1",
        ).stdout
    )
    single = summary["single"]
    assert (single["pairs"], len(summary["by_pattern"])) == (1796, 12)
    assert (single["prec_h1"] >= 79, single["prec_h2"] >= 36, single["both_cor"] >= 34.5) == (True, True, True)


async def test_medhop_is_answered_from_its_abstracts(shared, clinic, provider, tmp_path):
    config, _ = configure(
        None,
        clinic,
        provider.settings(tmp_path),
        {"questions": shared / "data" / "medhop.json.gz", "matching": {"threshold": 1}},
    )
    (question, *_) = choose_questions(config, None, "all", False)
    provider.script = lambda form, data, body: {
        "Task": {"limit": 1},
        "Answers": {"names": ["DB00072", "DB00294"]},
    }.get(form)
    assert (await evaluate(config, None, [question], tmp_path / "out")).summary["unpaired"]["accuracy"] == 100
    shown = json.loads(provider.requests[1]["messages"][1]["content"])["passages"]
    assert len(shown) == 5
    assert all(any(whole.startswith(text) for whole in question.request.passages) for text in shown)


@pytest.mark.parametrize(
    ("retriever", "setting", "given"), [("closed_book", "closed book", 0), ("walk", "given abstracts", 47)]
)
async def test_the_direct_baseline_gets_abstracts_only_when_its_setting_says_so(
    shared, clinic, provider, tmp_path, retriever, setting, given
):
    own = {"roles": "direct", "questions": shared / "data" / "medhop.json.gz", "retrieval": {"retriever": retriever}}
    config, _ = configure(None, clinic, provider.settings(tmp_path), own, {"policy": "none"})
    provider.script = lambda *_: {"names": ["DB00072"]}
    summary = (await evaluate(config, None, choose_questions(config, None, "all", False)[:1], tmp_path / "out")).summary
    sent = json.loads(provider.requests[0]["messages"][1]["content"])
    assert (summary["setting"], len(sent.get("passages", ()))) == (setting, given)


async def test_biohopr_takes_a_tenth_of_the_paper_s_tokens(shared, tmp_path):
    from litellm import token_counter

    graph, questions = (
        {"graph": shared / "data" / "primekg_edges.tsv.gz"},
        read_questions(shared / "data" / "biohopr.json.gz")[::47],
    )
    with Provider(graph, count_tokens=lambda text: token_counter(text=text)) as provider:
        provider.script, env = guessing_dev, env_of(graph, provider.settings(tmp_path, every_role=False))
        made = [await predict(env, each, FixedPolicy(Action.KG), MatchingSettings(threshold=1)) for each in questions]
    assert 0 < fmean(each.usage.calls + each.usage.cached_calls for each in made) <= 1.6
    assert fmean(each.usage.tokens + each.usage.cached_tokens for each in made) <= 1200
