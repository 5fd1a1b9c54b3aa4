"""A Llama-shaped Proxy in NumPy. It has answered a question long before torch and Transformers could be imported."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from sse_ray.domain import Scores
from sse_ray.proxy.prompt import Tokens

Array = NDArray[Any]
EMBEDDING = "model.embed_tokens.weight"


@dataclass(frozen=True)
class NumpyLlama:
    config: dict[str, Any]
    weights: dict[str, Any]
    """Each is read from its file as it is used, so nothing is loaded first."""
    labels: Sequence[int]

    @classmethod
    def open(cls, folder: Path, labels: Sequence[int]) -> "NumpyLlama | None":
        """None for a model that uses more than this class computes, or is damaged: Transformers takes those."""
        with suppress(OSError, ValueError, KeyError, SafetensorError):
            config = json.loads((folder / "config.json").read_bytes())
            config |= config.get("rope_parameters") or {}
            files = [safe_open(file, "np") for file in folder.glob("model*.safetensors")]
            weights = {name: file.get_slice(name) for file in files for name in file.keys()}  # noqa: SIM118
            is_llama = config["model_type"] in ("llama", "qwen2") and config["hidden_act"] == "silu"
            is_plain = config["rope_theta"] and config.get("rope_type", "default") == "default"
            has_extras = config.get("rope_scaling") or config.get("use_sliding_window")
            is_whole = weights[EMBEDDING].get_dtype() == weights["model.norm.weight"].get_dtype() == "F32"
            if is_llama and is_plain and is_whole and not has_extras:
                return cls(config, weights, labels)
        return None

    def score(self, prompt: Tokens) -> Scores:
        hidden = self._rows(EMBEDDING, prompt)  # [tokens, hidden]
        for number in range(self.config["num_hidden_layers"]):
            layer = f"model.layers.{number}"
            hidden += self._attention(f"{layer}.self_attn", self._norm(f"{layer}.input_layernorm", hidden))
            normed = self._norm(f"{layer}.post_attention_layernorm", hidden)
            gate, up = (self._linear(f"{layer}.mlp.{part}_proj", normed) for part in ("gate", "up"))
            hidden += self._linear(f"{layer}.mlp.down_proj", up * gate * (1 + np.tanh(gate / 2)) / 2)
        head = self._rows("lm_head.weight" if "lm_head.weight" in self.weights else EMBEDDING, self.labels)
        logits = head @ self._norm("model.norm", hidden[-1])
        return tuple((logits - np.logaddexp.reduce(logits)).tolist())

    def _attention(self, name: str, hidden: Array) -> Array:
        query, key, value = (self._linear(f"{name}.{part}_proj", hidden) for part in "qkv")
        tokens, size = len(hidden), query.shape[1] // self.config["num_attention_heads"]
        shape = (tokens, key.shape[1] // size, -1, size)  # The query heads that share a key head are a group.
        query, key, value = (part.reshape(shape).transpose(1, 2, 0, 3) for part in (query, key, value))
        scores = np.where(np.tri(tokens), self._rotated(query) @ self._rotated(key).mT / size**0.5, -np.inf)
        shares = np.exp(scores - scores.max(-1, keepdims=True))
        mixed = shares @ value / shares.sum(-1, keepdims=True)
        return self._linear(f"{name}.o_proj", mixed.transpose(2, 0, 1, 3).reshape(tokens, -1))

    def _rotated(self, heads: Array) -> Array:
        first, second = np.split(heads, 2, axis=-1)
        tokens, half = first.shape[-2:]
        angles = np.outer(np.arange(tokens), self.config["rope_theta"] ** (-np.arange(half) / half))
        cos, sin = np.cos(angles, dtype=np.float32), np.sin(angles, dtype=np.float32)
        return np.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)

    def _norm(self, name: str, hidden: Array) -> Array:
        mean_square = np.square(hidden).mean(-1, keepdims=True)
        return hidden / np.sqrt(mean_square + self.config["rms_norm_eps"]) * self.weights[f"{name}.weight"][:]

    def _linear(self, name: str, hidden: Array) -> Array:
        bias = self.weights.get(f"{name}.bias")
        return hidden @ self.weights[f"{name}.weight"][:].T + (bias[:] if bias else 0)

    def _rows(self, name: str, rows: Sequence[int]) -> Array:
        return np.stack([self.weights[name][row] for row in rows])
