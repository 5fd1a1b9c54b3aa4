"""Playing a question out as a tree."""

import asyncio
from collections.abc import Awaitable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, starmap
from typing import TypeVar

from sse_ray.agent.environment import AgentEnv
from sse_ray.agent.episode import Episode
from sse_ray.agent.round import begin, play_round
from sse_ray.domain import ACTIONS, Action, Cardinality, Policy, State, best_action
from sse_ray.errors import CallError, ReplyError
from sse_ray.llm.calls import metered
from sse_ray.questions.matching import AnswerScores, score_answers
from sse_ray.questions.question import Question
from sse_ray.questions.settings import MatchingSettings
from sse_ray.rollout.tree import UNPARSED, Branch, Node, Tree

SHOWN = 5
T = TypeVar("T")


@dataclass(frozen=True)
class Branching:
    later_policy: Policy
    """Chooses after the branching rounds."""
    matching: MatchingSettings
    prune: bool = False
    """Whether a reply that does not parse costs only its own path."""


@dataclass(frozen=True, eq=False)
class PendingNode:
    """A node before it is numbered. Its branches still hold their whole answers."""

    state: State
    branches: list[tuple[Branch, "PendingNode | None"]]


async def grow_tree(env: AgentEnv, question: Question, branching: Branching) -> Tree:
    with metered() as usage:
        episode = await begin(question.request, env)
    root = await _expand(episode, question, env, branching)
    facts = question.cluster, question.pattern, question.hops, question.partner, usage.tokens + usage.cached_tokens
    nodes, answer_lists = _numbered(root)
    return Tree(question.id, question.request.text, question.cardinality, nodes, *facts, question.answers, answer_lists)


async def _expand(
    episode: Episode | None, question: Question, env: AgentEnv, branching: Branching
) -> PendingNode | None:
    """Try every action in the early rounds, and follow one policy after them."""
    if episode is None or episode.finished:
        return None
    early = len(episode.rounds) < env.settings.branching_rounds
    actions = ACTIONS if early else (best_action(await branching.later_policy.probabilities(episode.state)),)
    played = await _all(_branch(episode, action, question, env, branching) for action in actions)
    children = [child for _, child in played]
    distinct = [child for at, child in enumerate(children) if child not in children[:at]]
    nodes, branches = await _all(_expand(child, question, env, branching) for child in distinct), []
    for at, (branch, child) in enumerate(played):
        flaw = branch.flaw or ("repeats a sibling" if child in children[:at] else "")
        branches.append((replace(branch, flaw=flaw), nodes[distinct.index(child)]))
    return PendingNode(episode.state, branches)


async def _branch(
    episode: Episode, action: Action, question: Question, env: AgentEnv, branching: Branching
) -> tuple[Branch, Episode | None]:
    try:
        with metered() as usage:
            child = await play_round(episode, action, env)
    except ReplyError:
        if branching.prune:
            return Branch(action, None, AnswerScores(), AnswerScores(), flaw=UNPARSED), None
        raise
    evidence, review, answers = child.evidence, child.rounds[-1].review, child.draft.predictions(question.literal)
    names = answers + scored_predicted(child, question, env)
    got_none = (action.uses_graph and not evidence.found) or (action is Action.TEMPLATE and not evidence.template)
    flaw = "leaves the gap unresolved" if child.finished and not (review.accepted and names) else ""
    score = partial(score_answers, question=question, settings=branching.matching, linker=env.linker)
    branch = Branch(
        action,
        None,
        reward_scores=score(names, strict=True),
        scores=score(names),
        without_predicted=score(answers) if names != answers else None,
        backing=child.draft.backing,
        accepted=review.accepted,
        had_evidence=evidence.found,
        had_template=evidence.template is not None,
        flaw=child.draft.flaw or ("asked for evidence and got none" if got_none else flaw),
        tokens=usage.tokens + usage.cached_tokens,
        evidence=tuple(islice(evidence_lines(child, env), SHOWN)),
        feedback=review.feedback,
        answers=names,
        answer_count=len(names),
    )
    return branch, child


def scored_predicted(episode: Episode, question: Question, env: AgentEnv) -> tuple[str, ...]:
    """What fills out a list when it is scored. With no edges hidden, the gold would hold none of it."""
    is_list, predicted = question.cardinality is Cardinality.ALL and not question.literal, episode.evidence.predicted
    if not (predicted and is_list and env.settings.hidden_edges):
        return ()
    given = {claim.node for claim in episode.draft.claims}
    return tuple(env.linker.graph.names([node for node in predicted.answers if node not in given]))


def evidence_lines(episode: Episode, env: AgentEnv) -> Iterable[str]:
    evidence = episode.evidence
    if evidence.template:
        yield f"Template {evidence.template.id}: {evidence.template.reasoning_flow}"
    paths = (path for result in evidence.results for answer in result.answers[:2] for path in result.paths(answer, 1))
    yield from (str(env.linker.graph.triplet(edge)) for edge in evidence.edges or dict.fromkeys(sum(paths, ())))
    yield from (f"[{passage.id}] {passage.whole[:200]}" for passage in evidence.passages)


async def _all(work: Iterable[Awaitable[T]]) -> list[T]:
    """Like `gather`, but a failure waits for its siblings, whose calls are already paid for."""
    results = await asyncio.gather(*work, return_exceptions=True)
    if errors := [result for result in results if isinstance(result, BaseException)]:
        raise min(errors, key=lambda error: isinstance(error, CallError))
    return results  # type: ignore[return-value]


def _numbered(root: PendingNode | None) -> tuple[tuple[Node, ...], tuple[tuple[str, ...], ...]]:
    """The tree's nodes, and the distinct answers that their branches refer to."""
    pending, lists = [root] if root else [], dict[tuple[str, ...], int]()
    for node in pending:
        pending += dict.fromkeys(child for _, child in node.branches if child)

    def linked(branch: Branch, child: PendingNode | None) -> Branch:
        number, answer_list = pending.index(child) if child else None, lists.setdefault(branch.answers, len(lists))
        return replace(branch, child=number, answers=branch.answers[:SHOWN], answer_list=answer_list)

    return tuple(Node(node.state, tuple(starmap(linked, node.branches))) for node in pending), tuple(lists)
