"""An agent that is ready to be asked."""

import asyncio
from collections.abc import AsyncGenerator, Iterable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any

from sse_ray.agent.answer import Answer, RoundReport, report, report_round
from sse_ray.agent.environment import AgentEnv, open_env
from sse_ray.agent.folder import AgentFolder
from sse_ray.agent.round import play
from sse_ray.agent.settings import AgentSettings
from sse_ray.concurrency import LoopThread, together
from sse_ray.domain import MAX_QUESTION, Action, FixedPolicy, Policy, Request
from sse_ray.errors import InputError
from sse_ray.knowledge.query_data import as_query
from sse_ray.llm.calls import Caller, Usage, metered

Events = AsyncGenerator[RoundReport | Answer, None]


@dataclass(frozen=True, repr=False)
class Agent:
    env: AgentEnv
    policy: Policy
    notes: list[str] = field(default_factory=list)
    loaded_with: tuple[str | None, Mapping[str, Any]] = (None, {})
    """The folder and settings that `load` was given."""
    _loop: LoopThread = field(default_factory=LoopThread)

    @classmethod
    def open(
        cls,
        settings: AgentSettings,
        folder: AgentFolder | None,
        proxy: Policy | None = None,
        caller: Caller | None = None,
    ) -> "Agent":
        """Use a fixed policy if one is set or there is no folder, else `proxy`, else the folder's own model."""
        env, notes = open_env(settings, folder.memory if folder else None, caller), []
        if not folder:
            notes.append(
                f"No trained agent was given: the policy is fixed at {settings.policy or Action.KG}, with no templates."
            )
        elif folder.manifest.graph_fingerprint != env.linker.graph.fingerprint:
            notes.append(f"This agent was trained on another graph: {folder.manifest.graph_name}.")
        notes += env.linker.warnings
        if settings.hidden_edges:
            notes.append(f"{settings.hidden_edges:.0%} of the graph's edges are hidden.")
        both_plays_later = settings.later_rounds == "both" and settings.rounds > settings.branching_rounds
        if both_plays_later and settings.policy not in (None, Action.BOTH):
            notes.append(f"After round {settings.branching_rounds}, both sources are retrieved whatever the policy.")
        if settings.policy or not folder:
            return cls(env, FixedPolicy(settings.policy or Action.KG), notes)
        from sse_ray.proxy.scorer import local_policy

        return cls(env, proxy or local_policy(folder.model, settings.proxy, settings.prompts), notes)

    def __repr__(self) -> str:
        return f"Agent(policy={self.policy_name!r}, graph={self.env.linker.graph.name!r})"

    @property
    def policy_name(self) -> str:
        return f"fixed {self.policy.action}" if isinstance(self.policy, FixedPolicy) else "proxy"

    def ask(
        self,
        question: str = "",
        *,
        query: Mapping[str, Any] | None = None,
        entity: str = "",
        path: Sequence[str] = (),
        entity_type: str = "",
        offset: int = 0,
    ) -> Answer:
        """Answer a question, or a query given as data, or follow a path from an entity."""
        if not isinstance(question, str):
            raise InputError("ask takes one question as text, and ask_many a list of them")
        request = Request(question, query=as_query(query, entity, entity_type, path), offset=offset)
        return self._loop.run(self.answer(request))

    def ask_many(self, questions: Iterable[str]) -> list[Answer]:
        """The answers in order. `llm.concurrency` questions are worked on at once."""
        if isinstance(questions, str) or hasattr(questions, "columns"):
            raise InputError("ask_many takes a list of questions, or one column of a frame")
        texts, room = list(questions), asyncio.Semaphore(self.env.settings.llm.concurrency)
        for number, text in enumerate(texts):
            if not (isinstance(text, str) and text.strip() and len(text) <= MAX_QUESTION):
                raise InputError(f"questions[{number}] is {text!r:.40}, not a text of 1 to {MAX_QUESTION:,} characters")

        async def in_turn(text: str) -> Answer:
            async with room:
                await asyncio.sleep(0)  # Rules never wait, and could otherwise not be interrupted.
                return await self.answer(Request(text))

        return self._loop.run(together([in_turn(text) for text in texts]))

    async def answer(self, request: Request, usage: Usage | None = None) -> Answer:
        return await final_answer(self.stream(request, usage))

    async def stream(self, request: Request, usage: Usage | None = None) -> Events:
        """Yield each round as it ends, and then the answer."""
        usage = usage or Usage()
        async with aclosing(play(request, self.policy, self.env)) as episodes:
            while True:
                with metered(usage):
                    episode = await anext(episodes)
                if episode.rounds:
                    yield report_round(episode.rounds[-1])
                if episode.finished:
                    break
        yield await report(episode, self.env, usage, self.policy_name, self.notes)


async def final_answer(events: Events) -> Answer:
    *_, answer = [event async for event in events]
    assert isinstance(answer, Answer)
    return answer
