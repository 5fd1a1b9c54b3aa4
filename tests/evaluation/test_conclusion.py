"""The words that a run's results open with."""

import pytest

from sse_ray.domain import ACTIONS, Action, Cardinality
from sse_ray.evaluation.conclusion import conclusion
from sse_ray.questions.matching import AnswerScores
from sse_ray.rollout.replay import Result


def results(action, correct, rewards, tokens=0):
    return [
        Result(str(at), "", str(at), "", 1, Cardinality.ONE, AnswerScores(), (Action(action),), tokens, reward, right)
        for at, (right, reward) in enumerate(zip(correct, rewards, strict=True))
    ]


def conclusion_of(trained, best):
    others = {action.value: results(action, [0] * len(best), [-1] * len(best)) for action in ACTIONS}
    return " ".join(conclusion(others | {best[0].actions[0].value: best} | ({"grpo": trained} if trained else {})))


BOTH = results("both", [1, 1, 1, 0], [0.5] * 4, tokens=100)


@pytest.mark.parametrize(
    ("trained", "best", "headline", "accuracy", "reward"),
    [
        # The gains' standard error is 0.02 / sqrt(3), and t with 3 degrees of freedom is 3.182.
        (
            results("kg", [1, 1, 1, 0], [0.58, 0.58, 0.62, 0.62], tokens=125),
            BOTH,
            "beats",
            "as accurate as always retrieving both sources (75.0%), with 50% fewer retrievals and 25% more tokens",
            "higher by 0.1000 (95% interval 0.0633 to 0.1367)",
        ),
        (
            results("both", [1, 1, 0, 0], [0.5, 0.5, 0.1, 0.5], tokens=100),
            BOTH,
            "shows no clear difference from",
            "not clearly less accurate than always retrieving both sources (50.0% against 75.0%), "
            "with as many retrievals and as many tokens",
            "lower by 0.1000 (95% interval -0.2182 to 0.4182)",
        ),
        (
            results("kg", [0, 0], [0.1, 0.1]),
            results("none", [1, 1, 0], [0.5, 0.5, 0.0]),
            "loses to",
            "less accurate than never retrieving (0.0% against 100.0%), with 1.00 retrievals a question against none",
            "lower by 0.4000 (95% interval 0.4000 to 0.4000)",
        ),
        (
            results("none", [1], [0.5]),
            results("none", [1], [0.5]),
            "ties with",
            "as accurate as never retrieving (100.0%), with no retrievals",
            "the same",
        ),
        (
            results("kg", [1], [0.9]),
            results("kg", [0], [0.5]),
            "shows no clear difference from",
            "not clearly more accurate than always retrieving from the graph (100.0% against 0.0%), "
            "with as many retrievals",
            "higher by 0.4000 (too few questions for an interval)",
        ),
    ],
)
def test_the_conclusion_claims_what_the_shared_questions_show(trained, best, headline, accuracy, reward):
    assert conclusion_of(trained, best) == (
        f"In reward, the trained policy {headline} the best fixed action. It is {accuracy}. Its reward is {reward}."
    )


def test_a_run_with_no_trained_policy_or_no_results_says_so():
    assert conclusion_of([], BOTH).endswith("always retrieving both sources: 75.0% correct, with a reward of 0.5000.")
    assert "cannot be judged" in conclusion({action.value: [] for action in ACTIONS})[0]
