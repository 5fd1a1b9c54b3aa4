"""Every setting, composed, and read from YAML files and `key=value` words."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from itertools import starmap
from pathlib import Path
from typing import Any, Literal, Self

import yaml
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError, model_validator

from sse_ray.config.stages import EvaluationStage, ReplayStage, TrainStage
from sse_ray.errors import InputError, first_fault
from sse_ray.knowledge.formats.datasets import DATA_SETS
from sse_ray.llm.settings import ROLES
from sse_ray.plugins import NAME, Plugin
from sse_ray.settings import Settings
from sse_ray.yaml_text import parse_yaml

Layer = Mapping[str, Any]
GRAPH_KEYS = ("graph", "nodes", "aliases", "vocabulary", "columns")
TABLE_KEYS = ("graph", "nodes", "aliases", "questions")
PATH_KEYS = (*TABLE_KEYS, "vocabulary", "passages", "prompts", "run_dir", "trees", "llm.cache")
PLUGIN_KEYS = ("reward.function", "retrieval.retriever")
MODEL_KEYS = ("proxy.model", "retrieval.encoder", "matching.encoder")
FOR_DRAWN = "for_drawn_questions"
"""A job's defaults for when it draws its questions from the graph. They never reach a user's own questions."""


class ServeSettings(Settings):
    host: str = "127.0.0.1"
    """The address that `sse-ray serve` listens on."""
    port: int = Field(8000, ge=1, le=65535)
    """The port that it listens on."""
    replicas: PositiveInt = 1
    """How many copies of the agent answer questions."""
    max_replicas: PositiveInt | None = None
    """If above `serve.replicas`, copies of the agent are added under load, up to this many."""
    max_proxy_replicas: PositiveInt = 1
    """Copies of the Proxy are added under load, up to this many."""
    concurrency: PositiveInt = 64
    """How many questions one replica works on at once."""
    queue: NonNegativeInt = 64
    """How many more questions may wait at one replica. Any beyond these get HTTP status 429."""
    timeout_s: PositiveFloat = 120
    """The most seconds that a question may take."""
    max_question: PositiveInt = 2000
    """The most characters in a question."""
    max_body_bytes: PositiveInt = 65_536
    """The largest request body, in bytes."""
    max_history_bytes: NonNegativeInt = 1 << 20
    """How many bytes a chat request may have beyond `serve.max_body_bytes`, for its earlier messages."""


class Config(TrainStage, ReplayStage, EvaluationStage):
    serve: ServeSettings = ServeSettings()
    run_dir: str = "runs/run"
    """The folder or URI that the run is written to. The same command resumes the run that is there."""
    trees: str | None = None
    """An earlier run whose stored trees to train on. None are then collected, so no graph or role model is needed."""
    stop_after: Literal["collect"] | None = None
    """Ends the run once its trees are collected, which needs no GPU."""

    @model_validator(mode="after")
    def _stored_trees_are_enough(self) -> Self:
        if self.trees and self.is_proxy_led:
            raise ValueError("later_rounds=policy collects new trees as it trains, so it cannot be used with trees=")
        return self

    def to_yaml(self) -> str:
        return yaml.safe_dump(self.model_dump(mode="json"), sort_keys=False, allow_unicode=True)


def load_config(*layers: Layer, stored: Layer | None = None) -> Config:
    """Later layers win. Paths become absolute, so that they mean the same in every process.

    `layers` come from the user. `stored` comes from a run or an agent and lies under them; its plug-ins are not loaded.
    """
    passed, layers = {key for layer in layers for key, _ in flatten(layer)}, (stored or {}, *layers)
    merged: dict[str, Any] = {"run_dir": Config.model_fields["run_dir"].default}
    for layer in layers:
        merged = _overridden(merged, {key: _stored(key, value) for key, value in layer.items()})
    if not isinstance(for_drawn := merged.pop(FOR_DRAWN, {}), Mapping):
        raise InputError(f"{FOR_DRAWN}: expected settings as key: value")
    if merged.get("questions") is None:
        merged = _merge(for_drawn, merged)
    for key, value in list(flatten(merged)):
        if key in PATH_KEYS + MODEL_KEYS and isinstance(value, str | int | Path):
            merged = _merge(merged, nest(key, _absolute(key, value)))
        elif key in ("nodes", "aliases", "prompts") and isinstance(value, list | tuple):
            merged[key] = [_absolute(key, file) for file in value]
        elif key in PLUGIN_KEYS and key in passed and isinstance(value, str) and NAME.fullmatch(value):
            merged = _merge(merged, nest(key, Plugin.imported(value)))
    try:
        return Config.model_validate(merged)
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(map(str, fault["loc"]))
        if fault["type"] == "extra_forbidden":
            near = difflib.get_close_matches(key, [name for name, _ in flatten(Config().model_dump())], 1)
            raise InputError(f"{key}: no such setting" + (f"; did you mean {near[0]}?" if near else "")) from None
        raise InputError(first_fault([fault])) from None


def read_layer(path: Path, beside: Sequence[str] = (), _seen: tuple[Path, ...] = ()) -> dict[str, Any]:
    """A YAML file's settings, over those of the file that it `extends`. Keys in `beside` name files as that does."""
    if path.resolve() in _seen:
        raise InputError(f"{path} extends itself")
    try:
        layer = parse_yaml(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
    if not isinstance(layer, dict):
        raise InputError(f"{path}: expected settings as key: value")
    own = {str(key): value for key, value in layer.items()}
    own |= {key: str(path.parent / str(own[key])) for key in beside if key in own}
    parent = own.pop("extends", None)
    return _merge(read_layer(path.parent / parent, beside, (*_seen, path.resolve())), own) if parent else own


def shipped(job: Path) -> Path:
    """A job that is not a file here may be one of ours, which a wheel keeps inside the package."""
    name = Path(*job.with_suffix(".yaml").parts[job.parts[0] == "jobs" :]) if job.name else job
    paths = [job, Path(__file__).parents[1] / "jobs" / name, Path(__file__).parents[2] / "jobs" / name]
    return next((path for path in paths if path.is_file()), job)


def parse_overrides(words: Sequence[str]) -> dict[str, Any]:
    """Values stay text, for their settings to interpret, but for `null`, lists and mappings."""
    layer: dict[str, Any] = {}
    for word in words:
        key, equals, text = word.partition("=")
        if not equals:
            raise InputError(f"{word}: expected a setting as key=value")
        try:
            structured = text == "null" or text.startswith(("[", "{")) or key.startswith("proxy.vllm.")
            layer = _merge(layer, nest(key, parse_yaml(text) if structured else text))
        except ValueError as error:
            raise InputError(f"{key}: {text[:100]} is not a valid list or mapping ({error})") from None
    return layer


def flatten(layer: Layer, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in layer.items():
        if isinstance(value, Mapping) and value:
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def nest(key: str, value: object) -> dict[str, Any]:
    head, dot, rest = key.partition(".")
    return {head: nest(rest, value) if dot else value}


def nest_all(settings: Layer) -> dict[str, Any]:
    """Dotted keys as one layer, so that their order does not matter."""
    return reduce(_merge, starmap(nest, settings.items()), {})


def _overridden(base: Layer, layer: Layer) -> dict[str, Any]:
    """Another graph drops the settings that described the old one. Another model drops the old one's price."""
    before, after = dict(flatten(base)), dict(flatten(layer))
    if len({_absolute("graph", graph) for graph in (base.get("graph"), layer.get("graph")) if graph}) > 1:
        base = {key: value for key, value in base.items() if key not in GRAPH_KEYS}
    for key in ("llm", *(f"llm.{role}" for role in ROLES)):
        if (old := before.get(f"{key}.model")) and (new := after.get(f"{key}.model")) and old != new:
            base = _merge(base, nest(f"{key}.usd_per_million", None))
    return _merge(base, layer)


def _merge(base: Layer, layer: Layer) -> dict[str, Any]:
    return dict(base) | {
        key: _merge(base[key], value) if isinstance(value, Mapping) and isinstance(base.get(key), Mapping) else value
        for key, value in layer.items()
    }


def _stored(key: str, value: object) -> object:
    """A DataFrame or an Arrow table stands for the file that it is saved to."""
    if key in ("nodes", "aliases") and isinstance(value, list | tuple):
        return [_stored(key, table) for table in value]
    if key == "graph" and isinstance(value, list | tuple):
        raise InputError("graph: give one table; several files can be joined: awk 1 a.csv b.csv > all.csv")
    if key not in (*TABLE_KEYS, "passages") or not hasattr(value, "__arrow_c_stream__"):
        return value
    from sse_ray.knowledge.formats.tables import store_frame

    return store_frame(value, key)


def _absolute(key: str, value: object) -> str:
    text, path = str(value), Path(str(value)).expanduser()
    known = key in ("graph", "questions") and text in ("hpo", *DATA_SETS)
    if known or "://" in text or (key in MODEL_KEYS and not path.is_dir()):
        return text
    path, here = path.resolve(), Path.cwd()
    if key in ("run_dir", "llm.cache") and "runtime_resources" in here.parts and path.is_relative_to(here):
        # Ray deletes an uploaded working directory when the job ends, and would take the run with it.
        return str(Path.home() / "sse-ray" / path.relative_to(here))
    return str(path)
