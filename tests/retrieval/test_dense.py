import json
import subprocess
import sys
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sse_ray
from sse_ray.actors.indexing import _kinds_needed
from sse_ray.config import load_config
from sse_ray.knowledge.sources import open_graph
from sse_ray.retrieval import vectors
from sse_ray.retrieval.dense import TripletIndex
from sse_ray.retrieval.encoder import encoder_named
from sse_ray.retrieval.vectors import TripletVectors, VectorsMissing
from tests.samples import cli, question, write_generated

ENCODER = encoder_named(load_config().retrieval.encoder)


def linker_of(graph, hidden=0):
    return open_graph(load_config({"graph": str(graph)}), hidden)


@given(gene=st.integers(0, 9), hops=st.integers(0, 2), most=st.integers(1, 20), hidden=st.sampled_from([0, 0.4, 0.99]))
def test_a_search_equals_brute_force(generated, gene, hops, most, hidden):
    linker, gap = linker_of(generated, hidden), f"diseases that GENE{gene} underlies"
    graph, pattern = linker.graph, linker.graph.schema.resolve("gene", ["underlies", "presents"])[:hops]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(vectors, "BLOCK", 50)
        found = TripletIndex(linker, ENCODER).search(gap, pattern, most)

    relations = [hop.relation for hop in pattern] or graph.schema.vocabulary.relations
    edges = [edge for edge in range(len(graph.ends)) if graph.triplet(edge).relation in relations]
    edges = [edge for edge in edges if not hidden or graph.visible[edge]]
    text, query = TripletVectors(linker, ENCODER).text, ENCODER.encode([gap])[0]
    cosines = ENCODER.encode([text(edge) for edge in range(len(graph.ends))]) @ query
    assert len(set(found) & set(edges)) == len(found)
    assert list(cosines[found]) == pytest.approx(sorted(cosines[edges])[::-1][:most], abs=1e-5)


def test_encoding_goes_on_from_the_blocks_that_were_stored_and_a_worker_leaves_it_to_the_cluster(
    generated, tmp_path, monkeypatch
):
    monkeypatch.setenv("SSE_RAY_CACHE", str(tmp_path))
    monkeypatch.setattr(vectors, "BLOCK", 25)
    linker = linker_of(generated)
    pattern, triplets = linker.graph.schema.resolve("gene", ["underlies"]), TripletVectors(linker, ENCODER)
    file = triplets.file(linker.graph.schema.hops[pattern[0]][0] // 2)
    first, second, last = file.missing()
    file.write(last, marked := np.full((10, 384), 0.5, np.float32).tobytes())
    file.write(first, bytes(25 * 384 * 4))
    next(file.folder.glob(f"{first.start}-*.stored")).unlink()

    with monkeypatch.context() as worker, pytest.raises(VectorsMissing) as raised:
        worker.setattr(vectors.VectorFile, "encodes_missing", False)
        TripletIndex(linker, ENCODER).search("gap", pattern, 1)
    assert (raised.value.args, file.missing()) == ((file.kind,), [first, second])

    TripletIndex(linker, ENCODER).search("gap", pattern, 1)
    assert (file.missing(), file.read(last)) == ([], marked)
    np.testing.assert_allclose(file.mapped()[:50], ENCODER.encode([*map(triplets.text, file.rows[:50])]), atol=1e-5)
    assert len(list((tmp_path / "indexes").iterdir())) == 1


@pytest.mark.parametrize(
    "damage",
    [lambda old: b"", lambda old: old[:-1], lambda old: old + b"more", lambda old: bytes(1536) + old[1536:], None],
)
def test_a_damaged_index_is_encoded_again(clinic, tmp_path, monkeypatch, damage):
    monkeypatch.setenv("SSE_RAY_CACHE", str(tmp_path))
    linker = linker_of(clinic["graph"])
    search = ("drugs that treat asthma", linker.graph.schema.resolve("disease", ["indication"]), 20)
    found = TripletIndex(linker, ENCODER).search(*search)
    (file,) = tmp_path.glob("indexes/*/*.f32")
    whole = file.read_bytes()
    file.write_bytes(damage(whole)) if damage else file.unlink()
    assert TripletIndex(linker, ENCODER).search(*search) == found
    assert file.read_bytes().startswith(whole)


def test_an_encoder_that_is_saved_again_in_its_folder_gets_a_new_index(clinic, tmp_path):
    linker, folders = linker_of(clinic["graph"]), []
    for weights in (b"first", b"first", b"second"):
        (tmp_path / "model.safetensors").write_bytes(weights)
        folders.append(TripletVectors(linker, encoder_named(str(tmp_path))).file(0).folder)
    assert folders[0] == folders[1] != folders[2]


def test_rules_need_only_the_relations_that_their_questions_name(clinic):
    def needed(*texts, roles="graph"):
        config = load_config(clinic, {"roles": roles})
        linker = open_graph(config)
        return {
            linker.graph.schema.groups[at].relation for at in _kinds_needed(config, linker, [*map(question, texts)])
        }

    asked = "Which proteins do drugs that treat asthma target?"
    assert needed(asked, "What is the capital of France?") == {"indication", "drug_protein"}
    assert len(needed(asked, roles="llm")) == 6


@pytest.mark.slow
def test_the_cluster_s_index_survives_a_kill_and_reaches_a_worker_with_another_cache(cluster, tmp_path):
    graph, cache = write_generated(tmp_path / "large.csv", 900), tmp_path / "cache"
    linker = linker_of(graph)
    rows = [
        {"question": f"Which phenotypes does Syndrome {number} present?", "answers": ["Mark 1"]} for number in range(4)
    ]
    (questions := tmp_path / "questions.jsonl").write_text("\n".join(map(json.dumps, rows)))
    words = [
        "eval",
        f"--graph={graph}",
        f"--questions={questions}",
        "retrieval.retriever=dense",
        "matching.threshold=1",
    ]
    on_ray, driver = [*words, f"--out={tmp_path / 'ray'}", "cluster.workers=1"], cluster | {"SSE_RAY_CACHE": str(cache)}

    def stored():
        return {marker: marker.stat().st_mtime_ns for marker in cache.glob("indexes/*/*.stored")}

    with subprocess.Popen([sys.executable, "-m", "sse_ray", *on_ray], env=driver) as killed:
        while not stored() and killed.poll() is None:
            time.sleep(0.02)
        killed.kill()
    assert 0 < len(before := stored()) < 8
    said = cli(*on_ray, env=driver).stderr
    assert "Dense index: 3,600 triplets are encoded" in said
    assert (len(stored()), before.items() <= stored().items()) == (8, True)

    # This process shares the worker's cache.
    hop = linker.graph.schema.resolve("disease", ["presents"])[0]
    triplets = TripletVectors(linker, ENCODER)
    file = triplets.file(linker.graph.schema.hops[hop][0] // 2)
    expected = ENCODER.encode([triplets.text(edge) for edge in file.rows[::100]])
    np.testing.assert_allclose(file.mapped()[::100], expected, atol=1e-5)
    agent = sse_ray.load(graph=graph, retrieval={"retriever": "dense"})
    predictions = map(json.loads, (tmp_path / "ray" / "predictions.jsonl").read_text().splitlines())
    assert {made["question"]: made["answers"] for made in predictions} == {
        row["question"]: [item.name for item in agent.ask(row["question"]).answers] for row in rows
    }


def test_dense_retrieval_filters_by_schema_before_it_cuts(clinic):
    agent = sse_ray.load(**clinic, retrieval={"retriever": "dense", "triplets": 2})
    assert {item.name for item in agent.ask("Which drugs treat asthma?").answers} <= {"Salbutamol", "Budesonide"}
    assert [item.name for item in agent.ask("Which drugs are contraindicated in asthma?").answers] == ["Propranolol"]
    # One edge of this kind exists, so faiss pads its result with -1.
    assert [item.name for item in agent.ask("What are the side effects of Salbutamol?").answers] == ["Tremor"]


def test_dense_retrieval_completes_a_chain_over_rounds_and_never_sees_hidden_edges(clinic):
    dense = {"retriever": "dense", "triplets": 1}
    answer = sse_ray.load(**clinic, retrieval=dense).ask("What are the targets of drugs that treat breast cancer?")
    assert ([item.name for item in answer.answers], len(answer.rounds)) == (["ERBB2"], 2)
    assert not sse_ray.load(**clinic, retrieval=dense, hidden_edges=0.999).ask("Which drugs treat asthma?").answers


def test_the_state_says_how_far_dense_triplets_lead(clinic):
    def states(text, retriever="dense", **settings):
        agent = sse_ray.load(**clinic, policy="kg", retrieval={"retriever": retriever, "triplets": 1}, **settings)
        return [played.retrieved for played in agent.ask(text).rounds]

    assert states("What are the targets of drugs that treat breast cancer?") == ["graph 1 bridges", "graph 1 found"]
    assert states("Which drugs treat thrombocytopenia?") == ["graph 1 triplets off the path"]
    assert states("Which drugs treat asthma?", hidden_edges=0.999) == ["graph empty"]
    # A walk has seen all there is, so a bridge that led to no answer promises nothing.
    assert states("What are the targets of drugs that treat hepatitis?", "walk") == ["graph empty"]
