"""Single episodes with their gold at hand: for evaluation, and for the lessons that memory learns from."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, Literal, TypeVar

from sse_ray.agent.answer import Linked, RoundReport, report_links, report_round, status_of
from sse_ray.agent.environment import AgentEnv
from sse_ray.agent.episode import Episode
from sse_ray.agent.round import finish
from sse_ray.domain import Action, FixedPolicy, Pattern, Policy, TaskType
from sse_ray.errors import CallError
from sse_ray.knowledge.linking import Linker
from sse_ray.knowledge.query import Entities, shape
from sse_ray.knowledge.words import name_key
from sse_ray.llm.calls import Usage, metered
from sse_ray.memory.template import FieldName, Lesson, Proposal, Template
from sse_ray.questions.matching import AnswerScores, match_answers, score_answers
from sse_ray.questions.question import Question
from sse_ray.questions.settings import MatchingSettings
from sse_ray.retrieval.walk import walk
from sse_ray.rollout.growing import SHOWN, evidence_lines, scored_predicted
from sse_ray.rollout.reward import SUCCESS, own_outcome

Oracle = Literal["triplets", "template", "both"]
T = TypeVar("T")
LONGEST_NAME = 4


@dataclass(frozen=True)
class Prediction:
    id: str
    question: str
    status: str
    reason: str
    answers: tuple[str, ...] = ()
    predicted: tuple[str, ...] = ()
    gold: tuple[str, ...] = ()
    scores: AnswerScores = field(default_factory=AnswerScores)
    without_predicted: AnswerScores | None = None
    missed: tuple[str, ...] = ()
    extra: tuple[str, ...] = ()
    linked: tuple[Linked, ...] = ()
    unlinked: dict[str, str] = field(default_factory=dict)
    """Each name in the question that the graph lacks, with the type that it was taken for."""
    rounds: tuple[RoundReport, ...] = ()
    evidence: tuple[str, ...] = ()
    usage: Usage = field(default_factory=Usage)


async def attempt(
    env: AgentEnv, work: Callable[..., Awaitable[T]], question: Question, oracle: Oracle | None, *args: Any
) -> T | CallError:
    """An outage, a refusal or a cut-off reply is returned as what it is, and never as a wrong answer."""
    try:
        return await work(env, with_oracle(env, question, oracle) if oracle else question, *args)
    except CallError as error:
        return error.with_traceback(None)


async def predict(env: AgentEnv, question: Question, policy: Policy, matching: MatchingSettings) -> Prediction:
    with metered() as usage:
        episode = await finish(question.request, policy, env)
    names = episode.draft.predictions(question.literal)
    predicted = scored_predicted(episode, question, env)
    scores, missed, extra = match_answers(names + predicted, question, matching, env.linker)
    return Prediction(
        question.id,
        question.request.text,
        *status_of(episode, env.linker),
        answers=names,
        predicted=predicted,
        gold=question.answers,
        scores=scores,
        without_predicted=score_answers(names, question, matching, env.linker) if predicted else None,
        missed=missed,
        extra=extra,
        linked=tuple(report_links(episode, env.linker.graph)),
        unlinked={named.link.mention: named.type for named in episode.names if not named.link.nodes},
        rounds=tuple(map(report_round, episode.rounds)),
        evidence=tuple(islice(evidence_lines(episode, env), 2 * SHOWN)),
        usage=usage,
    )


async def find_lesson(env: AgentEnv, question: Question, matching: MatchingSettings) -> Lesson | None:
    """Play with both sources. Only an episode that succeeded and was accepted has something to teach."""
    episode = await finish(question.request, FixedPolicy(Action.BOTH), env)
    answers = [claim.name for claim in episode.draft.claims]
    names = episode.draft.predictions(question.literal) + scored_predicted(episode, question, env)
    outcome = own_outcome(score_answers(names, question, matching, env.linker, strict=True), question.cardinality)
    if outcome < SUCCESS or not episode.rounds[-1].review.accepted:
        return None
    graph, evidence, reviews = env.linker.graph, episode.evidence, [played.review for played in episode.rounds]
    nodes = [node for named in episode.names for node in named.link.nodes]
    nodes += [node for result in evidence.results for node in (*result.bridges, *result.answers)]
    nodes += graph.ends_of(list(evidence.edges)).ravel().tolist()
    mentions = [named.link.mention for named in episode.names]
    mentions += [name for review in reviews for name in _names_within(review.feedback, env.linker)]
    return Lesson(
        question.request.text,
        episode.reading.task_type,
        " ".join(dict.fromkeys(review.feedback for review in reviews if review.faults or review.accepted)),
        tuple(dict.fromkeys(fault for review in reviews for fault in review.faults)),
        tuple(f"{played.action}: {played.retrieved}. Critic: {played.review.feedback}" for played in episode.rounds),
        tuple(dict.fromkeys([*mentions, *answers, *episode.draft.selection.bridges, *graph.names(nodes)])),
        tuple(_lookup_line(lookup, episode) for lookup in episode.lookups),
    )


def _names_within(text: str, linker: Linker) -> list[str]:
    """The Critic may name entities that the episode never met. An alias counts only where it is written as a symbol."""
    said = re.findall(r"[\w-]+", text)
    phrases = [" ".join(said[at : at + size]) for at in range(len(said)) for size in range(1, LONGEST_NAME + 1)]
    links = [linker.link(phrase) for phrase in phrases if linker.knows(name_key(phrase))]
    symbols = [link.mention for link in links if link.mention.isupper()]
    return symbols + linker.graph.names([node for link in links if link.match == "name" for node in link.nodes])


def _lookup_line(lookup: Entities, episode: Episode) -> str:
    result, given = episode.evidence.result_of(lookup), {claim.node for claim in episode.draft.claims}
    kind = "the query" if lookup in episode.reading.lookups else "added"
    use = "; it gave the answer" if result and not given.isdisjoint(result.answers) else ""
    return f"{kind}, {shape(lookup)}: {episode.fate_of(lookup)}{use}"


async def write_template(
    env: AgentEnv, lesson: Lesson, old: Template | None, fields: tuple[FieldName, ...]
) -> Proposal:
    """The Manager words it, and code learns its weighted paths, which the paper's roles do without."""
    proposal, settings = await env.roles.write_template(lesson, old, fields), env.settings
    is_paper = settings.roles != "graph" and settings.llm.every_role
    if is_paper or not lesson.task_type.pattern or "reasoning_flow" not in fields:
        return proposal
    return replace(proposal, weighted_paths=env.retriever.predictor.learner.learn(lesson.task_type.pattern))


def with_oracle(env: AgentEnv, question: Question, oracle: Oracle) -> Question:
    """The one way for gold to reach an agent: the gold path's triplets, or the true task type."""
    edges, pattern = _gold_path(env, question)
    request = replace(
        question.request,
        oracle_edges=edges if oracle != "template" else None,
        oracle_task=TaskType(pattern, question.cardinality) if oracle != "triplets" and pattern else None,
    )
    return replace(question, request=request)


def _gold_path(env: AgentEnv, question: Question) -> tuple[tuple[int, ...], Pattern]:
    """Among the patterns that pass through the gold entities, the one that reaches most gold answers."""
    graph, budget, gold = env.linker.graph, env.settings.retrieval, set(question.answers)
    links = [env.linker.link(name, kind).nodes for kind, name in question.chain if kind in graph.types]
    if not question.chain or len(links) < len(question.chain) or not all(links):
        return (), ()
    best: tuple[list[tuple[int, ...]], Pattern] = [], ()
    for pattern in graph.schema.patterns(len(links)):
        if [hop.source for hop in pattern] == [kind for kind, _ in question.chain]:
            lead = walk(graph, links[0][0], pattern[:1], budget).paths(links[1][0], 1) if len(links) > 1 else [()]
            result = walk(graph, links[-1][0], pattern[-1:], budget)
            right = [
                node for node, name in zip(result.answers, graph.names(result.answers), strict=True) if name in gold
            ]
            paths = [(*before, *result.paths(node, 1)[0]) for before in lead for node in right]
            best = max(best, (paths, pattern), key=lambda found: len(found[0]))
    return tuple(dict.fromkeys(edge for path in best[0] for edge in path))[: budget.triplets], best[1]
