"""What the Manager, Dev and Critic must be able to do."""

from typing import Protocol

from sse_ray.agent.episode import Episode, Plan, Reading, Review, Selection
from sse_ray.domain import Request
from sse_ray.memory.template import FieldName, Lesson, Proposal, Template
from sse_ray.roles.rules.reader import Reader


class Roles(Protocol):
    needs_link: bool
    """Whether a question ends at once when the graph lacks its entity."""
    reader: Reader

    async def read(self, request: Request) -> Reading:
        """The Manager reads the question into a task."""

    async def plan(self, episode: Episode, may_look_up: bool) -> Plan:
        """The Manager turns state and evidence into a plan, and may ask for lookups that it needs."""

    async def carry_out(self, episode: Episode, plan: str) -> Selection:
        """Dev answers, by reference to the evidence."""

    async def review(self, episode: Episode, is_last_round: bool) -> Review:
        """The Critic accepts the draft, or says what is missing."""

    async def write_template(self, lesson: Lesson, old: Template | None, fields: tuple[FieldName, ...]) -> Proposal:
        """The Manager words a template's `fields`."""
