"""One rank of the DeepSpeed ZeRO-3 learner. Every method is collective: all ranks call it together."""

import json
import os
import resource
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import psutil
import torch
import torch.distributed as dist
from torch import Tensor
from torch.utils.checkpoint import checkpoint
from transformers.modeling_layers import GradientCheckpointingLayer

from sse_ray.domain import Scores
from sse_ray.learner.batch import Batch, RankMemory, Update
from sse_ray.learner.checkpoint import Slice, TrainingState, load_state, save_state
from sse_ray.learner.lone_rank import skip_gradient_copies
from sse_ray.learner.losses import losses
from sse_ray.learner.settings import LearnerSettings, needs_activation_checkpointing, reduce_bucket
from sse_ray.learner.shards import write_shards
from sse_ray.proxy.lora import LoraLinear, add_lora
from sse_ray.proxy.models import ModelShape
from sse_ray.proxy.network import ProxyNetwork, load_model
from sse_ray.proxy.packing import Pack, Tokens, micro_batches, pack
from sse_ray.proxy.packing_check import check_packing
from sse_ray.proxy.prefix_cache import PrefixCache
from sse_ray.storage import StoragePath

MOMENTS = ("exp_avg", "exp_avg_sq")
KEPT_MICRO_BATCHES = 16
"""The keys and values of this many take about the memory of one's activations, which are free between updates."""


class Learner:
    def __init__(
        self,
        folder: Path,
        labels: Sequence[int],
        settings: LearnerSettings,
        seed: int = 0,
        dtype: torch.dtype | None = None,
    ) -> None:
        """The weights are bf16 on a GPU and fp32 on a CPU, unless `dtype` says otherwise."""
        os.environ.setdefault("DS_ACCELERATOR", "cuda" if settings.gpus else "cpu")
        import deepspeed
        from transformers.integrations import HfDeepSpeedConfig

        # DeepSpeed would spend 40 s compiling this operator, which only its inference uses.
        deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
        deepspeed.init_distributed(verbose=False)
        self.rank, self.ranks = dist.get_rank(), dist.get_world_size()
        on_gpu = deepspeed.get_accelerator().device_name() != "cpu"
        settings = settings.model_copy(update={"gpus": int(on_gpu), "ranks": self.ranks})
        self._device = torch.device("cuda", torch.cuda.current_device()) if on_gpu else torch.device("cpu")
        self._folder, self._dtype = folder, dtype or (torch.bfloat16 if on_gpu else torch.float32)
        self._budget = settings.tokens_per_micro_batch()
        if settings.offload != "none":
            _pin_exact_sizes()
        config = _zero3(settings, self._dtype)
        sharding = HfDeepSpeedConfig(config)  # While this lives, weights are sharded as they load.
        torch.manual_seed(seed)
        model = load_model(folder, self._device, self._dtype)
        del sharding
        self._network = ProxyNetwork(model, labels)
        add_lora(model, settings.lora_rank)
        device_bytes = torch.cuda.mem_get_info()[1] if on_gpu else psutil.virtual_memory().total
        recomputes = needs_activation_checkpointing(ModelShape.of(model), settings, device_bytes)
        _prepare_layers(model, settings.compile, recomputes)
        keeps_prefixes = not (on_gpu or settings.compile or recomputes)
        self._prefixes = PrefixCache(KEPT_MICRO_BATCHES * self._budget if keeps_prefixes else 0)
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        optimizer = torch.optim.AdamW(trained, lr=0.0, weight_decay=0.0, fused=True)
        self._engine = deepspeed.initialize(model=self._network, optimizer=optimizer, config=config)[0]
        if not on_gpu and self.ranks == 1 and settings.offload == "none":
            skip_gradient_copies(self._engine.optimizer)
        self._adam = optimizer
        self._kept_pass: dict[frozenset[Tokens], Tensor] = {}
        self.reset_optimizer()
        check_packing(self._network)

    def update(self, batch: Batch, learning_rate: float) -> Update:
        self._prefixes.clear()
        for group in self._adam.param_groups:
            group["lr"] = learning_rate
        sums, prompts = torch.zeros(5, device=self._device), frozenset(batch.prompts)
        if prompts not in self._kept_pass:
            self._kept_pass.clear()

        def forward(packed: Pack) -> Tensor:
            sums[-1] += len(packed.tokens)
            return self._kept_pass.pop(prompts) if self._kept_pass else self._engine(packed)

        for loss in losses(batch, forward, self._device, self._budget, self.rank, self.ranks):
            self._engine.backward(loss.loss * self.ranks, scale_wrt_gas=False)  # DeepSpeed averages over ranks.
            sums[:-1] += torch.stack(loss).detach()
        self._engine.step()
        dist.all_reduce(sums)
        loss_sum, kl, entropy, clipped, tokens = sums.tolist()
        norm = torch.nan if self._engine.optimizer.overflow else float(self._engine.get_global_grad_norm())
        return Update(loss_sum, kl, entropy, clipped, round(tokens), norm)

    def score(self, prompts: Sequence[Tokens], before_update: bool = False) -> list[Scores]:
        """`before_update` keeps the first micro-batch's forward pass, for an update on the same distinct prompts."""
        self._kept_pass.clear()
        if before_update:
            self._prefixes.clear()  # Its memory is needed for the activations.
        scores = torch.zeros(len(prompts), 4, device=self._device)
        groups = micro_batches(prompts, self._budget, self.ranks)[self.rank :: self.ranks]
        for group in reversed(groups):
            batch = [prompts[at] for at in group or [0]]
            packed, cache = (pack(batch), None) if before_update else self._prefixes.begin(batch)
            with torch.set_grad_enabled(before_update and group is groups[0]):
                log_probs = self._engine(packed.to(self._device), cache)
            scores[group] = log_probs.detach()[: len(group)]
            if log_probs.requires_grad:
                self._kept_pass[frozenset(prompts)] = log_probs
        dist.all_reduce(scores)
        return list(map(tuple, scores.tolist()))

    def weights(self) -> Iterator[tuple[str, Tensor]]:
        """The plain model's tensors, one at a time and with any LoRA merged in. Each is valid until the next."""
        from deepspeed.runtime.zero import GatheredParameters

        model = self._network.model
        for name, parameter in model.named_parameters():
            if ".lora_" in name:
                continue
            layer = model.get_submodule(name.rpartition(".")[0].removesuffix(".base_layer"))
            adapted = isinstance(layer, LoraLinear) and name.endswith(".weight")
            with GatheredParameters(list(layer.parameters()) if adapted else [parameter]):
                yield name.replace(".base_layer", ""), (layer.merged() if adapted else parameter).detach()

    def reset_optimizer(self) -> None:
        self._adam.state.clear()  # First, so that the new moments can take the old ones' memory.
        for flat in self._engine.optimizer.fp32_partitioned_groups_flat:
            moments = {moment: torch.zeros_like(flat) for moment in MOMENTS}
            self._adam.state[flat] = {"step": torch.zeros((), device=flat.device), **moments}

    def save(self, folder: StoragePath, with_optimizer: bool = True) -> None:
        """Write `weights/` and `optimizer/`. If any rank cannot write its part, every rank raises the error."""
        save_state(self.state(), folder, with_optimizer)

    def restore(self, folder: StoragePath) -> None:
        """Read a checkpoint from any number of ranks. One with no `optimizer/` leaves the optimizer reset."""
        self._kept_pass.clear()
        self._prefixes.clear()
        self._engine.empty_partition_cache()  # Drop whole copies of the old weights.
        self.reset_optimizer()
        state = self.state()
        load_state(state, folder)
        for name, weight in state.weights.items():
            self._network.model.get_parameter(name).ds_tensor.data.copy_(weight.values)
        for group in self._adam.state.values():
            group["step"].copy_(state.step)

    def export(self, folder: StoragePath) -> None:
        """Write a Hugging Face model's weights and `config.json`. If rank 0 cannot, every rank raises the error."""
        weights, failures = self.weights(), list[OSError | None]([None])
        if self.rank == 0:
            # The base model's file names the precision that it was published in, which could round what was learnt.
            config = json.loads((self._folder / "config.json").read_bytes())
            config.pop("torch_dtype", None)
            config["dtype"] = str(self._dtype).removeprefix("torch.")
            stored = self._network.model.state_dict()  # Some families store buffers, such as a router's bias.
            buffers = [(name, buffer) for name, buffer in self._network.model.named_buffers() if name in stored]
            try:
                write_shards(chain(weights, buffers), folder)
                (folder / "config.json").write(json.dumps(config, indent=1))
            except OSError as error:
                failures = [error]
        deque(weights, 0)  # Every rank takes part in every gather, even after a failure.
        dist.broadcast_object_list(failures)
        if failures[0]:
            raise failures[0]

    def peak_memory(self) -> RankMemory:
        """The most that this rank's process has held since it started."""
        gpu = torch.cuda.max_memory_reserved() if self._device.type == "cuda" else 0
        unit = 1 if sys.platform == "darwin" else 1024
        return RankMemory(gpu, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit)

    def state(self) -> TrainingState:
        """Views of this rank's part of all that a checkpoint holds."""

        def local(parameter: Any, moment: str | None = None) -> Slice:
            # DeepSpeed's public getter would copy an offloaded slice to the GPU. This gives a view of it.
            values, _ = self._engine.optimizer._get_fp32_opt_state_partition(parameter, False, moment)
            return Slice(values.detach(), parameter.ds_shape)

        trained = [(name, weight) for name, weight in self._network.model.named_parameters() if weight.requires_grad]
        return TrainingState(
            {name: local(weight) for name, weight in trained},
            {f"{moment}/{name}": local(weight, moment) for name, weight in trained for moment in MOMENTS},
            next(iter(self._adam.state.values()))["step"],
        )


def _prepare_layers(model: Any, compiles: bool, recomputes: bool) -> None:
    from deepspeed.utils import set_z3_leaf_module

    for layer in model.modules():
        if isinstance(layer, GradientCheckpointingLayer):
            set_z3_leaf_module(layer, True)  # One gather for each layer, not one for each of its parts.
            if compiles:
                layer.forward = torch.compile(layer.forward, dynamic=True)
            if recomputes:
                layer.forward = partial(_checkpointed, layer.forward)
    # With a frozen embedding, a layer would otherwise be released before its backward pass.
    model.enable_input_require_grads()


def _checkpointed(forward: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """Transformers' own checkpointing needs training mode, which turns on dropout, and stops a layer compiling."""
    if not torch.is_grad_enabled():
        return forward(*args, **options)
    # DeepSpeed's hooks upset the non-reentrant form's check of saved shapes.
    return checkpoint(partial(forward, **options), *args, use_reentrant=True)


def _pin_exact_sizes() -> None:
    """Torch would round each pinned block up to a power of two, which for offloaded state wastes up to half."""
    if torch.__version__ >= "2.13":  # The GPU benchmark also runs on machines with an older torch.
        given = torch._C._accelerator_getAllocatorSettings()
        torch._C._accelerator_setAllocatorSettings(",".join(filter(None, ["pinned_max_cached_size_mb:64", given])))


def _zero3(settings: LearnerSettings, dtype: torch.dtype) -> dict[str, Any]:
    zero: dict[str, Any] = {"stage": 3, "overlap_comm": False, "sub_group_size": 100_000_000}
    zero["reduce_bucket_size"] = reduce_bucket(settings)
    if settings.offload != "none":
        zero["offload_optimizer"] = {"device": "cpu", "pin_memory": bool(settings.gpus)}
    if settings.offload == "all":
        zero["offload_param"] = {"device": "cpu", "pin_memory": bool(settings.gpus)}
    return {
        "train_micro_batch_size_per_gpu": 1,
        "managed_gradient_accumulation": False,  # The number of micro-batches varies from step to step.
        "gradient_clipping": settings.max_grad_norm,
        "bf16": {"enabled": dtype == torch.bfloat16},
        "data_types": {"grad_accum_dtype": "fp32"},
        "zero_optimization": zero,
        "zero_force_ds_cpu_optimizer": False,
        "steps_per_print": 1 << 30,
    }
