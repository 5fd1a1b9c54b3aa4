"""The environment in which episodes are played: the graph, its retriever, the roles and the memory."""

from concurrent.futures import Executor
from dataclasses import dataclass, field

from sse_ray.agent.retrieval import Retriever
from sse_ray.agent.roles import Roles
from sse_ray.agent.settings import RoundSettings
from sse_ray.concurrency import TimeSlicer
from sse_ray.errors import InputError
from sse_ray.knowledge.linking import Linker
from sse_ray.knowledge.sources import open_graph
from sse_ray.llm.budget import Budget
from sse_ray.llm.calls import Caller
from sse_ray.llm.settings import ROLES, Role
from sse_ray.memory.memory import Memory
from sse_ray.plugins import Plugin
from sse_ray.prompts import own_prompts, role_prompts
from sse_ray.retrieval.live import ExtendedGraph
from sse_ray.roles.llm.roles import DirectRoles, LlmRoles
from sse_ray.roles.rules.roles import GraphRoles
from sse_ray.storage import StoragePath, cache_dir, content_digest, digest

ROUND_VERSION = 4
"""Raise it when a change to the code alters what a round gives, so that no run mixes old trees with new."""


@dataclass(frozen=True)
class AgentEnv:
    settings: RoundSettings
    linker: Linker
    retriever: Retriever
    roles: Roles
    memory: Memory
    slicer: TimeSlicer = field(default_factory=TimeSlicer)
    retrieval_threads: Executor | None = None
    """Where slow retrievals run, in a process that must stay free for other requests."""


def open_env(settings: RoundSettings, memory: Memory | None = None, caller: Caller | None = None) -> AgentEnv:
    """Without a `caller`, model roles get a ledger of their own, on the user's cache."""
    own_prompts(settings.prompts)  # A misnamed file is an error even where no prompt is read.
    linker = open_graph(settings, settings.hidden_edges, settings.seed)
    if isinstance(plugin := settings.retrieval.retriever, Plugin):
        linker.graph = ExtendedGraph(linker.graph, plugin)
    roles: Roles
    if settings.roles == "graph":
        roles = GraphRoles(linker, settings.retrieval)
    else:
        if caller is None:
            from sse_ray.llm.ledger import Ledger

            check_models(settings, needs_price=settings.budget.usd is not None)
            budget = Budget(settings.budget.model_copy(update={"evaluation_share": 0}))
            caller = Ledger(settings.llm, [shared_calls(settings)], budget)
        roles = (LlmRoles if settings.roles == "llm" else DirectRoles)(linker, settings, caller)
    return AgentEnv(settings, linker, Retriever(linker, settings), roles, memory or Memory())


def shared_calls(settings: RoundSettings) -> StoragePath:
    return StoragePath(settings.llm.cache or str(cache_dir() / "calls"))


def check_models(settings: RoundSettings, needs_price: bool = False) -> None:
    for role in ROLES if settings.roles != "graph" else ():
        check_role(settings, role, needs_price)


def check_role(settings: RoundSettings, role: Role, needs_price: bool) -> None:
    if not settings.llm.of(role).model:
        raise InputError(f"roles={settings.roles} needs llm.model, or a model for each role, such as llm.dev.model")
    from sse_ray.llm import provider

    provider.check(settings.llm.of(role), needs_price)


def setting_name(settings: RoundSettings, oracle: str | None, has_passages: bool) -> str:
    """What the agent could see, which every result must name."""
    retrieval = settings.retrieval
    if retrieval.retriever == "closed_book" or (settings.roles == "direct" and not has_passages):
        return "closed book"
    if has_passages:
        return "given abstracts"
    parts = [f"dense top-{retrieval.triplets}"] if retrieval.retriever == "dense" else []
    parts += [f"retriever {retrieval.retriever.name}"] if isinstance(retrieval.retriever, Plugin) else []
    parts += [f"hidden edges ({settings.hidden_edges:.0%})"] if settings.hidden_edges else []
    seen = (", ".join(parts) or "full graph") + (" and passages" if settings.passages else "")
    return seen + (f", with the gold ORACLE for {oracle}" if oracle else "")


def fingerprints(settings: RoundSettings, memory: Memory) -> dict[str, str]:
    """Hashes of all that decides what an action leads to, besides the settings' own values."""
    linker = open_graph(settings)
    return {
        "memory": memory.fingerprint,
        "graph": digest(linker.fingerprint, linker.graph.schema.vocabulary.model_dump()),
        "rules": str(ROUND_VERSION),
        "prompts": digest(settings.roles != "graph" and role_prompts(settings.prompts)),
    } | ({"passages": content_digest(settings.passages)} if settings.passages else {})
