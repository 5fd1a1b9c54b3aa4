"""The failures that are reported to people in one line, with no traceback."""

import re
from collections.abc import Mapping, Sequence
from typing import Any


class SseRayError(Exception):
    """A failure whose message says all that the user needs."""


class InputError(SseRayError):
    """A setting, file or question that cannot be used."""

    def __str__(self) -> str:
        """A DataFrame is read from its copy in the cache, but is known to the user as an argument, such as `graph`."""
        return re.sub(r"^.*/tables/[0-9a-f]{32}/(\w+)\.parquet", r"\1", super().__str__())


class InputErrors(InputError):
    """Several of them, found together so that they can be put right together. Each argument is one's message."""

    def __str__(self) -> str:
        return "; ".join(self.args)


class Interrupted(SseRayError):
    """The run was asked to stop, and has saved a checkpoint."""


class CallError(SseRayError):
    """A model call that failed for good. It is never a wrong answer."""

    def __init__(self, message: str, maybe_charged: bool = False, wait_s: float = 0) -> None:
        super().__init__(message)
        self.maybe_charged, self.wait_s = maybe_charged, wait_s


class OutageError(CallError):
    """The provider was busy or down, so the same call may succeed later. It may have asked for `wait_s` first."""


class ReplyError(CallError):
    """A reply that was still not valid after its repair."""


class AccessError(SseRayError):
    """The provider rejects the key or the model's name, or the credit is gone. No other call would fare better."""


class BudgetError(SseRayError):
    """The spending cap leaves no room for another call."""


class PluginError(SseRayError):
    """The user's own reward or retriever failed. It is never a reward or an answer."""


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def first_fault(faults: Sequence[Mapping[str, Any]]) -> str:
    """The first of a Pydantic error's faults, after the key that it is about."""
    key, message = ".".join(map(str, faults[0]["loc"])), faults[0]["msg"].removeprefix("Value error, ")
    return f"{key}: {message}" if key else message
