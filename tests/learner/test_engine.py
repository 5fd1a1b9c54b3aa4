"""Real ZeRO-3 ranks, as processes, against plain PyTorch."""

import os
import random
import socket

import pytest
import torch
import torch.multiprocessing
from transformers import AutoModelForCausalLM

from sse_ray.domain import Term
from sse_ray.learner.batch import Batch, Grpo
from sse_ray.learner.engine import Learner
from sse_ray.learner.objectives import Terms, grpo_loss, sft_loss
from sse_ray.learner.settings import LearnerSettings
from sse_ray.learner.shards import read_shards, write_shards
from sse_ray.storage import StoragePath
from tests.samples import write_model

LABELS, RATE = [5, 6, 7, 8], 1e-3
DICE = random.Random(0)
PROMPTS = [(1, 2, 3, *(DICE.randrange(512) for _ in range(size))) for size in (70, 3, 41, 9, 25, 12, 30)]
OLD = torch.randn(7, 4, generator=torch.Generator().manual_seed(0)).log_softmax(-1).tolist()
BATCHES = [
    Batch(PROMPTS, [Term(at % 7, at % 4, 1 / 9) for at in range(9)]),
    Batch(PROMPTS[:1], [Term(0, 2, 1.0)]),  # One of two ranks has nothing to do.
    Batch(
        PROMPTS,
        [Term(at % 7, at % 4, DICE.random() / 9, DICE.gauss()) for at in range(20)],
        Grpo(OLD, OLD[::-1], 0.2, 0.1, 0.01),
    ),
]
POISON = Batch(PROMPTS[:2], [Term(0, 0, float("nan"))])
VARIANTS = {"tied": {}, "untied": {"activation_checkpointing": True}, "offloaded": {"offload": "optimizer"}}


def forward(model):
    return torch.stack([model(torch.tensor([prompt])).logits[0, -1, LABELS] for prompt in PROMPTS]).log_softmax(-1)


def plain(folder):
    model = AutoModelForCausalLM.from_pretrained(folder)
    adam = torch.optim.AdamW(model.parameters(), RATE, weight_decay=0)
    for batch in BATCHES:
        terms, grpo = Terms.of(batch.terms), batch.grpo
        loss = (
            grpo_loss(forward(model), torch.tensor(OLD), torch.tensor(grpo.reference), terms, 0.2, 0.1, 0.01)
            if grpo
            else sft_loss(forward(model), terms)
        )
        loss.loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        adam.step()
        adam.zero_grad()
    return model


def rank_main(rank, ranks, port, folder):
    os.environ.update(
        RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(ranks), MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port)
    )
    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo")
    results = {}

    def start(name, **settings):
        return Learner(
            folder / ("untied" if name == "untied" else "tied"),
            LABELS,
            LearnerSettings(gpus=0, micro_batch_tokens=48, **settings),
        )

    def finish(name, learner, batches):
        applied = [learner.update(batch, RATE).applied for batch in batches]
        results[name] = applied, learner.score(PROMPTS), {key: tensor.clone() for key, tensor in learner.weights()}

    for name, settings in VARIANTS.items():
        finish(name, start(name, **settings), [BATCHES[0], POISON, *BATCHES[1:]])
    finish("lora", start("tied", lora_rank=4), BATCHES)
    learner = start("tied")
    if ranks == 1:
        learner.update(BATCHES[0], RATE)
        write_shards(learner.state(), StoragePath(str(folder / "checkpoint")))
    else:
        learner.score(PROMPTS)
        learner.restore(read_shards(StoragePath(str(folder / "checkpoint"))))
    finish("resumed", learner, BATCHES[1:])
    if rank == 0:
        torch.save(results, folder / f"{ranks}.pt")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    # An odd width, so that parameters do not divide evenly between ranks.
    write_model(folder / "tied", intermediate_size=95, hidden_size=63, head_dim=32, num_attention_heads=1)
    write_model(folder / "untied", "qwen2", tied=False)
    for ranks in (1, 2):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        torch.multiprocessing.spawn(rank_main, (ranks, port, folder), ranks)
    return folder


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("name", [*VARIANTS, "resumed"])
def test_zero3_equals_plain_pytorch_and_skips_an_update_that_is_not_finite(folder, ranks, name):
    applied, scores, weights = torch.load(folder / f"{ranks}.pt")[name]
    expected = plain(folder / ("untied" if name == "untied" else "tied"))
    assert applied == ([True, True] if name == "resumed" else [True, False, True, True])
    torch.testing.assert_close(torch.tensor(scores), forward(expected), atol=2e-4, rtol=0)
    # Adam turns the noise in a gradient of nearly zero into a step, so a few weights may differ by a share of one.
    torch.testing.assert_close(weights, dict(expected.named_parameters()), atol=RATE / 2, rtol=0)
    assert max((weights[key] - tensor).abs().mean() for key, tensor in expected.named_parameters()) < RATE / 100


@pytest.mark.parametrize("ranks", [1, 2])
def test_lora_learns_and_its_merged_weights_are_a_plain_model(folder, ranks):
    _, scores, weights = torch.load(folder / f"{ranks}.pt")["lora"]
    model = AutoModelForCausalLM.from_pretrained(folder / "tied")
    before, embedding = forward(model), model.model.embed_tokens.weight.clone()
    assert model.load_state_dict(weights, strict=False) == (["lm_head.weight"], [])
    torch.testing.assert_close(forward(model), torch.tensor(scores), atol=1e-5, rtol=0)
    assert (forward(model) - before).abs().max() > 0.01
    assert torch.equal(model.model.embed_tokens.weight, embedding)
