"""An agent that is ready to be asked."""

import asyncio
from collections.abc import AsyncGenerator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any

from sse_ray.agent.answer import Answer, RoundReport, report, report_round
from sse_ray.agent.folder import AgentFolder
from sse_ray.agent.round import play
from sse_ray.agent.settings import AgentSettings
from sse_ray.agent.world import World, open_world
from sse_ray.domain import Action, FixedPolicy, Policy, Request
from sse_ray.knowledge.query_data import as_query
from sse_ray.llm.calls import Caller, Usage, metered

Events = AsyncGenerator[RoundReport | Answer, None]


@dataclass(frozen=True)
class Agent:
    world: World
    policy: Policy
    notes: list[str] = field(default_factory=list)
    _thread: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(1), repr=False)
    _runner: asyncio.Runner = field(default_factory=asyncio.Runner, repr=False)

    @classmethod
    def open(
        cls,
        settings: AgentSettings,
        folder: AgentFolder | None,
        proxy: Policy | None = None,
        caller: Caller | None = None,
    ) -> "Agent":
        """Use a fixed policy if one is set or there is no folder, else `proxy`, else the folder's own model."""
        world, notes = open_world(settings, folder.memory if folder else None, caller), []
        if not folder:
            notes.append(
                f"No trained agent was given: the policy is fixed at {settings.policy or Action.KG}, with no templates."
            )
        elif folder.manifest.graph_fingerprint != world.linker.graph.fingerprint:
            notes.append(f"This agent was trained on another graph: {folder.manifest.graph_name}.")
        if settings.hidden_edges:
            notes.append(f"{settings.hidden_edges:.0%} of the graph's edges are hidden.")
        is_relieved = settings.later_rounds == "both" and settings.rounds > settings.branching_rounds
        if is_relieved and settings.policy not in (None, Action.BOTH):
            notes.append(f"The policy is fixed in the first {settings.branching_rounds} rounds; both plays the rest.")
        if settings.policy or not folder:
            return cls(world, FixedPolicy(settings.policy or Action.KG), notes)
        from sse_ray.proxy.scorer import local_policy

        return cls(world, proxy or local_policy(folder.model, settings.proxy, settings.prompts), notes)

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
        request = Request(question, query=as_query(query, entity, entity_type, path), offset=offset)
        # A loop of its own, which lasts as long as the agent, also serves callers who are inside one, as in a notebook.
        return self._thread.submit(self._runner.run, self.answer(request)).result()

    async def answer(self, request: Request, usage: Usage | None = None) -> Answer:
        return await final_answer(self.stream(request, usage))

    async def stream(self, request: Request, usage: Usage | None = None) -> Events:
        """Yield each round as it ends, and then the answer."""
        usage = usage or Usage()
        async with aclosing(play(request, self.policy, self.world)) as episodes:
            while True:
                with metered(usage):
                    episode = await anext(episodes)
                if episode.rounds:
                    yield report_round(episode.rounds[-1])
                if episode.finished:
                    break
        yield report(episode, self.world, usage, self.policy_name, self.notes)


async def final_answer(events: Events) -> Answer:
    *_, answer = [event async for event in events]
    assert isinstance(answer, Answer)
    return answer
