"""The roles as language models, called only for what code cannot answer unless `llm.every_role` is set.

Constant instructions come first; everything else is JSON data after them.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

from sse_ray.agent.episode import Episode, Plan, Reading, Review, Selection, first_gaps, reading_of
from sse_ray.agent.settings import RoundSettings
from sse_ray.domain import Cardinality, Request, TaskType
from sse_ray.errors import InputError
from sse_ray.knowledge.linking import Linker
from sse_ray.knowledge.query import Entities, chain
from sse_ray.llm.calls import Caller, R, T, ask
from sse_ray.llm.settings import ROLES, Role
from sse_ray.memory.template import FieldName, Lesson, Proposal, Template
from sse_ray.prompts import role_prompts
from sse_ray.roles.llm import replies
from sse_ray.roles.llm.briefing import briefing, draft_summary, schema_menu
from sse_ray.roles.rules.roles import GraphRoles

PERSONAS = {"expert": "You are an expert biomedical researcher.", "generic": "You are a helpful assistant.", "none": ""}
MAX_BRIDGES, MAX_NOTE = 3, 400


class LlmRoles:
    needs_link = False

    def __init__(self, linker: Linker, settings: RoundSettings, caller: Caller) -> None:
        self._linker, self._caller, self._rules = linker, caller, GraphRoles(linker, settings.retrieval)
        self._every_role, self._is_dense = settings.llm.every_role, settings.retrieval.retriever == "dense"
        self._retriever_prompts = ["dense"] if self._is_dense else []
        self._models = {role: settings.llm.of(role) for role in ROLES}
        self._persona, menu = PERSONAS[settings.llm.system_prompt], schema_menu(linker.graph.schema)
        self._prompts = {name: text.replace("{schema}", menu) for name, text in role_prompts(settings.prompts).items()}
        self._form: Any = cache(partial(replies.for_graph, schema=linker.graph.schema))
        self.reader = self._rules.reader

    async def read(self, request: Request) -> Reading:
        # Rules read a question only when they account for its every word, and are then surer than a model.
        ruled = self.reader.read(request.text)
        matches = {len(named.link.nodes) for named in ruled.names}
        is_read = bool(ruled.query) and not request.passages and len(ruled.alternatives) <= 1 and matches <= {0, 1}
        if is_read and not self._every_role:
            return ruled

        def use(task: replies.Task) -> Reading:
            if is_read:
                return ruled
            if not request.passages and (query := replies.query_of(task, request.text, self._linker)):
                reading, left_out = reading_of(self._linker.graph, query), task.left_out.strip()[:MAX_NOTE]
                notes = (f"The query leaves out part of the question: {left_out}",) if left_out else ()
                return replace(reading, notes=notes, is_partial=bool(left_out))
            wants_one = task.limit == 1 or task.wanted != "list"
            kind = TaskType((), Cardinality.ONE if wants_one else Cardinality.ALL, task.topic[:100] or "other")
            starts = () if request.passages else replies.starts_of(task.lookups, self._linker)
            return Reading(kind, task.information_gap or request.text, lookups=starts)

        return await self._ask("manager", ["read", "steps"], {"question": request.text}, self._form(replies.Task), use)

    async def plan(self, episode: Episode, may_look_up: bool) -> Plan:
        """Without `every_role`, the Manager is called only where a lookup of its own could help this round."""
        lacks_a_name = any(not named.link.nodes for named in episode.reading.names)
        could_help = may_look_up and not episode.is_answered_by_value and (lacks_a_name or not self._is_dense)
        if self._needs_no_model(episode):
            return await self._rules.plan(episode, may_look_up)
        if not (could_help or self._every_role):
            return Plan()

        def use(reply: replies.Plan) -> Plan:
            return Plan(reply.plan, self._lookups(reply, episode))

        prompts = self._with_context(["plan", "evidence", "lookups", "steps"], episode)
        return await self._ask("manager", prompts, briefing(episode, self._linker), self._form(replies.Plan), use)

    async def carry_out(self, episode: Episode, plan: str) -> Selection:
        results = episode.evidence.results
        if self._needs_no_model(episode):
            return Selection(episode.reading.lookups)

        def use(reply: replies.Answers) -> Selection:
            if unknown := [group for group in reply.groups if not 1 <= group <= len(results)]:
                raise InputError(f"groups: there is no group {unknown[0]}")
            groups = tuple(results[group - 1].entities for group in reply.groups)
            bridges = [name for name in reply.bridges if name.strip()][:MAX_BRIDGES]
            note = " ".join(reply.note.split())[:MAX_NOTE]
            return Selection(groups, tuple(reply.names), tuple(bridges), self._onward(bridges, episode), note)

        data = briefing(episode, self._linker) | {"plan": plan, "earlier_answer": draft_summary(episode.draft)}
        return await self._ask("dev", self._with_context(["answer", "evidence"], episode), data, replies.Answers, use)

    async def review(self, episode: Episode, is_last_round: bool) -> Review:
        if self._needs_no_model(episode):
            return await self._rules.review(episode, is_last_round)
        if not (episode.draft.claims or self._every_role):  # There is no answer to judge.
            if episode.evidence.searched and (gap := self._next_search(episode, ())):
                return Review(False, "A lookup has not been searched for.", gap)
            return await self._rules.review(episode, is_last_round)

        def use(reply: replies.Verdict) -> Review:
            faults = tuple(dict.fromkeys(getattr(reply, "faulty_fields", ())))
            if reply.verdict != "incomplete" or is_last_round:
                return Review(reply.verdict == "right", reply.feedback, "", (), faults, reply.verdict == "wrong")
            lookups = self._lookups(reply, episode)
            gap = self._next_search(episode, lookups) or reply.information_gap
            return Review(False, reply.feedback, gap, lookups, faults)

        has_template = bool(episode.evidence.template)
        task = ["review", "faults"] if has_template else ["review"]
        prompts = self._with_context([*task, "evidence", "lookups", "steps"], episode)
        form = replies.VerdictOnTemplate if has_template else replies.Verdict
        data = briefing(episode, self._linker) | {"answer": draft_summary(episode.draft) or "none"}
        data |= {"bridges": episode.draft.selection.bridges, "note": episode.draft.selection.note}
        data["another_round"] = "no" if is_last_round else "yes"
        return await self._ask("critic", prompts, data, self._form(form), use)

    async def write_template(self, lesson: Lesson, old: Template | None, fields: tuple[FieldName, ...]) -> Proposal:
        # Neither the question nor any name is shown, so that their text cannot dictate a template.
        data = {
            "task_type": str(lesson.task_type),
            "lookups": lesson.lookups,
            "rounds": lesson.steps,
            "template": old and old.texts(),
            "write": fields,
        }

        def use(reply: replies.TemplateText) -> Proposal:
            return Proposal({name: getattr(reply, name) for name in fields})

        return await self._ask("manager", ["template", *self._retriever_prompts], data, replies.TemplateText, use)

    def _needs_no_model(self, episode: Episode) -> bool:
        return episode.is_answered_by_walk and not self._every_role

    def _lookups(self, reply: replies.WithLookups, episode: Episode) -> tuple[Entities, ...]:
        lookups = [] if episode.request.passages else reply.lookups
        return replies.later_lookups(lookups, episode.reading.names, self._linker)

    def _onward(self, bridges: list[str], episode: Episode) -> tuple[Entities, ...]:
        """The rest of the question's chain from each bridge, where the chain itself has reached no answer."""
        rest, own = episode.reading.task_type.pattern[1:], episode.own_result
        if not rest or (own and own.answers):
            return ()
        return tuple(chain(replies.start_named(name, rest[0].source, self._linker), rest) for name in bridges)

    def _next_search(self, episode: Episode, asked: tuple[Entities, ...]) -> str:
        """Dense search reads only the gap, so the gap is worded from the first lookup that still needs triplets."""
        if not self._is_dense or episode.request.passages:
            return ""
        gaps = [gap for lookup in (*asked, *episode.lookups) for gap in first_gaps(self._linker.graph, lookup)]
        return next((gap for gap in (*gaps, self._rules.next_gap(episode)) if gap not in episode.evidence.searched), "")

    def _with_context(self, prompts: list[str], episode: Episode) -> list[str]:
        """The instructions speak of dense search, or of a template, only where there is one."""
        return prompts + self._retriever_prompts + (["use_template"] if episode.evidence.template else [])

    async def _ask(
        self, role: Role, prompts: list[str], data: dict[str, Any], form: type[R], use: Callable[[R], T]
    ) -> T:
        system = "\n".join([self._persona, *(self._prompts[name] for name in (*prompts, "data"))]).strip()
        return await ask(self._caller, self._models[role], system, data, form, use)


class DirectRoles(LlmRoles):
    """The agent-free baseline: one call, with no evidence and no review."""

    async def read(self, request: Request) -> Reading:
        return Reading(TaskType((), Cardinality.ALL, "direct"))

    async def plan(self, episode: Episode, may_look_up: bool) -> Plan:
        return Plan()

    async def carry_out(self, episode: Episode, plan: str) -> Selection:
        data = {"question": episode.request.text, "passages": episode.request.passages}
        return await self._ask("dev", ["direct"], data, replies.Names, lambda reply: Selection((), tuple(reply.names)))

    async def review(self, episode: Episode, is_last_round: bool) -> Review:
        return Review(True, "Not reviewed.")
