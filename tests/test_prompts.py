"""`prompts=FOLDER`."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer

import sse_ray
from sse_ray.agent.environment import fingerprints
from sse_ray.config import load_config
from sse_ray.domain import State
from sse_ray.errors import InputError
from sse_ray.memory.memory import Memory
from sse_ray.prompts import BUILT_IN
from sse_ray.proxy.prompt import Prompter
from sse_ray.training.resuming import file_hashes

TEXTS = st.text("ab {}notes\n\\1", max_size=12)


@given(fields=st.tuples(*[TEXTS] * 5))
def test_the_built_in_prompt_has_the_tokens_that_stored_proxies_were_trained_on(tiny_model, fields):
    tokenizer = Tokenizer.from_file(str(tiny_model / "tokenizer.json"))
    headings = ("Task", "Gap", "Feedback", "Retrieved", "Notes")
    lines = [f"\n{heading}: {' '.join(text.split())}" for heading, text in zip(headings, fields, strict=True) if text]
    expected = tokenizer.encode(
        "Choose what to retrieve next to answer a biomedical question: A nothing, B graph, C template, D both."
    ).ids
    for line in (*lines, "\nAction:"):
        expected += tokenizer.encode(line, add_special_tokens=False).ids
    assert list(Prompter(tiny_model, 512)(State(*fields))) == expected


def test_a_prompt_of_ones_own_keeps_its_constant_lines_and_drops_a_line_whose_fields_are_empty(tiny_model, tmp_path):
    text = "{task_type} needs {information_gap}.\nThink.\nCritic: {feedback}\nChoose.\nAction:\n"
    (tmp_path / "proxy.txt").write_text(text, "utf-8-sig", newline="\r\n")
    tokens = Prompter(tiny_model, 512, tmp_path)(State("gene", "asthma"))
    decoded = Tokenizer.from_file(str(tiny_model / "tokenizer.json")).decode(list(tokens))
    assert decoded.split() == ["gene", "needs", "asthma.", "Think.", "Choose.", "Action:"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("critic.txt", "", "critic.txt has no prompt's name; the names are answer.txt"),
        ("proxy.txt", "{gap}\nAction:", "names {gap}; the fields are {task_type}"),
        ("proxy.txt", "Choose.", "needs one of {task_type}"),
        ("proxy.txt", "Choose.\n{notes}", "a last line with none"),
        ("proxy.txt", "Choose. " * 500 + "\n{notes}\nAction:", "raise proxy.max_tokens"),
    ],
    ids=range(5),
)
def test_a_prompt_that_cannot_be_used_is_refused(tiny_model, tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        Prompter(tiny_model, 512, tmp_path)


def test_a_role_prompt_reaches_the_model_and_counts_in_a_runs_identity(clinic, provider, tmp_path):
    (folder := tmp_path / "prompts").mkdir()
    settings = clinic | provider.settings(tmp_path) | {"prompts": folder}
    config = load_config(settings)
    before = file_hashes(config)["prompts"], fingerprints(config, Memory())["prompts"]
    (folder / "read.txt").write_text("Read it {slowly}.")
    assert set(before).isdisjoint((file_hashes(config)["prompts"], fingerprints(config, Memory())["prompts"]))
    sse_ray.load(**settings).ask("Tell me, what would one give for asthma?")
    system = provider.requests[0]["messages"][0]["content"]
    assert [text in system for text in ("Read it {slowly}.", BUILT_IN["data"], BUILT_IN["read"])] == [True, True, False]
