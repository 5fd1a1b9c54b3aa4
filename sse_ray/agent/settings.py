from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from sse_ray.domain import Action
from sse_ray.knowledge.settings import GraphSettings, RetrievalSettings
from sse_ray.llm.settings import BudgetSettings, LlmSettings
from sse_ray.prompts import Folders
from sse_ray.proxy.settings import ProxySettings
from sse_ray.settings import INPUT_FILE, OPERATIONAL


class RoundSettings(GraphSettings):
    """All that playing a round reads, once its action is chosen."""

    roles: Literal["graph", "llm", "direct"] = "graph"
    llm: LlmSettings = LlmSettings()
    budget: Annotated[BudgetSettings, OPERATIONAL] = BudgetSettings()
    passages: Annotated[Path | None, INPUT_FILE] = None
    prompts: Annotated[Folders, INPUT_FILE] = None
    retrieval: RetrievalSettings = RetrievalSettings()
    rounds: int = Field(4, ge=1, le=16)
    branching_rounds: PositiveInt = Field(2, le=3, description="The rounds in which training tries every action.")
    later_rounds: Literal["both", "policy"] = Field("both", description="Who chooses after those.")
    state: Literal["structured", "free"] = "structured"
    without: Literal["triplets", "templates"] | None = Field(None, description="An ablation: one source is shut.")
    hidden_edges: float = Field(0, ge=0, lt=1)
    seed: int = Field(0, ge=0)


class AgentSettings(RoundSettings):
    """All that answering a question reads."""

    proxy: ProxySettings = ProxySettings()
    policy: Action | None = Field(None, description="A fixed action in place of the Proxy.")
