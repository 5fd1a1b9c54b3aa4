import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AttentionInterface, AutoConfig, AutoModelForCausalLM

from sse_ray.domain import State
from sse_ray.errors import InputError
from sse_ray.proxy import packing_check
from sse_ray.proxy.engines import TransformersEngine
from sse_ray.proxy.lora import LoraLinear, add_lora
from sse_ray.proxy.models import check_model
from sse_ray.proxy.network import ProxyNetwork, load_model, tree_attention
from sse_ray.proxy.packing import micro_batches, pack
from sse_ray.proxy.packing_check import check_architecture
from sse_ray.proxy.prefix_cache import PrefixCache
from sse_ray.proxy.prompt import Prompter
from sse_ray.proxy.settings import ProxySettings
from tests.samples import write_model

LABELS = [5, 6, 7, 8]
# Few distinct pieces, so that prompts often share prefixes, repeat, or end inside one another.
PIECES = st.sampled_from([(1,), (2, 3), tuple(range(10, 45)), tuple(range(100, 190))])
PROMPTS = st.lists(st.lists(PIECES, min_size=1, max_size=4).map(lambda pieces: sum(pieces, ())), min_size=1, max_size=6)


@pytest.fixture(
    scope="module",
    params=[
        ("llama", True, {}),
        ("qwen2", False, {}),
        ("mistral", False, {"sliding_window": 40}),
        (
            "gemma2",
            True,
            {
                "attn_logit_softcapping": 0.5,
                "final_logit_softcapping": 2.0,
                "head_dim": 16,
                "query_pre_attn_scalar": 16,
            },
        ),
        ("gpt_oss", False, {"num_local_experts": 2, "num_experts_per_tok": 2, "sliding_window": 40, "head_dim": 16}),
    ],
    ids=lambda each: each[0],
)
def model(request, tmp_path_factory):
    family, tied, shape = request.param
    folder = write_model(
        tmp_path_factory.mktemp(family), family, tied, num_attention_heads=4, num_key_value_heads=2, **shape
    )
    return AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")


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


@given(earlier=PROMPTS, prompts=PROMPTS)
def test_prompts_that_go_on_from_kept_prefixes_score_as_they_do_alone(model, earlier, prompts):
    network, prefixes = ProxyNetwork(copy.deepcopy(model), LABELS), PrefixCache(4096)
    network.score(earlier, 4096, prefixes)
    prompts = [*prompts, earlier[0], earlier[-1] + prompts[0]]
    apart = torch.stack([model(torch.tensor([prompt])).logits[0, -1, LABELS] for prompt in prompts]).log_softmax(-1)
    torch.testing.assert_close(network.score(prompts, 4096, prefixes), apart, atol=1e-5, rtol=0)


@pytest.mark.parametrize("processor", ["AMD EPYC", "Intel Xeon"])
def test_the_scorer_s_linear_layers_follow_new_weights_on_either_processor(tmp_path, monkeypatch, processor):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"cpu_name": processor})
    engine, prompt = TransformersEngine(write_model(tmp_path, "qwen2"), LABELS, ProxySettings(gpus=0)), (1, 2, 3, 4)
    layer, plain = engine.model.model.layers[0].self_attn.v_proj, AutoModelForCausalLM.from_pretrained(tmp_path)
    assert (getattr(layer, "prepacked", None) is not None) == ("AMD" in processor)
    engine.score([prompt])
    for weight in plain.parameters():
        weight.data += 0.05 * torch.randn(weight.shape, generator=torch.Generator().manual_seed(0))
    engine.load(plain.named_parameters())
    expected = plain(torch.tensor([prompt])).logits[:, -1, LABELS].log_softmax(-1)
    torch.testing.assert_close(torch.tensor(engine.score([prompt])), expected, atol=1e-5, rtol=0)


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


@pytest.mark.parametrize(
    "family", ["qwen2", "qwen3", "qwen3_moe", "gemma2", "gemma3_text", "gpt_oss", "phi3", "granite"]
)
def test_common_families_are_accepted_at_their_full_size_without_their_weights(family):
    before = torch.get_rng_state()
    assert check_architecture(AutoConfig.for_model(family), 200)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("family", ["doge", "bert"])
def test_a_model_that_packing_would_change_is_refused_before_a_run_and_by_the_scorer(tmp_path, family):
    """Doge adds a mask that it learns, and BERT has a layer between its last state and its output layer."""
    folder = write_model(tmp_path, family, is_decoder=True)
    with pytest.raises(InputError, match=f"{family} models cannot be the Proxy.* changes their log-probabilities"):
        check_model(str(folder))
    with pytest.raises(InputError, match="cannot be the Proxy"):
        TransformersEngine(folder, LABELS, ProxySettings())


def test_a_difference_that_only_long_prompts_show_is_found_at_that_length(monkeypatch):
    def without_window(*args, sliding_window, **options):
        return tree_attention(*args, **options)

    monkeypatch.setitem(AttentionInterface._global_mapping, "prefix_tree", without_window)
    config = AutoConfig.for_model("mistral", sliding_window=150, num_hidden_layers=2)
    assert check_architecture(config, 150)
    with pytest.raises(InputError, match="cannot be the Proxy"):
        check_architecture(config, 200)


def test_a_model_with_no_narrow_copy_is_itself_compared(tmp_path, tiny_model, monkeypatch):
    monkeypatch.setattr(packing_check, "LAYERS", None)  # No copy can be built.
    TransformersEngine(tiny_model, LABELS, ProxySettings())
    with pytest.raises(InputError, match="cannot be the Proxy"):
        TransformersEngine(write_model(tmp_path, "bert", is_decoder=True), LABELS, ProxySettings())


@pytest.mark.parametrize("family", ["qwen2", "gpt2", "mixtral"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_lora_scores_as_its_merged_weights_do_and_has_their_gradient(tmp_path, family, dtype):
    model = load_model(write_model(tmp_path, family), torch.device("cpu"), dtype)
    merged = copy.deepcopy(model)
    add_lora(model, 4)
    adapted = {name: layer for name, layer in model.named_modules() if isinstance(layer, LoraLinear)}
    for name, layer in adapted.items():
        torch.nn.init.normal_(layer.lora_B.default.weight, std=1e-3)  # Small enough for bf16 to lose much of it.
        merged.get_submodule(name).weight.data = layer.merged().detach()
        if layer.base_layer.bias is not None:
            assert not layer.base_layer.bias.any()  # Adding one apart would round once more.
    scores = [ProxyNetwork(side, LABELS)(pack([(1, 2, 3, 4), (1, 2, 9)])) for side in (model, merged)]
    torch.testing.assert_close(*scores, atol=1e-5, rtol=0)
    (scores[0][:, 0] + scores[1][:, 0]).sum().backward()
    for name, layer in adapted.items():
        down, up, whole = layer.lora_A.default.weight, layer.lora_B.default.weight, merged.get_submodule(name).weight
        gradient = (whole.grad.T if family == "gpt2" else whole.grad).float()
        for found, expected in ((up.grad, 2 * gradient @ down.float().T), (down.grad, 2 * up.float().T @ gradient)):
            assert (found - expected).norm() < (1e-4 if dtype == torch.float32 else 0.05) * expected.norm()
