"""One rank of the DeepSpeed ZeRO-3 learner. Every method is collective: all ranks call it together."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import torch
import torch.distributed as dist
from torch import Tensor

from sse_ray.domain import Scores
from sse_ray.learner.batch import Batch, losses
from sse_ray.learner.settings import LearnerSettings
from sse_ray.proxy.network import ProxyNetwork, add_lora, load_model
from sse_ray.proxy.packing import Tokens, micro_batches, pack

MOMENTS = ("exp_avg", "exp_avg_sq")


class Update(NamedTuple):
    """Sums over the whole batch."""

    loss: float
    kl: float
    entropy: float
    clipped: float
    applied: bool
    """False when the gradient was not finite, and the weights were left as they were."""


class Learner:
    def __init__(self, folder: Path, labels: Sequence[int], settings: LearnerSettings, seed: int = 0) -> None:
        os.environ.setdefault("DS_ACCELERATOR", "cuda" if settings.gpus else "cpu")
        import deepspeed
        from transformers.integrations import HfDeepSpeedConfig

        # DeepSpeed would spend 40 s compiling this operator, which only its inference uses.
        deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
        deepspeed.init_distributed(verbose=False)
        self.rank, self.ranks = dist.get_rank(), dist.get_world_size()
        self._device = torch.device("cuda", torch.cuda.current_device()) if settings.gpus else torch.device("cpu")
        self._budget = settings.micro_batch_tokens or (16_384 if settings.gpus else 1024)
        config = _zero3(settings, self.ranks)
        sharding = HfDeepSpeedConfig(config)  # While this lives, weights are sharded as they load.
        torch.manual_seed(seed)
        model = load_model(folder, self._device)
        del sharding
        self._network = ProxyNetwork(model, labels)
        add_lora(model, settings.lora_rank)
        self._tune(model, settings)
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        optimizer = torch.optim.AdamW(trained, lr=0.0, weight_decay=0.0, fused=True)
        self._engine = deepspeed.initialize(model=self._network, optimizer=optimizer, config=config)[0]
        self._adam = optimizer
        self.reset_optimizer()

    def update(self, batch: Batch, learning_rate: float) -> Update:
        for group in self._adam.param_groups:
            group["lr"] = learning_rate
        sums = torch.zeros(4, device=self._device)
        for loss in losses(batch, self._engine, self._device, self._budget, self.rank, self.ranks):
            self._engine.backward(loss.loss * self.ranks, scale_wrt_gas=False)  # DeepSpeed averages over ranks.
            sums += torch.stack(loss).detach()
        self._engine.step()
        dist.all_reduce(sums)
        loss_sum, kl, entropy, clipped = sums.tolist()
        return Update(loss_sum, kl, entropy, clipped, not self._engine.optimizer.overflow)

    @torch.no_grad()
    def score(self, prompts: Sequence[Tokens]) -> list[Scores]:
        scores = torch.zeros(len(prompts), 4, device=self._device)
        for group in micro_batches(prompts, self._budget, self.ranks)[self.rank :: self.ranks]:
            scores[group] = self._engine(pack([prompts[at] for at in group or [0]]).to(self._device))[: len(group)]
        dist.all_reduce(scores)
        return list(map(tuple, scores.tolist()))

    def weights(self) -> Iterator[tuple[str, Tensor]]:
        """The plain model's tensors, one at a time and with any LoRA merged in. Each is valid until the next."""
        from deepspeed.runtime.zero import GatheredParameters

        model = self._network.model
        for name, parameter in model.named_parameters():
            if ".lora_" in name:
                continue
            adapted = name.endswith(".base_layer.weight") and model.get_submodule(
                name.removesuffix(".base_layer.weight")
            )
            with GatheredParameters(list(adapted.parameters()) if adapted else [parameter]), torch.no_grad():
                tensor = parameter + adapted.get_delta_weight("default") if adapted else parameter
                yield name.replace(".base_layer", ""), tensor.detach().to(parameter.dtype)

    def reset_optimizer(self, step: float = 0) -> None:
        for flat in self._engine.optimizer.fp32_partitioned_groups_flat:
            moments = {moment: torch.zeros_like(flat) for moment in MOMENTS}
            self._adam.state[flat] = {"step": torch.tensor(float(step), device=flat.device), **moments}

    def state(self) -> Iterator[tuple[str, Tensor]]:
        """All that resuming needs, as whole tensors, so that it fits any number of ranks."""
        from deepspeed.utils import safe_get_full_fp32_param, safe_get_full_optimizer_state

        yield "step", next(iter(self._adam.state.values()))["step"]
        for name, parameter in self._network.model.named_parameters():
            if parameter.requires_grad:
                yield f"weight/{name}", safe_get_full_fp32_param(parameter)
                for moment in MOMENTS:
                    yield f"{moment}/{name}", safe_get_full_optimizer_state(parameter, moment)

    def restore(self, state: Iterator[tuple[str, Tensor]]) -> None:
        from deepspeed.utils import safe_set_local_fp32_param, safe_set_local_optimizer_state

        self._engine.empty_partition_cache()  # Drop whole copies of the old weights.
        for key, tensor in state:
            if key == "step":
                for each in self._adam.state.values():
                    each["step"].copy_(tensor)
                continue
            kind, name = key.split("/")
            parameter = self._network.model.get_parameter(name)
            size = parameter.ds_tensor.numel()
            part = tensor.flatten()[self.rank * size : (self.rank + 1) * size]
            part = torch.nn.functional.pad(part, (0, size - len(part)))
            if kind == "weight":
                safe_set_local_fp32_param(parameter, part)
                parameter.ds_tensor.data.copy_(part)
            else:
                safe_set_local_optimizer_state(parameter, part, kind)

    def _tune(self, model: Any, settings: LearnerSettings) -> None:
        from deepspeed.utils import set_z3_leaf_module

        for layer in model.modules():
            if type(layer).__name__ in model._no_split_modules:
                set_z3_leaf_module(layer, True)  # One gather for each layer, not one for each of its parts.
                if settings.compile:
                    layer.forward = torch.compile(layer.forward, dynamic=True)
        # With a frozen embedding, a layer would otherwise be released before its backward pass.
        model.enable_input_require_grads()
        needed = settings.activation_checkpointing
        if self._is_short_of_memory(model, settings) if needed is None else needed:
            # DeepSpeed's hooks upset the non-reentrant form's check of saved shapes.
            model.gradient_checkpointing_enable({"use_reentrant": True})
            for layer in model.modules():  # Layers checkpoint only in training mode, which would also turn on dropout.
                layer.training = type(layer).__name__ in model._no_split_modules

    def _is_short_of_memory(self, model: Any, settings: LearnerSettings) -> bool:
        config, numbers = model.config, sum(getattr(each, "ds_numel", each.numel()) for each in model.parameters())
        width = 10 * config.hidden_size + 4 * (getattr(config, "intermediate_size", None) or 4 * config.hidden_size)
        activations = self._budget * config.num_hidden_layers * width * (2 if settings.gpus else 4)
        on_device = settings.bytes_per_parameter()[0] if settings.gpus else sum(settings.bytes_per_parameter())
        total = torch.cuda.mem_get_info()[1] if settings.gpus else psutil.virtual_memory().total
        return activations + numbers * on_device / self.ranks > 0.8 * total


def _zero3(settings: LearnerSettings, ranks: int) -> dict[str, Any]:
    zero: dict[str, Any] = {"stage": 3, "overlap_comm": False, "sub_group_size": 100_000_000}
    if not settings.gpus:
        zero["reduce_bucket_size"] = 30_000_000
    if not settings.gpus and ranks == 1:  # A lone rank's reduce-scatter only copies gradients, twice.
        zero["reduce_scatter"] = False
    if settings.offload != "none":
        zero["offload_optimizer"] = {"device": "cpu", "pin_memory": bool(settings.gpus)}
    if settings.offload == "all":
        zero["offload_param"] = {"device": "cpu", "pin_memory": bool(settings.gpus)}
    return {
        "train_micro_batch_size_per_gpu": 1,
        "managed_gradient_accumulation": False,  # The number of micro-batches varies from step to step.
        "gradient_clipping": settings.max_grad_norm,
        "bf16": {"enabled": bool(settings.gpus)},
        "data_types": {"grad_accum_dtype": "fp32"},
        "zero_optimization": zero,
        "zero_force_ds_cpu_optimizer": False,
        "steps_per_print": 1 << 30,
    }
