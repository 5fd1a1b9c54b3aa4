"""A reasoning template, and the record of how it came to be."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

from sse_ray.domain import Pattern, TaskType
from sse_ray.retrieval.weighted_paths import PathModel, WeightedPath

FieldName = Literal["reasoning_flow", "verification_criteria", "tool_use_policy", "failure_warning"]
FIELDS: tuple[FieldName, ...] = get_args(FieldName)
"""The fields that can be edited. The task type never can."""
MAX_FIELD = 400


class Fallback(NamedTuple):
    """The one unweighted path that releases up to 0.2.0 kept. Their trees' fingerprint includes this class's name."""

    pattern: Pattern
    precision: float


@dataclass(frozen=True)
class Change:
    question: str
    comment: str
    kind: Literal["distil", "edit"]
    field: FieldName
    before: str
    after: str


@dataclass(frozen=True)
class Template:
    id: int
    task_type: TaskType
    reasoning_flow: str = ""
    verification_criteria: str = ""
    tool_use_policy: str = ""
    failure_warning: str = ""
    weighted_paths: PathModel | None = None
    """The part of the reasoning flow that code can follow."""
    fallback: Fallback | None = None
    successes: int = field(default=1, compare=False)
    history: tuple[Change, ...] = field(default=(), compare=False)

    def texts(self) -> dict[FieldName, str]:
        return {name: getattr(self, name) for name in FIELDS}

    def paths_for(self, task: TaskType) -> PathModel | None:
        """They hold for this very pattern alone. A fallback path gets its weights when it is first followed."""
        unfitted = self.fallback and PathModel((WeightedPath(self.fallback.pattern),))
        return (self.weighted_paths or unfitted or None) if self.task_type.pattern == task.pattern else None


@dataclass(frozen=True)
class Lesson:
    """What a successful, accepted episode has to teach."""

    question: str
    task_type: TaskType
    comment: str
    faults: tuple[FieldName, ...]
    steps: tuple[str, ...]
    """Each round's action, what it retrieved, and what the Critic said."""
    names: tuple[str, ...]
    """Its entities and answers, none of which may enter a template."""
    lookups: tuple[str, ...] = ()
    """The shape of the query and of each other lookup, and what came of it."""


@dataclass(frozen=True)
class Proposal:
    """What the Manager would write. Memory decides how much of it is taken."""

    texts: dict[FieldName, str]
    weighted_paths: PathModel | None = None
