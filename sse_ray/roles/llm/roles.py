"""The roles as language models. Constant instructions come first; everything else is JSON data after them."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import create_model

from sse_ray.agent.episode import Episode, Reading, Review, Selection, reading_of
from sse_ray.domain import Cardinality, Request, TaskType
from sse_ray.errors import InputError
from sse_ray.knowledge.linking import Linker
from sse_ray.knowledge.query import And, Entities, Named, Or, Query, Without, chain, joined
from sse_ray.knowledge.schema import Schema
from sse_ray.llm.calls import Caller, R, Reply, T, ask
from sse_ray.llm.settings import LlmSettings, Role
from sse_ray.memory.template import FieldName, Lesson, Proposal, Template
from sse_ray.roles.llm.briefing import briefing, draft_summary, schema_menu
from sse_ray.roles.rules.reader import Reader

PROMPTS = {
    file.stem: file.read_text("utf-8").strip() for file in sorted(Path(__file__).with_name("prompts").glob("*.txt"))
}
PERSONAS = {"expert": "You are an expert biomedical researcher.", "generic": "You are a helpful assistant.", "none": ""}
MAX_LOOKUPS = 4


class LookupReply(Reply):
    mention: str
    name: str
    type: str
    path: list[str]


class Task(Reply):
    lookups: list[LookupReply]
    combine: Literal["or", "and", "without"]
    wanted: Literal["one", "all"]
    topic: str
    information_gap: str


class Plan(Reply):
    plan: str


class Answers(Reply):
    groups: list[int]
    names: list[str]
    bridges: list[str]


class Verdict(Reply):
    accepted: bool
    feedback: str
    information_gap: str
    lookups: list[LookupReply]
    faulty_fields: list[FieldName]


class TemplateText(Reply):
    reasoning_flow: str
    verification_criteria: str
    tool_use_policy: str
    failure_warning: str


class Names(Reply):
    names: list[str]


class LlmRoles:
    needs_link = False

    def __init__(self, linker: Linker, settings: LlmSettings, caller: Caller) -> None:
        self._linker, self._caller, self.reader = linker, caller, Reader(linker)
        self._models = {role: settings.of(role) for role in ("manager", "dev", "critic")}
        menu = schema_menu(linker.graph.schema)
        self._task, self._verdict = _forms_for(linker.graph.schema)
        self._prompts = {
            name: f"{PERSONAS[settings.system_prompt]} {text}\n{PROMPTS['data']}".strip().replace("{schema}", menu)
            for name, text in PROMPTS.items()
        }

    async def read(self, request: Request) -> Reading:
        def use(reply: Task) -> Reading:
            # Rules read a question only when they account for its every word, and are then surer than a model.
            ruled = self.reader.read(request.text)
            if ruled.query and not request.passages and all(len(name.link.nodes) == 1 for name in ruled.names):
                return replace(ruled, information_gap=reply.information_gap or request.text)
            lookups = () if request.passages else self._lookups(reply.lookups)
            gap, cardinality = reply.information_gap or request.text, Cardinality(reply.wanted)
            if any(isinstance(lookup, Named) for lookup in lookups) or len({lookup.type for lookup in lookups}) != 1:
                return Reading(TaskType((), cardinality, reply.topic[:100] or "other"), gap, lookups=lookups)
            entities = joined(And if reply.combine == "and" else Or, lookups)
            if reply.combine == "without" and lookups[1:]:
                entities = Without((lookups[0], joined(Or, lookups[1:])))
            query = Query(entities, limit=1 if cardinality is Cardinality.ONE else None)
            return replace(reading_of(self._linker.graph, query), information_gap=gap)

        return await self._ask("manager", "read", {"question": request.text}, self._task, use)

    async def plan(self, episode: Episode) -> str:
        return await self._ask("manager", "plan", briefing(episode, self._linker), Plan, lambda reply: reply.plan)

    async def carry_out(self, episode: Episode, plan: str) -> Selection:
        def use(reply: Answers) -> Selection:
            count = len(episode.evidence.trails)
            if unknown := [group for group in reply.groups if not 1 <= group <= count]:
                raise InputError(f"groups: there is no group {unknown[0]}, as the evidence has {count}")
            groups = tuple(dict.fromkeys(group - 1 for group in reply.groups))
            return Selection(groups, tuple(reply.names), tuple(reply.bridges))

        data = briefing(episode, self._linker, template=False) | {"plan": plan}
        return await self._ask("dev", "answer", data, Answers, use)

    async def review(self, episode: Episode) -> Review:
        def use(reply: Verdict) -> Review:
            faults = tuple(dict.fromkeys(reply.faulty_fields)) if episode.evidence.template else ()
            lookups = () if reply.accepted or episode.request.passages else self._lookups(reply.lookups)
            return Review(reply.accepted, reply.feedback, reply.information_gap, lookups, faults)

        data = briefing(episode, self._linker) | {"answer": draft_summary(episode.draft)}
        return await self._ask("critic", "review", data, self._verdict, use)

    async def write_template(self, lesson: Lesson, old: Template | None, fields: tuple[FieldName, ...]) -> Proposal:
        # Neither the question nor the evidence is shown, so that their text cannot dictate a template.
        data = {
            "task_type": str(lesson.task_type),
            "rounds": lesson.steps,
            "critic": lesson.comment,
            "template": old and old.texts(),
            "write": fields,
        }
        return await self._ask(
            "manager",
            "template",
            data,
            TemplateText,
            lambda reply: Proposal({name: getattr(reply, name) for name in fields}),
        )

    async def _ask(self, role: Role, prompt: str, data: dict[str, Any], form: type[R], use: Callable[[R], T]) -> T:
        return await ask(self._caller, self._models[role], self._prompts[prompt], data, form, use)

    def _lookups(self, replies: list[LookupReply]) -> tuple[Entities, ...]:
        graph, lookups = self._linker.graph, list[Entities]()
        for reply in replies[:MAX_LOOKUPS]:
            kind = reply.type if reply.type in graph.types else None
            if reply.path and not kind:
                raise InputError(f"type: {reply.type!r} is none of {', '.join(graph.types)}")
            pattern = graph.schema.resolve(reply.type, reply.path) if reply.path else ()
            links = [self._linker.link(name, kind) for name in (reply.mention, reply.name)]
            if not links[0].nodes and _is_near_miss(reply.mention, reply.name):
                links.pop()
            # The question's own words link first. The model's name for them is shown as its guess.
            link = (
                links[0]
                if links[0].nodes or not links[-1].nodes
                else links[-1]._replace(mention=reply.mention, match="model")
            )
            if not pattern:  # With no type to hold it to, one name may well be a disease and a phenotype.
                lookups += [Named(link._replace(nodes=(node,))) for node in link.nodes[:2]] or [Named(link)]
            else:
                lookups.append(chain(Named(link, reply.type), pattern))
        return tuple(dict.fromkeys(lookups))


class DirectRoles(LlmRoles):
    """The agent-free baseline: one call, with no evidence and no review."""

    async def read(self, request: Request) -> Reading:
        return Reading(TaskType((), Cardinality.ALL, "direct"))

    async def plan(self, episode: Episode) -> str:
        return ""

    async def carry_out(self, episode: Episode, plan: str) -> Selection:
        data = {"question": episode.request.text, "passages": episode.request.passages}
        return await self._ask("dev", "direct", data, Names, lambda reply: Selection(names=tuple(reply.names)))

    async def review(self, episode: Episode) -> Review:
        return Review(True, "Not reviewed.")


def _forms_for(schema: Schema) -> tuple[type[Task], type[Verdict]]:
    """Name the graph's own types and steps in the replies' schemas, so that a server can rule out any other."""
    choice: Any = Literal
    types = tuple(schema.vocabulary.types)
    steps = tuple(dict.fromkeys(step for kind in types for step in schema.steps_from(kind)))
    sequence: Any = list
    lookup = create_model("Lookup", __base__=LookupReply, type=choice[(*types, "")], path=sequence[choice[steps]])
    return (
        create_model("Task", __base__=Task, lookups=sequence[lookup]),
        create_model("Verdict", __base__=Verdict, lookups=sequence[lookup]),
    )


def _is_near_miss(mention: str, name: str) -> bool:
    """Names that both hold numbers, and different ones, are different things: CYP2C9 is not CYP2C19."""
    first, second = re.findall(r"\d+", mention), re.findall(r"\d+", name)
    return bool(first and second and first != second)
