"""The templates: finding the best for a task, and learning from a lesson."""

import json
import re
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import asdict, dataclass, replace
from itertools import groupby
from typing import Any

from pydantic import TypeAdapter

from sse_ray.domain import TaskType
from sse_ray.knowledge.words import is_wordlike_symbol
from sse_ray.memory.settings import MemorySettings
from sse_ray.memory.template import FIELDS, MAX_FIELD, Change, FieldName, Lesson, Proposal, Template
from sse_ray.retrieval.encoder import Encoder
from sse_ray.retrieval.weighted_paths import HEADING
from sse_ray.storage import digest

Writer = Callable[[Lesson, Template | None, tuple[FieldName, ...]], Awaitable[Proposal]]


@dataclass(frozen=True)
class Memory:
    """Frozen: learning returns a new memory, so a snapshot can be handed to any number of workers."""

    templates: tuple[Template, ...] = ()

    def best(self, task: TaskType, encoder: Encoder) -> tuple[Template, float] | None:
        for template in self.templates:
            if template.task_type == task:  # The highest score there is, with no need of the encoder.
                return template, 1.0
        if not self.templates:
            return None
        task_types = [str(template.task_type) for template in self.templates]
        cosines = encoder.encode(task_types) @ encoder.encode([str(task)])[0]
        scores = [
            0.60 * float(cosine)
            + 0.25 * (template.task_type.pattern == task.pattern)
            + 0.15 * (template.task_type.cardinality is task.cardinality)
            for template, cosine in zip(self.templates, cosines, strict=True)
        ]
        return self.templates[scores.index(max(scores))], max(scores)

    async def learn(self, lesson: Lesson, write: Writer, encoder: Encoder, settings: MemorySettings) -> "Memory":
        """Edit the template of the lesson's task type, or distil one. At most one template changes."""
        task = replace(lesson.task_type, topic=anonymous(lesson.task_type.topic, lesson.names))
        lesson = replace(lesson, task_type=task, comment=anonymous(lesson.comment, lesson.names))
        same_task = [template for template in self.templates if replace(template.task_type, topic=task.topic) == task]
        match = Memory(tuple(same_task)).best(task, encoder)
        old = match[0] if match and match[1] >= settings.edit_threshold else None

        fields = lesson.faults if old and not (lesson.faults and settings.update == "rewrite") else FIELDS
        new = replace(old, successes=old.successes + 1) if old else Template(self._next_id(), task)
        if fields:
            lesson = replace(lesson, steps=tuple(anonymous(step, lesson.names) for step in lesson.steps))
            new = _revise(new, await write(lesson, old, fields), fields, lesson, edit=old is not None)
        if not old and (duplicate := next((other for other in same_task if other.texts() == new.texts()), None)):
            new = replace(duplicate, successes=duplicate.successes + 1)

        others = [template for template in self.templates if template.id != new.id]
        kept = sorted(others, key=lambda template: (-template.successes, -template.id))[: settings.capacity - 1]
        return Memory(tuple(sorted([*kept, new], key=lambda template: template.id)))

    @property
    def fingerprint(self) -> str:
        return digest([(str(one.task_type), one.texts(), one.weighted_paths or one.fallback) for one in self.templates])

    @property
    def edit_sizes(self) -> list[int]:
        """How many fields each edit changed."""
        history = [(template.id, change) for template in self.templates for change in template.history]
        edits = [(template_id, change.question) for template_id, change in history if change.kind == "edit"]
        return [len(list(changes)) for _, changes in groupby(edits)]

    def to_json(self) -> str:
        return json.dumps([asdict(template) for template in self.templates], indent=1)

    @classmethod
    def from_json(cls, text: str | bytes) -> "Memory":
        return cls(TypeAdapter(tuple[Template, ...]).validate_json(text))

    def _next_id(self) -> int:
        return max((template.id for template in self.templates), default=0) + 1


def anonymous(text: str, names: Iterable[str]) -> str:
    folded = text.casefold()
    for name in sorted(
        {name for name in names if name and name.casefold() in folded}, key=lambda name: (-len(name), name)
    ):
        flags = re.NOFLAG if is_wordlike_symbol(name) else re.IGNORECASE
        text = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", "<entity>", text, flags=flags)
    return text


def _revise(
    template: Template, proposal: Proposal, fields: Iterable[FieldName], lesson: Lesson, edit: bool
) -> Template:
    """Take only `fields` from the proposal, whatever else the Manager wrote."""
    before = template.texts()
    written = {name: " ".join(proposal.texts.get(name, "").partition(HEADING)[0].split()) for name in fields}
    after = {name: anonymous(text, lesson.names)[:MAX_FIELD] for name, text in written.items()}
    if after.get("reasoning_flow"):  # Code alone words the paths, so the flow always shows those that are followed.
        after["reasoning_flow"] += f" {proposal.weighted_paths}" if proposal.weighted_paths else ""
        template = replace(template, weighted_paths=proposal.weighted_paths, fallback=None)
    changes = tuple(
        Change(lesson.question, lesson.comment, "edit" if edit else "distil", name, before[name], text)
        for name, text in after.items()
        if text and text != before[name]
    )
    texts: dict[str, Any] = {change.field: change.after for change in changes}
    return replace(template, **texts, history=template.history + changes)
