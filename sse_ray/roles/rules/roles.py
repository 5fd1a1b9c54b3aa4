"""The roles as rules, which answer from retrieved evidence alone."""

from sse_ray.agent.episode import Episode, Plan, Reading, Review, Selection
from sse_ray.domain import Cardinality, Request, describe
from sse_ray.knowledge import wording
from sse_ray.knowledge.linking import Linker
from sse_ray.knowledge.query import shape
from sse_ray.knowledge.settings import RetrievalSettings
from sse_ray.memory.template import FieldName, Lesson, Proposal, Template
from sse_ray.roles.rules.reader import Reader

INFERRED = "Inferred by other paths."
CUT = "Backed, but cut by the budget."
WARNINGS = {
    INFERRED: "The direct path can be empty; answers from other paths are only inferred.",
    CUT: "The list can outgrow the budget; say that it was cut.",
}


class GraphRoles:
    needs_link = True

    def __init__(self, linker: Linker, retrieval: RetrievalSettings) -> None:
        self._graph, self.reader, self._dense = linker.graph, Reader(linker), retrieval.retriever == "dense"

    async def read(self, request: Request) -> Reading:
        return self.reader.read(request.text)

    async def plan(self, episode: Episode, may_look_up: bool) -> Plan:
        found = [result.entities for result in episode.evidence.results if result.answers]
        if not found:
            return Plan("There is nothing to answer from.")
        return Plan(f"Answer from {shape(found[0]) if found[0] else 'other paths'}.")

    async def carry_out(self, episode: Episode, plan: str) -> Selection:
        # The direct path's result always comes first.
        return Selection(groups=tuple(result.entities for result in episode.evidence.results if result.answers)[:1])

    async def review(self, episode: Episode, is_last_round: bool) -> Review:
        evidence, draft, task = episode.evidence, episode.draft, episode.reading.task_type
        gap, own = self.next_gap(episode), episode.own_result
        template = evidence.template if evidence.template and evidence.template.task_type == task else None
        # Dense triplets are few, so each condition of a query gets a search of its own.
        if self._dense and not task.pattern and evidence.searched and gap not in evidence.searched:
            return Review(False, "A condition has not been searched for.", gap)
        if draft.claims:
            if_recorded = CUT if draft.truncated else "Backed."
            comment = INFERRED if draft.claims[0].support == "inferred" else if_recorded
            faults: tuple[FieldName, ...] = ()
            if template and WARNINGS.get(comment, "") not in template.failure_warning:
                faults = ("tool_use_policy", "failure_warning") if comment == INFERRED else ("failure_warning",)
            return Review(True, comment, faults=faults)
        if not evidence.searched:
            return Review(False, "No evidence yet.", gap)
        if self._dense and gap not in evidence.searched:
            return Review(False, "The chain is incomplete.", gap)
        if not task.pattern or (own and own.total):
            return Review(True, "The query gives nothing.")
        can_predict = evidence.paths_for(task) and own and (self._dense or not own.truncated)
        if not evidence.consulted or (can_predict and not evidence.predicted):
            return Review(False, "The direct path is empty.", gap)
        return Review(True, "No path is left to try.")

    async def write_template(self, lesson: Lesson, old: Template | None, fields: tuple[FieldName, ...]) -> Proposal:
        task = lesson.task_type
        warnings = [
            warning
            for comment, warning in WARNINGS.items()
            if comment == lesson.comment or (old and warning in old.failure_warning)
        ]
        texts: dict[FieldName, str] = {
            "reasoning_flow": f"Follow {describe(task.pattern)}." if task.pattern else f"Run {task.topic}.",
            "verification_criteria": "Each answer has a path by the right relations"
            + (", and the list is whole." if task.cardinality is Cardinality.ALL else "."),
            "tool_use_policy": "Search the graph"
            + ("; have the other paths ready." if WARNINGS[INFERRED] in warnings else "."),
            "failure_warning": " ".join(warnings)
            or "Another relation between the same types is not the one asked about.",
        }
        return Proposal(texts)

    def next_gap(self, episode: Episode) -> str:
        """The deepest hop that has a node to start from and has not been searched for, else the first."""
        for result in episode.evidence.results if self._dense else ():
            for step in result.reached.steps():
                (source,) = step.parts
                nodes = source.crossing.targets if source.crossing else source.nodes[: 0 if result.pattern else 1]
                for name in self._graph.names(nodes.tolist()):
                    assert step.hop
                    if (gap := wording.gap(self._graph.schema, name, step.hop)) not in episode.evidence.searched:
                        return gap
        return episode.reading.information_gap
