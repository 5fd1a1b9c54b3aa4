"""An agent folder on the machine that made it, on another, and in a stranger's hands."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import sse_ray
from sse_ray.agent.folder import copy_inputs
from sse_ray.config import load_config
from sse_ray.config.agents import configure
from sse_ray.errors import InputError
from sse_ray.evaluation.run import choose_questions
from sse_ray.knowledge.sources import open_graph
from sse_ray.prompts import own_prompts
from sse_ray.rollout.dataset import TreeDataset
from sse_ray.storage import StoragePath
from sse_ray.training.export import complete_agent
from tests import samples
from tests.hub import NAME, local_hub

STORED = Path(__file__).parent / "stored"
ASK = "Which drugs help with the wheeze?"


def edit(file, **changes):
    stored = json.loads(file.read_text())
    file.write_text(json.dumps(stored | changes | {"settings": stored["settings"] | changes.get("settings", {})}))


@pytest.fixture
def old_run(tmp_path):
    """A stored run of format 1, as if it had been trained here on a graph with its own words and aliases."""
    run, data = shutil.copytree(STORED / "run-1", tmp_path / "home" / "run"), tmp_path / "home"
    files = {
        "graph": ("kg.csv", samples.CLINIC),
        "aliases": ("names.csv", "type,name,alias\ndisease,asthma,wheeze\n"),
        "vocabulary": ("words.yaml", "relations: {indication: {head: drug, forward: [helps with]}}"),
        "questions": ("own.csv", "question,answer\nWhich drugs treat asthma?,Salbutamol\n"),
    }
    settings = {key: str(data / name) for key, (name, _) in files.items()}
    for name, text in files.values():
        (data / name).write_text(text)
    facts = {"graph_name": "kg.csv", "graph_fingerprint": open_graph(load_config(settings)).graph.fingerprint}
    for manifest in (run / "agent" / "agent.json", run / "trees" / "trees.json"):
        edit(manifest, settings=settings, **facts)
    (run / "config.yaml").write_text(yaml.safe_dump({"run_dir": str(run)}))
    return run


def export(run, **settings):
    base = shutil.copytree(run / "agent" / "model", run.parent / "base")
    (base / "tokenizer_config.json").write_text(json.dumps({"name_or_path": str(base), "eos_token": "</s>"}))
    config, folder = load_config({"proxy": {"model": base}}, settings), StoragePath(str(run))
    complete_agent(config, TreeDataset(folder / "trees", config.reward), folder)
    return run / "agent"


@pytest.fixture
def travelled(old_run, tmp_path):
    """The exported agent and the graph under another name, with nothing else left of the machine that made them."""
    agent = shutil.copytree(export(old_run), tmp_path / "away" / "agent")
    graph = shutil.copy(old_run.parent / "kg.csv", tmp_path / "away" / "renamed.csv")
    shutil.rmtree(old_run.parent)
    return agent, graph


def names(agent, **settings):
    return [item.name for item in sse_ray.load(agent, policy="kg", **settings).ask(ASK).answers]


@pytest.mark.parametrize("is_exported_now", [False, True])
def test_an_agent_in_its_run_finds_its_files_even_after_the_graph_is_edited_or_the_run_moved(old_run, is_exported_now):
    agent = export(old_run) if is_exported_now else old_run / "agent"
    assert configure(agent)[0].questions == str(old_run.parent / "own.csv")
    assert sorted(names(shutil.copytree(old_run, old_run.with_name("moved")))) == ["Budesonide", "Salbutamol"]
    with (old_run.parent / "kg.csv").open("a") as graph:
        graph.write("indication,indication,DB9,drug,Montelukast,007,disease,asthma,\n")
    assert "Montelukast" in names(agent)


def test_elsewhere_it_has_its_words_and_aliases_and_says_which_files_to_pass(travelled, generated):
    agent, graph = travelled
    (agent.parent / "config.yaml").write_text("another: !program's file")
    assert sorted(names(agent, graph=graph)) == ["Budesonide", "Salbutamol"]
    assert configure(agent, {"graph": generated})[0].vocabulary is None
    with pytest.raises(InputError, match="trained with graph=kg.csv, .* pass --graph FILE$"):
        sse_ray.load(agent)
    with pytest.raises(InputError, match="own.csv.* pass --questions FILE"):
        choose_questions(*configure(agent, {"graph": graph}), "held_out", False)


def test_trees_bring_their_files_to_an_agent_that_is_trained_from_them(old_run):
    settings = json.loads((old_run / "trees" / "trees.json").read_text())["settings"]
    copy_inputs(settings, {"plan": "Plan well."}, StoragePath(f"{old_run}/trees/carried"))
    for name in ("names.csv", "words.yaml"):
        (old_run.parent / name).unlink()
    assert len(names(export(old_run))) == 2
    assert own_prompts(configure(old_run)[0].prompts) == {"plan": "Plan well."}


def test_the_proxy_keeps_the_prompt_that_it_was_trained_with_under_other_role_prompts(old_run, tmp_path):
    def chances(**settings):
        return sse_ray.load(old_run, **settings).ask(ASK).rounds[0].probabilities

    with_built_in, trained, later = chances(), tmp_path / "trained", tmp_path / "later"
    for folder, name, text in ((trained, "proxy", "Choose.\n{information_gap}\nAction:"), (later, "plan", "Plan.")):
        samples.cli("prompts", folder)
        (folder / f"{name}.txt").write_text(text)
    with_own = chances(prompts=trained)
    export(old_run, prompts=trained)
    shutil.rmtree(trained)
    assert chances() == chances(prompts=later) == with_own != with_built_in


def test_the_folder_holds_no_path_and_no_question_and_its_card_gives_the_results(travelled, tmp_path):
    agent, _ = travelled
    stored = b"".join(file.read_bytes() for file in agent.rglob("*") if file.is_file())
    assert [text for text in (str(tmp_path), "Syndrome") if text.encode() in stored] == []
    assert json.loads((agent / "model" / "tokenizer_config.json").read_text()) == {"eos_token": "</s>"}
    card = (agent / "README.md").read_text()
    assert [text for text in ("| GRPO", "| Fixed kg", "`kg.csv`", "`aliases/`") if text not in card] == []


def test_the_folder_holds_no_server_s_address_and_asks_for_one(old_run, tmp_path):
    llm = {"model": "hosted_vllm/small", "api_base": "https://me:secret@lab.example/v1"}
    edit(old_run / "trees" / "trees.json", settings={"roles": "llm", "llm": llm})
    agent = shutil.copytree(export(old_run), tmp_path / "away" / "agent")
    assert not any(b"lab.example" in file.read_bytes() for file in agent.rglob("*") if file.is_file())
    with pytest.raises(InputError, match="pass llm.api_base="):
        configure(agent, {"graph": str(old_run.parent / "kg.csv")})


def test_the_hubs_own_command_publishes_an_agent_and_its_name_loads_it(travelled, tmp_path):
    agent, graph = travelled
    with local_hub(tmp_path / "hf") as variables:
        env = os.environ | variables
        upload = [Path(sys.executable).with_name("hf"), "upload", NAME, agent]
        subprocess.run(upload, env=env, check=True, timeout=60)
        shutil.rmtree(agent)
        words = ("ask", ASK, "--graph", graph, "policy=kg", "--agent")
        assert "Salbutamol" in samples.cli(*words, f"hf://{NAME}", env=env).stdout
        (line,) = samples.cli(*words, "hf://someone/else", env=env, status=1).stderr.splitlines()
    assert line.startswith("Error: hf://someone/else is not an agent")


@pytest.mark.parametrize("version", [1, 2])
def test_a_folder_chooses_no_file_server_or_code(travelled, clinic, tmp_path, monkeypatch, version):
    agent, _ = travelled
    shutil.rmtree(agent / "aliases")
    (agent / "vocabulary.yaml").unlink()
    monkeypatch.chdir(agent.parent)
    plain = {
        "graph": "hpo",
        "aliases": None,
        "vocabulary": None,
        "passages": None,
        "roles": "llm",
        "llm": {},
        "retrieval": {},
    }
    for key, settings in {
        "graph": clinic,
        "aliases": {"aliases": [clinic["aliases"]]},
        "vocabulary": {"vocabulary": "../words.yaml"},
        "retrieval.encoder": {"retrieval": {"encoder": "agent/model"}},
        "retrieval.retriever": {"retrieval": {"retriever": "no_such_module:edges@0"}},
        "passages": {"passages": str(tmp_path)},
        "llm.api_base": {"llm": {"api_base": "http://127.0.0.1:9"}},
        "llm.dev.model": {"llm": {"dev": {"model": "huggingface/http://127.0.0.1:9"}}},
    }.items():
        edit(agent / "agent.json", format=version, graph_fingerprint="", settings=plain | settings)
        with pytest.raises(InputError, match=f"trained with {key}="):
            configure(agent)
    ignored = {"proxy": {"vllm": {"trust_remote_code": True}}, "llm": {"api_key_env": "HOME", "cache": str(tmp_path)}}
    edit(agent / "agent.json", settings=plain | ignored)
    config, _ = configure(agent)
    assert (config.proxy.vllm, config.llm.api_key_env, config.llm.cache) == ({}, None, None)


def test_a_folder_cannot_lead_outside_by_a_link_or_by_its_model(travelled, tmp_path):
    agent, graph = travelled
    config = agent / "model" / "config.json"
    (agent / "model" / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config.write_text(json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.C"}}))
    with pytest.raises(InputError, match="cannot be loaded"):
        sse_ray.load(agent, graph=graph).ask(ASK)
    assert not (tmp_path / "ran").exists()
    for message, spoil in {
        "sets attn_implementation": lambda: config.write_text('{"attn_implementation": "someone/kernel"}'),
        "holds an adapter": config.with_name("adapter_config.json").touch,
        "format version 3": lambda: edit(agent / "agent.json", format=3),
        "link that leaves": lambda: (agent / "aliases" / "01.csv").symlink_to(graph),
    }.items():
        spoil()
        with pytest.raises(InputError, match=message):
            configure(agent)
