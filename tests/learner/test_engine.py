"""Real ZeRO-3 ranks, as processes, against plain PyTorch."""

import errno
import os
import pickle
import random
import shutil
import socket
import subprocess
import sys
import urllib.request
from pathlib import Path
from unittest import mock

import pytest
import torch
import torch.multiprocessing
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

from sse_ray.domain import Term
from sse_ray.errors import InputError
from sse_ray.learner import checkpoint, shards
from sse_ray.learner.batch import Batch, Grpo, Update
from sse_ray.learner.checkpoint import read_weights
from sse_ray.learner.engine import Learner
from sse_ray.learner.objectives import Terms, grpo_loss, sft_loss
from sse_ray.learner.settings import LearnerSettings, checkpoint_bytes, needs_activation_checkpointing, rank_memory
from sse_ray.proxy import packing_check
from sse_ray.proxy.models import ModelShape, model_shape
from sse_ray.proxy.network import ProxyNetwork
from sse_ray.proxy.packing import micro_batches
from sse_ray.storage import StoragePath
from tests.jobs import wait_for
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
VARIANTS = {
    "tied": {},
    "untied": {"activation_checkpointing": True},
    "offloaded": {"offload": "optimizer"},
    "all offloaded": {"offload": "all"},
}
RESUMED = ["from one rank", "from two ranks", "from an object store", "from 0.2.0"]
FILE_BYTES = 40_000
STORED = Path(__file__).parents[1] / "stored"


def model_for(folder, name):
    return folder / (name if name in ("untied", "sinks", "refused") else "tied")


def forward(model):
    return torch.stack([model(torch.tensor([prompt])).logits[0, -1, LABELS] for prompt in PROMPTS]).log_softmax(-1)


def plain(folder, batches=BATCHES, reset_at=None):
    model = AutoModelForCausalLM.from_pretrained(folder)
    adam = torch.optim.AdamW(model.parameters(), RATE, weight_decay=0)
    for number, batch in enumerate(batches):
        if number == reset_at:
            adam.state.clear()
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
    return model, adam


def write_as_0_2_0(folder, model, adam):
    tensors = {"step": torch.tensor(1.0)}
    for name, weight in model.named_parameters():
        tensors[f"weight/{name}"] = weight.detach()
        tensors |= {f"{moment}/{name}": adam.state[weight][moment] for moment in ("exp_avg", "exp_avg_sq")}
    shards.write_shards(tensors.items(), StoragePath(str(folder)))


def held_bytes(learner):
    """All of a rank's weights, gradients and optimizer state, found in DeepSpeed's own objects."""
    zero = learner._engine.optimizer
    masters = zero.fp32_partitioned_groups_flat
    tensors = [*zero.fp16_partitioned_groups_flat, *masters, zero.grad_partitions_flat_buffer]
    tensors += [master.grad for master in masters if master.grad is not None]
    tensors += [tensor for state in zero.optimizer.state.values() for tensor in state.values()]
    return sum({tensor.data_ptr(): tensor.nbytes for tensor in tensors}.values())


def passes_in_an_update(learner):
    """How often π_old and one micro-batch run the first layer's MLP. The loss is not finite, so nothing changes."""
    passes = []
    with learner._network.model.model.layers[0].mlp.register_forward_hook(lambda *_: passes.append(1)):
        learner.score(PROMPTS[1:2], before_update=True)
        learner.update(Batch(PROMPTS[1:2], POISON.terms), RATE)
    return len(passes)


def tokens_to_score_again(learner):
    """How many tokens of a prompt are computed once it has been scored, and then after an update."""
    counts, embedding = [], learner._network.model.get_input_embeddings()
    for _ in range(2):
        with embedding.register_forward_hook(lambda _, ids, __: counts.append(ids[0].numel())):
            learner.score(PROMPTS[3:4])
        learner.update(POISON, RATE)
    return counts


def rank_main(rank, ranks, port, folder):
    """A group of one rank and a group of two run side by side, and each resumes from the other's checkpoints."""
    os.environ.update(
        RANK=str(rank), LOCAL_RANK="0", WORLD_SIZE=str(ranks), MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port)
    )
    os.environ["DS_ACCELERATOR"] = "cpu"
    os.umask(0o022)
    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo")
    checkpoint.SHARD_BYTES = shards.SHARD_BYTES = FILE_BYTES
    results, here = {}, StoragePath(str(folder))

    def start(name, dtype=None, **settings):
        settings = LearnerSettings(gpus=1, micro_batch_tokens=48, **settings)  # The environment overrules `gpus`.
        return Learner(model_for(folder, name), LABELS, settings, dtype=dtype)

    def finish(name, learner, batches):
        updates = []
        for batch in batches:  # The kept pass serves the batches that have all the prompts, and no other.
            learner.score(PROMPTS[::-1], before_update=name not in RESUMED)
            updates.append(learner.update(batch, RATE))
        applied, results[f"updates {name}"] = [update.applied for update in updates], list(map(tuple, updates))
        results[name] = applied, learner.score(PROMPTS), {key: tensor.clone() for key, tensor in learner.weights()}

    def failure_on_every_rank(write, failing_rank):
        full = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        with (
            mock.patch.object(
                Path, "replace", autospec=True, side_effect=full if rank == failing_rank else Path.replace
            ),
            pytest.raises(OSError, match="No space left on device"),
        ):
            write(here / "full")

    for name, settings in VARIANTS.items():
        learner = start(name, **settings)
        results[f"passes {name}"] = passes_in_an_update(learner)
        finish(name, learner, [BATCHES[0], POISON, *BATCHES[1:]])
        results[f"tokens {name}"] = tokens_to_score_again(learner)
        results[f"bytes {name}"] = held_bytes(learner)
    learner = start("tied", lora_rank=4)
    finish("lora", learner, BATCHES)
    learner.save(here / f"lora-{ranks}")
    learner = start("tied", lora_rank=4)
    learner.restore(here / f"lora-{ranks}")
    learner.export(here / f"lora-export-{ranks}")

    # In bf16, an update this small is mostly lost if the adapter is merged only afterwards.
    learner = start("untied", torch.bfloat16, lora_rank=4, activation_checkpointing=True)
    before = learner.score(PROMPTS)
    for _ in range(3):
        learner.update(BATCHES[0], RATE / 10)
    results["bf16"] = before, learner.score(PROMPTS)
    learner.export(here / f"bf16-export-{ranks}")

    with mock.patch.object(packing_check, "LAYERS", None):  # With no narrow copy, the sharded model is compared.
        finish("sinks", start("sinks"), BATCHES)
        with pytest.raises(InputError, match="cannot be the Proxy"):
            start("refused")
    learner = Learner(STORED / "run-1-inputs/model", LABELS, LearnerSettings())
    learner.restore(StoragePath(str(STORED / "run-1-stopped/checkpoints/step-000005")))
    results["stored"] = {key: tensor.clone() for key, tensor in learner.weights()}

    learner = start("tied", offload="optimizer" if ranks == 1 else "none")
    learner.update(BATCHES[0], RATE)
    failure_on_every_rank(learner.save, ranks - 1)
    failure_on_every_rank(learner.export, 0)
    for place in (here / f"saved-{ranks}", here / f"best-{ranks}", StoragePath(f"s3://runs/saved-{ranks}")):
        learner.save(place)
    if rank == 0:
        (here / f"best-{ranks}" / "optimizer").delete()
        (folder / f"{ranks} saved").touch()
    wait_for(lambda: (folder / "1 saved").exists() and (folder / "2 saved").exists())
    places = [here / "saved-1", here / "saved-2", StoragePath(f"s3://runs/saved-{3 - ranks}"), here / "saved-0.2.0"]
    for name, place in zip([*RESUMED, "from weights alone"], [*places, here / f"best-{3 - ranks}"], strict=True):
        learner.restore(place)  # Each restore but the first replaces later weights and moments.
        finish(name, learner, BATCHES[1:])
    with pytest.raises(InputError, match="another model's"):
        learner.restore(here / f"lora-{ranks}")
    results["memory"] = tuple(learner.peak_memory())
    if rank == 0:
        torch.save(results, folder / f"{ranks}.pt")


@pytest.fixture(scope="module")
def object_store():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    address = "http://{}:{}".format(*server.get_host_and_port())
    urllib.request.urlopen(urllib.request.Request(f"{address}/runs", method="PUT")).close()
    keys = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_REGION": "us-east-1"}
    with mock.patch.dict(os.environ, keys, AWS_ENDPOINT_URL=address, AWS_EC2_METADATA_DISABLED="true"):
        yield
    server.stop()


@pytest.fixture(scope="module")
def folder(tmp_path_factory, object_store):
    folder = tmp_path_factory.mktemp("ranks")
    # An odd width, so that parameters do not divide evenly between ranks.
    write_model(folder / "tied", intermediate_size=95, hidden_size=63, head_dim=32, num_attention_heads=1)
    write_model(folder / "untied", "qwen2", tied=False)
    write_model(folder / "sinks", "gpt_oss", num_local_experts=2, num_experts_per_tok=2, head_dim=16)
    write_model(folder / "refused", "bert", is_decoder=True)
    write_as_0_2_0(folder / "saved-0.2.0", *plain(folder / "tied", BATCHES[:1]))
    groups = []
    for ranks in (1, 2):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        groups.append(torch.multiprocessing.spawn(rank_main, (ranks, port, folder), ranks, join=False, daemon=True))
    wait_for(lambda: all([group.join(0.1) for group in groups]), 600)  # noqa: C419 (a failure in either must be seen)
    return folder


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("name", [*VARIANTS, *RESUMED, "from weights alone", "sinks"])
def test_zero3_equals_plain_pytorch_and_skips_an_update_that_is_not_finite(folder, ranks, name):
    applied, scores, weights = torch.load(folder / f"{ranks}.pt")[name]
    expected, _ = plain(model_for(folder, name), reset_at=1 if name == "from weights alone" else None)
    assert applied == [True, False, True, True] if name in VARIANTS else all(applied)
    torch.testing.assert_close(torch.tensor(scores), forward(expected), atol=2e-4, rtol=0)
    # Adam turns the noise in a gradient of nearly zero into a step, so a few weights may differ by a share of one.
    torch.testing.assert_close(weights, dict(expected.named_parameters()), atol=RATE / 2, rtol=0)
    assert max((weights[key] - tensor).abs().mean() for key, tensor in expected.named_parameters()) < RATE / 100


@pytest.mark.parametrize("ranks", [1, 2])
def test_an_update_reports_its_gradient_s_norm_and_the_tokens_that_it_computed(folder, ranks):
    model = AutoModelForCausalLM.from_pretrained(folder / "tied")
    sft_loss(forward(model), Terms.of(BATCHES[0].terms)).loss.backward()
    first, _, of_one_prompt, _ = (Update(*row) for row in torch.load(folder / f"{ranks}.pt")["updates tied"])
    assert first.grad_norm == pytest.approx(torch.nn.utils.clip_grad_norm_(model.parameters(), 1).item(), rel=1e-4)
    assert of_one_prompt.tokens == 2 * len(PROMPTS[0])  # It is over one micro-batch, and the empty second runs it too.


@pytest.mark.parametrize("ranks", [1, 2])
def test_lora_learns_and_is_exported_as_a_plain_model_after_a_restore(folder, ranks):
    _, scores, _ = torch.load(folder / f"{ranks}.pt")["lora"]
    before, after = (AutoModelForCausalLM.from_pretrained(folder / name) for name in ("tied", f"lora-export-{ranks}"))
    torch.testing.assert_close(forward(after), torch.tensor(scores), atol=1e-5, rtol=0)
    assert (forward(after) - forward(before)).abs().max() > 0.01
    assert torch.equal(after.model.embed_tokens.weight, before.model.embed_tokens.weight)


@pytest.mark.parametrize("ranks", [1, 2])
def test_in_bf16_the_exported_lora_is_the_policy_that_was_trained(folder, ranks):
    before, trained = map(torch.tensor, torch.load(folder / f"{ranks}.pt")["bf16"])
    exported = AutoModelForCausalLM.from_pretrained(folder / f"bf16-export-{ranks}")
    assert exported.dtype == torch.bfloat16
    scores = torch.empty_like(trained)
    for group in filter(None, micro_batches(PROMPTS, 48, ranks)):  # The same packs, so that sums round alike.
        scores[group] = ProxyNetwork(exported, LABELS).score([PROMPTS[at] for at in group], 1000)
    assert (trained - before).abs().max() > 0.01
    torch.testing.assert_close(scores, trained, atol=1e-3, rtol=0)


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_checkpoint_that_0_2_0_stored_is_restored_exactly(folder, ranks):
    stored = load_file(STORED / "run-1-stopped/checkpoints/step-000005/model-00001.safetensors")
    expected = {key.removeprefix("weight/"): tensor for key, tensor in stored.items() if key.startswith("weight/")}
    torch.testing.assert_close(torch.load(folder / f"{ranks}.pt")["stored"], expected, atol=0, rtol=0)


@pytest.mark.parametrize("name", ["saved-1", "best-2", "saved-0.2.0"])
def test_one_process_reads_a_checkpoint_s_weights(folder, name, monkeypatch):
    monkeypatch.setattr(checkpoint, "SHARD_BYTES", 4000)
    expected, _ = plain(folder / "tied", BATCHES[:1])
    weights = dict(read_weights(StoragePath(str(folder / name))))
    torch.testing.assert_close(weights, dict(expected.named_parameters()), atol=RATE / 2, rtol=0)


def test_each_rank_writes_half_of_a_checkpoint_in_bounded_files_that_others_can_read(folder):
    expected = checkpoint_bytes(model_shape(str(folder / "tied")), LearnerSettings())
    for rank in (0, 1):
        sizes = [file.stat().st_size for file in (folder / "saved-2").glob(f"*/__{rank}_*")]
        assert expected.whole / 2 < sum(sizes) < 1.25 * expected.whole / 2
        assert max(sizes) < 2 * FILE_BYTES
    stored = sum(file.stat().st_size for file in (folder / "best-1").rglob("*.distcp"))
    assert expected.weights < stored < 1.15 * expected.weights
    files = [*(folder / "saved-2").rglob("*"), *(folder / "lora-export-2").iterdir()]
    assert {file.stat().st_mode & 0o777 for file in files if file.is_file()} == {0o644}


@pytest.mark.parametrize("name", ["tied", "offloaded", "all offloaded"])
def test_the_bytes_that_a_parameter_is_said_to_take_are_those_that_deepspeed_holds(folder, name):
    results = torch.load(folder / "1.pt")
    said = sum(LearnerSettings(gpus=0, **VARIANTS[name]).bytes_per_parameter())
    assert results[f"bytes {name}"] / model_shape(str(folder / "tied")).parameters == pytest.approx(said, abs=0.01)
    gpu, host = results["memory"]
    assert gpu == 0
    assert 1e8 < host < 1e10


def test_activation_checkpointing_runs_a_layer_twice_and_is_chosen_when_memory_is_short(folder):
    results = torch.load(folder / "2.pt")
    assert (results["passes tied"], results["passes untied"]) == (1, 2)
    qwen_7b = ModelShape(7_615_616_512, layers=28, hidden=3584, intermediate=18_944, vocabulary=152_064)
    for tokens, needed in ((16_384, True), (4096, False)):  # A token's activations take 6 MB.
        settings = LearnerSettings(gpus=1, offload="optimizer", micro_batch_tokens=tokens)
        assert needs_activation_checkpointing(qwen_7b, settings, 96e9) == needed
        assert rank_memory(qwen_7b, settings, needed).gpu < 96e9


def test_scoring_keeps_prefixes_until_an_update_unless_memory_is_short(folder):
    results, whole = torch.load(folder / "1.pt"), len(PROMPTS[3])
    assert (results["tokens tied"], results["tokens untied"]) == ([1, whole], [whole, whole])


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("file", [".metadata", "__0_0_0.distcp"])
def test_a_damaged_checkpoint_is_refused_and_cannot_run_code(folder, tmp_path, file):
    shutil.copytree(folder / "best-2", tmp_path / "copy")
    damaged = tmp_path / "copy/weights" / file
    for content in (damaged.read_bytes()[:300], pickle.dumps(MakesAFolder(tmp_path / "ran"))):
        damaged.write_bytes(content)
        with pytest.raises(InputError, match="is damaged"):
            list(read_weights(StoragePath(str(tmp_path / "copy"))))
    assert not (tmp_path / "ran").exists()


def test_the_driver_can_describe_batches_and_memory_without_torch():
    code = "import sys, sse_ray.learner.batch, sse_ray.learner.settings; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
