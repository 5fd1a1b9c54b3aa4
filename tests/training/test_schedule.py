"""Streamed batches against the same worked out with every tree in memory."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sse_ray.learner.settings import GrpoSettings, SftSettings
from sse_ray.rollout import dataset as dataset_module
from sse_ray.rollout.advantages import labels
from sse_ray.rollout.reward import groups
from sse_ray.rollout.settings import RewardSettings
from sse_ray.training.schedule import plan_schedule
from tests.trees import leaf, to, tree, write_dataset

REWARD = RewardSettings(outcome="pair")
DICE = random.Random(0)


def random_tree(number):
    """Partners lie far apart, in other shards, and the last few have none that was stored."""
    leaves = [[leaf(float(DICE.random() < 0.5)) for _ in range(4)] for _ in range(3)]
    nodes = [[to(1), to(2), *leaves[0][2:]], *leaves[1:]] if number % 3 else leaves[:1]
    return tree(*nodes, id=str(number), partner=str((number + 21) % 42))


TREES = [random_tree(number) for number in range(39)]
GROUPS = [group for group in groups(TREES, REWARD) if group.paths]


@pytest.fixture(scope="module")
def train(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dataset_module, "WINDOW", 10)
        patch.setattr(dataset_module, "CHUNK", 4)
        yield write_dataset(tmp_path_factory.mktemp("trees"), REWARD, train=TREES).train


def cut(families, batch, epochs, most):
    batches = []
    for epoch in range(epochs):
        items = [item for family in random.Random(f"5/{epoch}").sample(families, len(families)) for item in family]
        batches += [items[start : start + batch] for start in range(0, len(items), batch)]
    return batches[:most]


def examples(group):
    return [(group.tree.id, label) for label in labels(group)]


@given(batch=st.integers(1, 70), epochs=st.integers(1, 2), most=st.none() | st.integers(1, 9))
def test_streamed_batches_are_those_of_shuffling_all_the_trees(train, batch, epochs, most):
    schedule, settings = plan_schedule(train, REWARD, 5), {"batch": batch, "epochs": epochs, "max_steps": most}
    streamed = [trees.groups(REWARD) for trees in train.batches(schedule.grpo_batches(GrpoSettings(**settings)))]
    assert streamed == cut([[group] for group in GROUPS], batch, epochs, most)
    assert (len(GROUPS), schedule.grpo_steps(GrpoSettings(**settings))) == (36, len(streamed))

    rows, shares = zip(*schedule.sft_batches(SftSettings(**settings)), strict=True)
    streamed = [
        [example for group in trees.groups(REWARD) for example in examples(group)][share]
        for trees, share in zip(train.batches(rows), shares, strict=True)
    ]
    assert streamed == cut(list(map(examples, GROUPS)), batch, epochs, most)
    assert schedule.sft_steps(SftSettings(**settings)) == len(streamed)


def test_reading_in_order_gives_each_tree_once(train):
    assert [each for batch in train.in_order() for each in batch.trees] == list(train) == TREES
