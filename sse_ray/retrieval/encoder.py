"""Text to unit vectors. The model is loaded only when a text must be encoded."""

from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sse_ray.errors import InputError, first_line
from sse_ray.storage import content_digest, files_in

Vectors = NDArray[np.float32]
ONE_THREAD = Lock()
REMEMBERED = 200_000


class Encoder:
    def __init__(self, name: str) -> None:
        self.name = name
        self._known: dict[str, Vectors] = {}

    def encode(self, texts: Sequence[str]) -> Vectors:
        """Encode short texts that tend to recur, such as names and task types."""
        with ONE_THREAD:
            if len(self._known) > REMEMBERED:
                self._known.clear()
            if new := [text for text in dict.fromkeys(texts) if text not in self._known]:
                self._known.update(zip(new, self.encode_once(new), strict=True))
            return np.stack([self._known[text] for text in texts])

    def encode_once(self, texts: Sequence[str]) -> Vectors:
        batch = 32 if self._model.device.type == "cpu" else 512  # On a CPU, larger batches fall out of its cache.
        return self._model.encode(list(texts), batch_size=batch, normalize_embeddings=True, show_progress_bar=False)

    @cached_property
    def fingerprint(self) -> str:
        """A model in a folder may be trained again and saved in the same place."""
        return content_digest(Path(self.name)) if Path(self.name).is_dir() else self.name

    @cached_property
    def _model(self) -> Any:
        from sentence_transformers import SentenceTransformer

        from sse_ray.onednn import use_onednn

        try:
            model = SentenceTransformer(self.name)
        except (OSError, ValueError) as error:
            raise InputError(f"the encoder {self.name} cannot be loaded: {first_line(error)}") from None
        use_onednn(model)
        return model


def check_encoder(name: str) -> None:
    """See that the model exists, without the seconds that loading it takes."""
    from huggingface_hub import hf_hub_download

    try:
        if not (Path(name) / "config.json").exists():
            hf_hub_download(name, "config.json")
    except Exception as error:  # The hub's client raises many unrelated kinds.
        raise InputError(f"the encoder {name} cannot be loaded: {first_line(error)}") from None


def encoder_named(name: str) -> Encoder:
    """A process loads each model once, and again if a notebook has saved another in its folder."""
    files = files_in(Path(name)) if Path(name).is_dir() else []
    return _shared_encoder(name, tuple((file, file.stat().st_size, file.stat().st_mtime_ns) for file in files))


@cache
def _shared_encoder(name: str, _file_states: object) -> Encoder:
    return Encoder(name)
