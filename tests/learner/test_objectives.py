from math import log

import pytest
import torch

from sse_ray.domain import Term
from sse_ray.learner.objectives import Terms, grpo_loss, sft_loss

NOW = torch.tensor([[0.5, 0.25, 0.125, 0.125]]).log()
UNIFORM = torch.full((1, 4), 0.25).log()


def test_sft_is_the_weighted_cross_entropy():
    assert sft_loss(NOW, Terms.of([Term(0, 0, 0.5), Term(0, 2, 0.5)])).loss.item() == pytest.approx(2 * log(2))


@pytest.mark.parametrize(
    ("action", "advantage", "objective", "slope", "clipped"),
    [
        (0, 1.0, 1.2, 0.0, 1),  # ratio 2: already likelier than the clip allows
        (0, -1.0, -2.0, -2.0, 0),  # ratio 2, the wrong way: the full penalty
        (2, -1.0, -0.8, 0.0, 1),  # ratio 1/2
        (2, 1.0, 0.5, 0.5, 0),
        (1, 3.0, 3.0, 3.0, 0),  # ratio 1
    ],
)
def test_both_sides_of_the_clip(action, advantage, objective, slope, clipped):
    now = NOW.clone().requires_grad_()
    loss = grpo_loss(now, UNIFORM, UNIFORM, Terms.of([Term(0, action, 1.0, advantage)]), clip=0.2, kl=0, entropy=0)
    gradient = torch.autograd.grad(-loss.loss, now)[0][0, action]
    assert (-loss.loss.item(), gradient.item(), loss.clipped.item()) == pytest.approx((objective, slope, clipped))


def test_terms_that_share_a_state_are_clipped_separately():
    terms = Terms.of([Term(0, 0, 1.0, 1.0), Term(0, 0, 1.0, -1.0)])
    assert grpo_loss(NOW, UNIFORM, UNIFORM, terms, 0.2, 0, 0).loss.item() == pytest.approx(2.0 - 1.2)


def test_kl_and_entropy_are_exact_and_weighted_by_the_state_s_weights():
    loss = grpo_loss(NOW, NOW, UNIFORM, Terms.of([Term(0, 0, 0.2), Term(0, 3, 0.3)]), clip=0.2, kl=0.1, entropy=0.01)
    kl, entropy = 0.5 * 0.25 * log(2), 0.5 * 1.75 * log(2)
    assert (loss.kl.item(), loss.entropy.item(), loss.loss.item()) == pytest.approx(
        (kl, entropy, 0.1 * kl - 0.01 * entropy)
    )
