"""The object that `ask` and the service return."""

from functools import lru_cache
from itertools import islice
from typing import Literal

from pydantic import BaseModel, ConfigDict

from sse_ray.agent.environment import AgentEnv
from sse_ray.agent.episode import BACKED, Claim, Episode, Round, Support, Verdict
from sse_ray.agent.suggestions import candidates, namesakes, suggest
from sse_ray.agent.support import citations, passages_on_topic
from sse_ray.domain import ACTIONS, NOTICE, Action
from sse_ray.knowledge import wording
from sse_ray.knowledge.graph import Graph
from sse_ray.knowledge.linking import Linker, Match
from sse_ray.knowledge.query import names_in
from sse_ray.llm.calls import Usage

Status = Literal["answered", "inferred", "not_found", "ambiguous", "declined"]
MAX_PATHS, MAX_PATHS_EACH = 20_000, 1000
INCOMPLETE = "A graph is incomplete, so what it does not record may still be true."
OTHER_NAME = " It may be there under another name."
DOUBTS: dict[Verdict, str] = {
    "accepted": "",
    "incomplete": " The Critic did not accept it, and wanted more evidence.",
    "wrong": " The Critic judged it wrong, and that more retrieval cannot help.",
}


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Entity(Frozen):
    name: str
    id: str
    type: str


class Linked(Entity):
    mention: str
    match: Match


class Similar(Entity):
    edges: int
    """How many edges it has along the question's first hop."""


class Edge(Frozen):
    head: str
    relation: str
    tail: str
    subtype: str
    label: str
    """The relation in words, with the file's own name for it if that is another: `treats (CtD)`."""
    head_id: str
    tail_id: str
    attributes: dict[str, str]


class Item(Frozen):
    name: str
    id: str | None
    support: Support
    paths: list[list[Edge]]
    path_count: int
    """How many paths there are, of which `paths` are the first."""
    passages: list[str]
    """The ids of the retrieved passages that name it together with one of the question's entities."""
    confidence: float | None = None
    """For what weighted paths give: the chance that it is right, if `assumed_missing` of the true edges are missing."""
    assumed_missing: float | None = None


class Passage(Frozen):
    id: str
    title: str
    text: str


class RoundReport(Frozen):
    action: Action
    probabilities: dict[Action, float] | None
    information_gap: str
    retrieved: str
    plan: str
    feedback: str
    accepted: bool
    verdict: Verdict


class Answer(Frozen):
    question: str
    read_as: str
    status: Status
    reason: str
    value: int | bool | None
    total: int
    suggestions: list[str]
    graph: str
    roles: str
    policy: str
    task_type: str
    linked: list[Linked]
    candidates: list[Entity]
    similar: list[Similar]
    answers: list[Item]
    predicted: list[Item]
    """Inferred entities beyond the recorded ones. They are the `answers` too, if the graph records none."""
    passages: list[Passage]
    offset: int
    truncated: bool
    rounds: list[RoundReport]
    usage: Usage
    notes: list[str]
    notice: str = NOTICE

    def __repr_args__(self) -> list[tuple[str, object]]:
        """The whole, with its paths, can take half a million characters."""
        names = [item.name[:80] for item in self.answers[:5]] + (["..."] if len(self.answers) > 5 else [])
        facts = {"status": self.status, "read_as": self.read_as[:200], "value": self.value, "total": self.total}
        return [*facts.items(), ("answers", names)]


def report_round(played: Round) -> RoundReport:
    return RoundReport(
        action=played.action,
        probabilities=dict(zip(ACTIONS, played.probabilities, strict=True)) if played.probabilities else None,
        information_gap=played.state.information_gap or played.state.notes,
        retrieved=played.retrieved,
        plan=played.plan,
        feedback=played.review.feedback,
        accepted=played.review.accepted,
        verdict=played.review.verdict,
    )


def report_links(episode: Episode, graph: Graph) -> list[Linked]:
    links = dict.fromkeys(named.link for named in episode.names if len(named.link.nodes) == 1)
    return [Linked(mention=link.mention, match=link.match, **graph.entity(link.nodes[0])._asdict()) for link in links]


async def report(episode: Episode, env: AgentEnv, usage: Usage, policy: str, notes: list[str]) -> Answer:
    linker, graph, draft = env.linker, env.linker.graph, episode.draft
    query, own, (status, reason) = episode.reading.query, episode.own_result, status_of(episode, linker)
    links = list(dict.fromkeys(named.link for named in episode.reading.names if len(named.link.nodes) == 1))
    remarks = [
        f'"{link.mention}" is also a name for {", ".join(graph.names(others))}.'
        for link in links
        if (others := linker.also_called(link))
    ]
    remarks += [
        f"The model also asked for {wording.Wording(graph).phrase(lookup)}: {episode.fate_of(lookup)}."
        for lookup in episode.lookups
        if lookup not in episode.reading.lookups
    ]
    if draft.selection.note:
        remarks.append(f"The model's note, which is not checked: {draft.selection.note}")
    chosen = episode.evidence.results_of(draft.selection.groups)
    passages = passages_on_topic(episode, graph)

    def item(claim: Claim) -> Item:
        return _item(claim, episode, graph, citations(claim.name, passages))

    return Answer(
        question=episode.request.text,
        read_as=wording.Wording(graph).read_as(query) if query else "",
        status=status,
        reason=reason,
        value=None if draft.value is False else draft.value,
        total=max(
            [len(draft.claims), own.total if own else 0, *(result.total for result in chosen if result.inferred)]
        ),
        suggestions=[] if status == "answered" else suggest(episode, env),
        graph=graph.name,
        roles=env.settings.roles,
        policy=policy,
        task_type=str(episode.reading.task_type),
        linked=report_links(episode, graph),
        candidates=[Entity(**graph.entity(node)._asdict()) for node in _candidates(episode, linker)],
        similar=[Similar(edges=count, **graph.entity(node)._asdict()) for _, node, count in namesakes(episode, env)],
        answers=await env.slicer.collect(map(item, draft.claims)),
        predicted=await env.slicer.collect(map(item, _predicted(episode, graph))),
        passages=[Passage(**passage._asdict()) for passage in episode.evidence.passages],
        offset=episode.request.offset,
        truncated=draft.truncated
        or (not draft.claims and any(result.truncated for result in episode.evidence.results)),
        rounds=[report_round(played) for played in episode.rounds],
        usage=usage,
        notes=[*episode.reading.notes, *remarks, *notes],
    )


def status_of(episode: Episode, linker: Linker) -> tuple[Status, str]:
    graph, query, own = linker.graph, episode.reading.query, episode.own_result
    supports = {claim.support for claim in episode.draft.claims}
    doubt, missing = DOUBTS[episode.rounds[-1].review.verdict] if episode.rounds else "", ""
    hidden = "" if graph.visible is None else " Some edges are hidden, so the whole graph may say otherwise."
    if query and own and not own.total and not own.reached.cut:
        nothing = "this" if query.form == "holds" else f"any {wording.Wording(graph).phrase(query.entities)}"
        missing = f"{graph.name} does not record {nothing}. "
    if supports.intersection(BACKED):
        is_all_backed = supports.issubset(BACKED)
        reason = "Backed by the evidence." if is_all_backed else "Some answers are not backed by the evidence."
        if query and query.form == "count" and episode.draft.value is None:
            cause = "The search was cut" if own and own.reached.cut else "The query is not the whole question"
            reason = f"{cause}, so it gives no count. There are at least as many as are listed."
        return "answered", reason + hidden + doubt
    if supports:
        source = "other chains of relations" if "inferred" in supports else "the model's own knowledge"
        if unlinked := _unlinked(episode, linker):
            missing = f"{unlinked[1]} "
        return "inferred", f"{missing}No retrieved evidence states these answers; they come from {source}.{doubt}"
    if refusal := episode.reading.refusal or _unlinked(episode, linker):
        return refusal
    if not episode.evidence.searched:
        return "not_found", "The graph was not searched."
    if missing:
        return "not_found", f"Not recorded: {missing}{INCOMPLETE}{hidden}"
    if own and own.total and not own.answers:
        return "not_found", f"There are {own.total:,} answers, and the offset is beyond the last."
    if own and own.truncated:
        return "not_found", "The search was cut before it could settle this, so the graph may hold an answer."
    return "not_found", "The evidence that was retrieved gives no answer."


def _unlinked(episode: Episode, linker: Linker) -> tuple[Status, str] | None:
    graph = linker.graph
    for named in sorted(episode.reading.names, key=lambda named: bool(named.link.nodes)):
        mention, count = named.link.mention, len(named.link.nodes)
        if count > 1:
            return "ambiguous", f'"{mention}" could be any of {count} entities in {graph.name}. Choose one.'
        if not count:
            tried = [named, *(other for query in episode.reading.alternatives for other in names_in(query.entities))]
            kinds = dict.fromkeys(other.type for other in tried if other.link == named.link and other.type)
            what = " or ".join(wording.noun(graph.schema, kind) for kind in kinds) or "entity"
            known = (wording.with_article(wording.noun(graph.schema, kind)) for kind in linker.types_of(mention))
            aside = f" It knows that name only as {others}." if (others := " and as ".join(known)) else OTHER_NAME
            return "not_found", f'Not recorded: {graph.name} has no {what} named "{mention}".{aside}'
    return None


def _predicted(episode: Episode, graph: Graph) -> list[Claim]:
    nodes = episode.evidence.predicted.answers if episode.evidence.predicted else ()
    return [Claim(name, "inferred", node) for node, name in zip(nodes, graph.names(nodes), strict=True)]


def _item(claim: Claim, episode: Episode, graph: Graph, cited: list[str]) -> Item:
    if (node := claim.node) is None:
        return Item(name=claim.name, id=None, support=claim.support, paths=[], path_count=0, passages=cited)
    backing = [result for result in episode.evidence.results if episode.support_of(result) == claim.support]
    estimate: dict[str, float] = {}
    if claim.support == "inferred" and (predicted := episode.evidence.predicted):
        confidence = predicted.confidences[predicted.answers.index(node)]
        backing, estimate = [predicted], {"confidence": confidence, "assumed_missing": predicted.assumed_missing}
    routes = [path for result in backing for path in result.paths(node)]
    if graph.entity(node).id in (wanted := episode.request.paths_of):
        most = min(MAX_PATHS // len(wanted), MAX_PATHS_EACH)
        routes = list(islice((path for result in backing for path in result.reached.paths(node, most)), most))
    count = sum(result.reached.path_counts.get(node, 0) for result in backing)
    return Item(
        name=claim.name,
        id=graph.entity(node).id,
        support=claim.support,
        paths=[[_edge(graph, edge) for edge in path] for path in routes],
        path_count=count,
        passages=cited,
        **estimate,
    )


@lru_cache(1 << 16)
def _edge(graph: Graph, number: int) -> Edge:
    triplet = graph.triplet(number)
    sources = {
        f"{end}_source": entity.source
        for end, entity in (("head", triplet.head), ("tail", triplet.tail))
        if entity.source
    }
    return Edge(
        head=triplet.head.name,
        relation=triplet.relation,
        tail=triplet.tail.name,
        subtype=triplet.subtype,
        label=wording.label(graph.schema, triplet.relation, triplet.subtype),
        head_id=triplet.head.id,
        tail_id=triplet.tail.id,
        attributes=sources | triplet.attributes,
    )


def _candidates(episode: Episode, linker: Linker) -> list[int]:
    """What an unknown or ambiguous name might stand for."""
    reading = episode.reading
    names = [named for named in reading.names if len(named.link.nodes) != 1]
    rivals = [named for query in reading.alternatives for named in names_in(query.entities)]
    if reading.refusal and reading.refusal.status == "ambiguous":
        names += rivals
    elif names:  # An unknown name may be of any type that the question allows.
        names += [named for named in rivals if not named.link.nodes]
    others = [node for named in names if not named.link.nodes for node in linker.link(named.link.mention).nodes]
    return list(dict.fromkeys(others + [node for named in names for node in candidates(linker, named)]))
