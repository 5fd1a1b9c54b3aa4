"""What every group of settings has in common, and which of a group's values decide a result."""

from enum import Enum, auto
from typing import Any

from pydantic import BaseModel, ConfigDict


class FieldMark(Enum):
    """A mark for a field, as `Annotated[int, OPERATIONAL]`. A field with no mark decides results by its value."""

    OPERATIONAL = auto()
    """Changes how the work is done, and not its result. It may change when a run resumes."""
    INPUT_FILE = auto()
    """Names a file, which may move. Its content is compared instead."""


OPERATIONAL, INPUT_FILE = FieldMark.OPERATIONAL, FieldMark.INPUT_FILE


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False, defer_build=True
    )


def identity(stage: type[Settings], settings: Settings) -> dict[str, Any]:
    """The values that decide a stage's result, by dotted key. `stage` is the type that declares what it reads."""
    values: dict[str, Any] = {}
    for name, field in stage.model_fields.items():
        if any(isinstance(mark, FieldMark) for mark in field.metadata):
            continue
        if isinstance(field.annotation, type) and issubclass(field.annotation, Settings):
            inner = identity(field.annotation, getattr(settings, name))
            values |= {f"{name}.{key}": value for key, value in inner.items()}
        else:
            values[name] = getattr(settings, name)
    return values


def input_files(stage: type[Settings], settings: Settings) -> dict[str, str]:
    """The files that a stage reads, by setting. Some are the names of known data sets."""
    names = [name for name, field in stage.model_fields.items() if INPUT_FILE in field.metadata]
    files = {}
    for name in names:
        value = getattr(settings, name) or ()
        for number, file in enumerate(value if isinstance(value, tuple) else [value]):
            files[f"{name}[{number}]" if number else name] = str(file)
    return files
