import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sse_ray.domain import Action
from sse_ray.experiments.environment import TreeEnvironment
from sse_ray.learner.objectives import Terms, grpo_loss
from sse_ray.rollout.advantages import expected_terms, labels, zscore_terms
from sse_ray.rollout.reward import groups, path_rewards
from sse_ray.rollout.settings import RewardSettings
from sse_ray.rollout.tree import UNPARSED
from tests.trees import SHARED, leaf, to, tree

FREE = RewardSettings(source_price=0, round_price=0)


def rewards(*trees, **settings):
    group = groups(trees, RewardSettings(**settings))[0]
    return {" ".join(step.branch.action for step in each.steps): each.reward for each in group.paths}


def test_rewards_worked_by_hand_with_siblings_each_paying_their_own_price():
    assert rewards(SHARED) == pytest.approx(
        {
            "none none": -0.02, "none kg": 0.97, "none template both": 0.74, "none both": 0.96,
            "kg": -0.02,
            "template none": -0.03, "template kg": 0.96, "template template both": 0.73, "template both": 0.95,
            "both": 0.8 + 0.2 * 0.75 - 0.03,
        }
    )  # fmt: skip


def test_the_paper_s_outcome_follows_the_same_actions_down_the_partner_s_tree():
    own = tree([leaf(1.0)] * 3 + [leaf(0.0)], partner="p")
    partner = tree(
        [leaf(0.0), to(1), leaf(0.5), leaf(1.0)], [leaf(0.0), leaf(1.0), leaf(0.0), leaf(0.0)], id="p", partner="t"
    )
    assert rewards(own, partner, **FREE.model_dump() | {"outcome": "pair"}) == {
        "none": 0,
        "kg": 0.8,
        "template": 0.8,
        "both": 0,
    }
    assert groups([own], RewardSettings(outcome="pair")) == []


def test_a_partner_s_unparsed_reply_drops_the_path_and_gives_no_reward_label_or_advantage():
    own = tree([leaf(1.0)] * 3 + [leaf(0.0)], partner="p")
    failed = leaf(0.0, flaw=UNPARSED)
    partner = tree([failed, to(1), leaf(1.0), leaf(1.0)], [failed], id="p", partner="t")
    paper = FREE.model_dump() | {"outcome": "pair", "prune": True}
    assert (
        rewards(own, partner, **paper) == rewards(own, partner, **paper | {"keep": 2}) == {"template": 0.8, "both": 0}
    )
    group = groups([own, partner], RewardSettings(**paper))[0]
    assert {term.action: round(term.advantage) for term in zscore_terms(group)} == {2: 1, 3: -1}
    assert len(rewards(own, partner, **paper | {"outcome": "own"})) == 4


def test_an_unparsed_reply_earns_nothing_in_ppo_or_on_the_report():
    broken = tree([leaf(0.0, flaw=UNPARSED)] + [leaf(1.0)] * 3, id="broken", partner="its partner")
    trees = [broken, tree([leaf(0.0)] * 4, id="its partner", partner="broken"), tree([leaf(1.0)] * 4)]
    vectors = {one.nodes[0].state: np.zeros(1, np.float32) for one in trees}
    environment, earned = TreeEnvironment(groups(trees, FREE.model_copy(update={"outcome": "pair"})), vectors), set()
    for seed in range(20):
        environment.reset(seed=seed)
        earned.add(environment.step(0)[1])
    assert earned == {0.8}
    assert path_rewards(broken, None, FREE) == [None, 0.8, 0.8, 0.8]


def test_the_paper_s_support_counts_template_steps_and_rounds_without_retrieval():
    backed = {"backing": (0.0,), "accepted": True, "had_template": True}
    found = rewards(
        tree([leaf(0.0, **backed), leaf(0.0, **backed), leaf(0.0, **backed), leaf(0.0)]),
        **FREE.model_dump() | {"support": "paper"},
    )
    assert found == {"none": 0, "kg": 0, "template": 0.1, "both": 0}


def test_pruning_drops_flawed_paths_and_keeps_the_best_by_reward_so_far():
    flawed = tree(
        [to(1), leaf(1.0, flaw="breaks the schema"), to(1, flaw="repeats a sibling"), leaf(0.5)],
        [leaf(0.2), leaf(0.9), to(2), leaf(0.1)],
        [leaf(1.0)],
    )
    assert list(rewards(flawed, prune=True, keep=3)) == ["none kg", "both", "none none"]


def test_a_label_is_the_best_path_below_with_ties_to_support_then_fewer_sources():
    def label(one, settings=FREE):
        return {term.state: list(Action)[term.action] for term in labels(groups([one], settings)[0])}

    assert label(SHARED, RewardSettings()) == {0: "none", 1: "kg"}
    assert label(tree([leaf(0.0), leaf(1.0), leaf(1.0), leaf(1.0)])) == {0: "kg"}
    assert label(tree([leaf(0.0), leaf(1.0), leaf(0.0), leaf(0.75, backing=(1.0,))])) == {0: "both"}
    assert label(tree([leaf(0.4)] * 4)) == {}


def test_zscore_terms_worked_by_hand():
    # Seven paths, one of reward 0.8: mean 0.8/7, deviation 0.8·√6/7.
    terms = zscore_terms(
        groups([tree([to(1), leaf(0.0), leaf(0.0), leaf(0.0)], [leaf(0.0), leaf(1.0), leaf(0.0), leaf(0.0)])], FREE)[0]
    )
    assert terms[2:4] == [(0, 0, 1 / 14, pytest.approx(6**0.5, 1e-4)), (1, 1, 1 / 14, pytest.approx(6**0.5, 1e-4))]
    assert terms[-1] == (0, 3, 1 / 7, pytest.approx(-(6**-0.5), 1e-4))
    assert sum(term.weight for term in terms) == pytest.approx(1)


def test_equal_rewards_give_zero_advantages():
    (group,) = groups([tree([leaf(0.3)] * 4)], FREE)
    assert {term.advantage for term in zscore_terms(group) + expected_terms(group, {0: (0.1, 0.2, 0.3, 0.4)})} == {0.0}


@given(st.integers(0, 10_000))
def test_the_first_expected_update_is_the_gradient_of_the_enumerated_return(seed):
    logits = (2 * torch.randn(2, 4, generator=torch.Generator().manual_seed(seed))).requires_grad_()
    (group,), chances = groups([SHARED], RewardSettings()), logits.softmax(-1)
    enumerated = sum(
        each.reward
        * torch.stack(
            [chances[node, list(Action).index(branch.action)] for node, branch in each.steps if node < 2]
        ).prod()
        for each in group.paths
    )
    log_probs = logits.log_softmax(-1)
    terms = Terms.of(expected_terms(group, dict(enumerate(chances.tolist()))))
    loss = grpo_loss(log_probs, log_probs.detach(), log_probs.detach(), terms, clip=0.2, kl=0.002, entropy=0).loss
    torch.testing.assert_close(torch.autograd.grad(-loss, logits), torch.autograd.grad(enumerated, logits))
