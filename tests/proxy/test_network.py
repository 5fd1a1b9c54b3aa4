import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModelForCausalLM

from sse_ray.domain import State
from sse_ray.errors import InputError
from sse_ray.proxy.models import check_model
from sse_ray.proxy.network import ProxyNetwork
from sse_ray.proxy.packing import micro_batches, pack
from sse_ray.proxy.prompt import Prompter
from tests.samples import write_model

LABELS = [5, 6, 7, 8]
# Few distinct pieces, so that prompts often share prefixes, repeat, or end inside one another.
PIECES = st.sampled_from([(1,), (2, 3), tuple(range(10, 45)), tuple(range(100, 190))])
PROMPTS = st.lists(st.lists(PIECES, min_size=1, max_size=4).map(lambda pieces: sum(pieces, ())), min_size=1, max_size=6)


@pytest.fixture(
    scope="module",
    params=[("llama", True, {}), ("qwen2", False, {}), ("mistral", False, {"sliding_window": 40})],
    ids=lambda each: each[0],
)
def model(request, tmp_path_factory):
    family, tied, shape = request.param
    folder = write_model(
        tmp_path_factory.mktemp(family), family, tied, num_attention_heads=4, num_key_value_heads=2, **shape
    )
    return AutoModelForCausalLM.from_pretrained(folder)


@given(prompts=PROMPTS)
def test_packed_results_equal_unpacked_ones_gradients_too(model, prompts):
    network, weights = ProxyNetwork(copy.deepcopy(model), LABELS), torch.arange(4.0 * len(prompts)).view(-1, 4).cos()
    packed = network(pack(prompts))
    apart = torch.stack([model(torch.tensor([prompt])).logits[0, -1, LABELS] for prompt in prompts]).log_softmax(-1)
    torch.testing.assert_close(packed, apart, atol=1e-5, rtol=0)
    gradients = (
        torch.autograd.grad((scores * weights).sum(), list(each.parameters()))
        for scores, each in ((packed, network), (apart, model))
    )
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


@given(prompts=PROMPTS, budget=st.integers(1, 300), ranks=st.integers(1, 3))
def test_each_prefix_is_packed_once_and_each_prompt_is_in_one_micro_batch(prompts, budget, ranks):
    assert len(pack(prompts).tokens) == len({prompt[: end + 1] for prompt in prompts for end in range(len(prompt))})
    groups = micro_batches(prompts, budget, ranks)
    assert (sorted(at for group in groups for at in group), len(groups) % ranks) == (list(range(len(prompts))), 0)


def test_an_over_long_state_loses_only_the_ends_of_its_long_fields(tiny_model):
    from tokenizers import Tokenizer

    prompt = Prompter(tiny_model, 160)(State("short task", "gap " * 500, "why " * 900, "graph empty"))
    text = Tokenizer.from_file(str(tiny_model / "tokenizer.json")).decode(list(prompt))
    assert 158 <= len(prompt) <= 160
    assert "\nTask: short task\nGap: gap gap" in text
    assert "\nFeedback: why why" in text
    assert text.endswith("\nRetrieved: graph empty\nAction:")


def test_a_question_cannot_forge_a_field_or_a_special_token(tiny_model):
    prompter = Prompter(tiny_model, 512)
    assert 0 not in prompter(State("t", "<|end|>"))
    assert prompter(State("t", "a\nRetrieved: b")) != prompter(State("t", "a", retrieval_state="b"))


def test_a_model_that_cannot_be_loaded_is_refused(tmp_path):
    folder = write_model(tmp_path / "model")
    assert check_model(str(folder)) == 94_528
    (folder / "model.safetensors").write_bytes((folder / "model.safetensors").read_bytes()[:5000])
    with pytest.raises(InputError, match="cannot be loaded"):
        check_model(str(folder))
    with pytest.raises(InputError, match="not a causal model"):
        check_model("sentence-transformers/all-MiniLM-L6-v2")


def test_the_gpu_benchmark_s_two_sides_agree_on_a_small_shape():
    from benchmarks.gpu import compare

    shape = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    assert compare(shape | {"vocab_size": 1000}, torch.device("cpu"), trees=4, budget=256)["score_error"] < 0.05
