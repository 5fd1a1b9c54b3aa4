"""The user's own code in a setting, given as `module:name` or as a Python object.

Validating a setting never runs code: text becomes a `Plugin` that only names it. `load_config` calls `Plugin.imported`
for what the user passes, and not for what is stored.
"""

import pickle
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from traceback import extract_tb
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator, SerializationInfo

from sse_ray.errors import InputError, PluginError, SseRayError, first_line
from sse_ray.plugins.objects import hash_object, pickle_object
from sse_ray.plugins.sources import Sources, find_sources, is_users_file
from sse_ray.storage import digest

NAME = re.compile(r"\w+(\.\w+)*:\w+(\.\w+)*")
BY_NAME = {"plugins": "by name"}
"""A context for `model_dump`, for settings that another process is meant to import."""


class Plugin:
    """It is stored and compared as `module:name@hash`, and pickles with its code."""

    def __init__(
        self, name: str, code_hash: str, load: Callable[[], Any] | None = None, sources: Sources | None = None
    ) -> None:
        self.name, self.code_hash, self._load, self.sources = name, code_hash, load, sources

    @classmethod
    def imported(cls, name: str) -> "Plugin":
        name = name.replace(".py:", ":")
        with _reported(InputError, f"{name} cannot be loaded:"):
            sources = find_sources(name.partition(":")[0])
            plugin = cls(name, digest(sources.files)[:12], partial(sources.load, name), sources)
            plugin.target = sources.load(name)
            if not callable(plugin.target):
                raise TypeError("it is not a function")
        return plugin

    @classmethod
    def of(cls, value: object) -> "Plugin":
        if isinstance(value, Plugin):
            return value
        if isinstance(value, str):
            name, has_hash, code_hash = value.partition("@")
            if has_hash or NAME.fullmatch(name):
                return cls(name, code_hash)
        if not callable(value):
            raise ValueError("expected MODULE:NAME, such as my_file:my_function")
        named: Any = value if hasattr(value, "__qualname__") else type(value)
        return cls(f"{named.__module__}:{named.__name__}", hash_object(value)[:12], lambda: value)

    @cached_property
    def target(self) -> Any:
        """The function or object itself."""
        if not self._load:
            raise InputError(
                f"{self.name} is named in stored settings, which never run code; pass it again to use it, "
                f"as reward.function={self.name} or retrieval.retriever={self.name}, whichever it was"
            )
        with _reported(PluginError, f"{self.name} cannot be loaded in this process:"):
            return self._load()

    @contextmanager
    def running(self) -> Iterator[Any]:
        """Yield the target. Whatever it raises in the block becomes a `PluginError` of one line."""
        target = self.target
        with _reported(PluginError, f"{self.name} raised"):
            yield target

    def __repr__(self) -> str:
        return f"{self.name}@{self.code_hash}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Plugin) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __reduce__(self) -> tuple[Any, ...]:
        load = self._load
        if load and not self.sources:
            try:
                load = partial(pickle.loads, pickle_object(load()))
            except Exception as error:  # Every actor is sent the settings, and most never use the plug-in.
                load = partial(_refuse, first_line(error))
        return Plugin, (self.name, self.code_hash, load, self.sources)


def _dump(value: object, info: SerializationInfo) -> Any:
    if not (isinstance(value, Plugin) and info.mode_is_json()):
        return value
    return value.name if info.context == BY_NAME and value.sources else repr(value)


PluginSetting = Annotated[Plugin, PlainValidator(Plugin.of), PlainSerializer(_dump)]


@contextmanager
def _reported(kind: type[SseRayError], heading: str) -> Iterator[None]:
    try:
        yield
    except PluginError:
        raise
    except (Exception, SystemExit) as error:
        frames = [frame for frame in extract_tb(error.__traceback__) if is_users_file(frame.filename)]
        where = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
        what = ": ".join(dict.fromkeys((type(error).__name__, first_line(error))))
        raise kind(f"{heading} {what}{where}") from error


def _refuse(reason: str) -> None:
    raise pickle.PicklingError(f"{reason}; put it in a file and give it as MODULE:NAME")
