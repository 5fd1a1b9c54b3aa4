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
    """Who plays the Manager, Dev and Critic: rules over the graph (`graph`) or language models (`llm`). `direct` is a
    baseline of one model call with no agent."""
    llm: LlmSettings = LlmSettings()
    budget: Annotated[BudgetSettings, OPERATIONAL] = BudgetSettings()
    passages: Annotated[Path | None, INPUT_FILE] = None
    """A folder or file of literature to search beside the graph."""
    prompts: Annotated[Folders, INPUT_FILE] = None
    """A folder of your own prompts, which replace the built-in ones of the same name."""
    retrieval: RetrievalSettings = RetrievalSettings()
    rounds: int = Field(4, ge=1, le=16)
    """The most rounds of retrieving, answering and reviewing that a question gets: 1 to 16."""
    branching_rounds: PositiveInt = Field(2, le=3)
    """In how many of the first rounds training tries all four actions: 1 to 3."""
    later_rounds: Literal["both", "policy"] = "both"
    """What is retrieved after the branching rounds: always `both` sources, or what the `policy` chooses. Answering
    without an agent folder defaults to `policy`."""
    state: Literal["structured", "free"] = "structured"
    """`free` replaces the state's four fields with one running note."""
    without: Literal["triplets", "templates"] | None = None
    """Makes one source, the graph's triplets or the memory's templates, return nothing."""
    hidden_edges: float = Field(0, ge=0, lt=1)
    """The share of the graph's edges that is removed after the questions are made, to imitate an incomplete graph."""
    seed: int = Field(0, ge=0)
    """The seed for drawing questions, splitting them, hiding edges and forming batches."""


class AgentSettings(RoundSettings):
    """All that answering a question reads."""

    proxy: ProxySettings = ProxySettings()
    policy: Action | None = None
    """A fixed action to take wherever the Proxy would choose, for `ask`, `eval` and `serve`."""
