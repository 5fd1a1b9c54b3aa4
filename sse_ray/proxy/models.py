"""Finding a model's files, and refusing one that cannot be the Proxy."""

import json
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

from safetensors import SafetensorError, safe_open

from sse_ray.errors import InputError, first_line

LARGE = 2e9
SMALL_FILES = (
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
)


class ModelShape(NamedTuple):
    """What a model's memory depends on."""

    parameters: int
    layers: int
    hidden: int
    intermediate: int
    vocabulary: int

    @classmethod
    def of(cls, model: Any) -> "ModelShape":
        config = model.config.get_text_config()
        parameters = sum(getattr(weight, "ds_numel", weight.numel()) for weight in model.parameters())
        intermediate = getattr(config, "intermediate_size", None) or 4 * config.hidden_size
        return cls(parameters, config.num_hidden_layers, config.hidden_size, intermediate, config.vocab_size)


def model_folder(name: str, weights: bool = True) -> Path:
    """A local folder as it is, or a hub model's files, downloaded once a node."""
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import snapshot_download

    try:
        patterns = [*SMALL_FILES, *(("model*.safetensors", "model.safetensors.index.json") if weights else ())]
        return Path(snapshot_download(name, allow_patterns=patterns))
    except Exception as error:  # The hub's client raises many unrelated kinds.
        raise InputError(f"proxy.model: {name} cannot be loaded: {first_line(error)}") from None


def model_shape(name: str) -> ModelShape:
    """From the model's `config.json` alone."""
    return ModelShape.of(_empty_model(name))


def check_model(name: str, max_tokens: int = 512) -> int:
    """Return the number of parameters, having seen that the files hold them and that packing changes no score."""
    from sse_ray.proxy.packing_check import check_architecture

    folder, model = model_folder(name, weights=False), _empty_model(name)
    config = model.config
    try:
        json.loads((folder / "tokenizer.json").read_bytes())
        # A large model is left for the nodes that train it to download.
        here = Path(name).is_dir() or model.num_parameters() < LARGE
        stored = _stored_numbers(model_folder(name)) if here else None
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(f"proxy.model: {name} cannot be loaded: {first_line(error)}") from None
    layers = set(getattr(config, "layer_types", None) or ())
    causal = all(getattr(module, "is_causal", True) for module in model.modules())
    if not (causal and model._supports_attention_backend) or layers - {"full_attention", "sliding_attention"}:
        raise InputError(
            f"proxy.model: {name} is not a causal model whose layers are all attention, as the Proxy must be"
        )
    if stored is not None and stored < model.num_parameters():
        raise InputError(f"proxy.model: {name} cannot be loaded: its .safetensors files are missing or incomplete")
    check_architecture(config, max_tokens)
    return model.num_parameters()


def _empty_model(name: str) -> Any:
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    folder = model_folder(name, weights=False)
    try:
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        with torch.device("meta"):
            return AutoModelForCausalLM.from_config(config, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise InputError(f"proxy.model: {name} cannot be loaded: {first_line(error)}") from None


def _stored_numbers(folder: Path) -> int:
    count = 0
    for file in folder.glob("*.safetensors"):
        with safe_open(file, "pt") as tensors:
            count += sum(prod(tensors.get_slice(key).get_shape()) for key in tensors.keys())  # noqa: SIM118
    return count
