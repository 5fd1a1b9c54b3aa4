import random
from dataclasses import replace
from functools import partial

import pytest
from gymnasium.utils.env_checker import check_env
from numpy import float32, ones

from sse_ray.agent.environment import ROUND_VERSION
from sse_ray.domain import ACTIONS, Action, FixedPolicy
from sse_ray.errors import CallError, InputError
from sse_ray.experiments.environment import TreeEnvironment
from sse_ray.memory.memory import Memory
from sse_ray.memory.settings import MemorySettings
from sse_ray.questions.drawing import draw_questions
from sse_ray.questions.settings import MatchingSettings
from sse_ray.rollout.episodes import attempt, find_lesson, predict, write_template
from sse_ray.rollout.growing import Branching, grow_tree
from sse_ray.rollout.replay import best_paths, replay
from sse_ray.rollout.reward import groups
from sse_ray.rollout.settings import RewardSettings
from sse_ray.rollout.store import Shard, read_table, trees_of, write_shard
from sse_ray.storage import StoragePath, digest
from tests.provider import completion
from tests.samples import env_of, question
from tests.trees import SHARED

EXACT = MatchingSettings(threshold=1)
PLAN = Branching(FixedPolicy(Action.BOTH), EXACT)
ASTHMA = question("Which drugs treat asthma?", "Salbutamol", "Budesonide")


class Whimsical:
    """A policy that depends on every word of the state."""

    def __init__(self, seed):
        self._seed = seed

    async def probabilities(self, state):
        dice = random.Random(f"{self._seed}{state}")
        return tuple(dice.random() for _ in ACTIONS)

    async def score(self, states):
        return [await self.probabilities(state) for state in states]


async def evolved(generated):
    questions, env = (
        draw_questions(env_of(graph=str(generated)).linker, 200, 0),
        env_of(graph=str(generated), hidden_edges=0.3),
    )
    memory = Memory()
    for _ in range(2):
        for lesson in [await find_lesson(env, each, EXACT) for each in questions]:
            if lesson:
                memory = await memory.learn(lesson, partial(write_template, env), None, MemorySettings())
        env = replace(env, memory=memory)
    return env, questions


async def test_replay_equals_running_the_policy_live_and_hindsight_beats_it(generated):
    env, questions = await evolved(generated)
    trees = [await grow_tree(env, each, PLAN) for each in questions]
    assert any(change.kind == "edit" for template in env.memory.templates for change in template.history)
    for policy in map(Whimsical, range(3)):
        live = [await predict(env, each, policy, EXACT) for each in questions]
        replayed = await replay(trees, policy.score, RewardSettings())
        assert [(each.scores, each.actions) for each in replayed] == [
            (each.scores, tuple(r.action for r in each.rounds)) for each in live
        ]
        assert {each.status for each in live} == {"answered", "inferred", "not_found"}
        assert all(
            best.reward >= each.reward for best, each in zip(best_paths(trees, RewardSettings()), replayed, strict=True)
        )


async def test_siblings_in_equal_states_share_one_subtree(clinic):
    tree = await grow_tree(env_of(clinic), ASTHMA, PLAN)  # With empty memory, template equals none.
    assert [branch.child for branch in tree.nodes[0].branches] == [1, None, 1, None]
    assert tree.nodes[0].branches[1].reward_scores.f1 == 1
    assert tree.nodes[0].branches[1].backing == (1, 1)
    assert (len(tree.nodes), len(list(tree.paths()))) == (3, 10)


async def test_a_failed_call_loses_its_tree_and_is_never_a_wrong_answer(clinic, provider, tmp_path):
    env = env_of(clinic, provider.settings(tmp_path))
    provider.script = lambda form, data, body: (
        completion("", "content_filter") if form == "Verdict" and "graph" in data["answer"] else None
    )
    assert isinstance(await attempt(env, grow_tree, ASTHMA, None, PLAN), CallError)


async def test_under_pruning_a_reply_that_does_not_parse_costs_only_its_path(clinic, provider, tmp_path):
    provider.script = lambda form, data, body: "Hmm." if form == "Plan" and "group" not in data["lookups"][0] else None
    tree = await grow_tree(env_of(clinic, provider.settings(tmp_path)), ASTHMA, replace(PLAN, prune=True))
    assert [branch.flaw for branch in tree.nodes[0].branches][:3] == ["does not parse", "", "does not parse"]
    assert best_paths([tree], RewardSettings()) == groups([tree], RewardSettings()) == []
    assert groups([tree], RewardSettings(prune=True))[0].paths


async def test_the_oracle_hands_over_the_gold_path_s_triplets_alone(clinic):
    asked = replace(
        question("What are the targets of drugs that treat asthma?", "ADRB2"),
        chain=(("disease", "asthma"), ("drug", "Salbutamol")),
    )
    made = await attempt(env_of(clinic), predict, asked, "triplets", FixedPolicy(Action.KG), EXACT)
    assert made.evidence == ("Salbutamol | indication | asthma", "Salbutamol | target | ADRB2")


def test_trees_survive_parquet_and_those_made_otherwise_are_not_mixed(tmp_path):
    place, shard = StoragePath(str(tmp_path / "trees.parquet")), Shard([SHARED], {"q": "refused"})
    write_shard(place, shard, {"graph": "a", "memory": "b"})
    table, failures = read_table(place, {"graph": "a", "memory": "b"})
    assert (trees_of(table), failures) == shard
    with pytest.raises(InputError, match="other memory"):
        read_table(place, {"graph": "a", "memory": "c"})


@pytest.mark.filterwarnings("ignore:.*infinity")
def test_the_environment_pays_a_path_s_reward_at_its_last_decision():
    environment = TreeEnvironment(
        groups([SHARED], RewardSettings()), {node.state: at * ones(2, float32) for at, node in enumerate(SHARED.nodes)}
    )
    check_env(environment, skip_render_check=True)
    environment.reset()
    assert [environment.step(action)[1:3] for action in (0, 2)] == [(0.0, False), (0.74, True)]


async def test_the_round_s_version_is_raised_whenever_its_trees_change(generated):
    """If this fails, raise `ROUND_VERSION` and put in both new values, or runs would mix old trees with new."""
    env, questions = await evolved(generated)
    trees = [await grow_tree(env, each, PLAN) for each in questions]
    assert (ROUND_VERSION, digest(trees)[:8]) == (4, "6098db27")
