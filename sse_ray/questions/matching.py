"""Whether predictions are right."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from sse_ray.domain import NOT_RECORDED, Cardinality
from sse_ray.knowledge.words import fold, name_key
from sse_ray.questions.question import Question
from sse_ray.questions.settings import MatchingSettings
from sse_ray.retrieval.encoder import encoder_named

VALUE = re.compile(r"[^\W\d_]+|\d*\.\d+|\d+|[<>≤≥+/^]|(?<![^\W\d_])-")
"""Words, numbers and signs. A hyphen after a letter, as in IL-6, is no minus."""
YES_OR_NO = {"yes": "yes", "true": "yes", "no": NOT_RECORDED, "false": NOT_RECORDED, NOT_RECORDED: NOT_RECORDED}
_as_name = lru_cache(maxsize=1 << 18)(name_key)


class AnswerScores(NamedTuple):
    precision: float = 0.0
    recall: float = 0.0
    f1: float = 0.0
    exact: float = 0.0
    """Precision when only equal names count."""


def score_answers(
    predictions: Sequence[str],
    question: Question,
    settings: MatchingSettings,
    names_an_entity: Callable[[str], bool] = lambda key: False,
) -> AnswerScores:
    """A prediction is right if it equals a gold answer after normalising, or else is very near to one.

    Encoders confuse names such as CYP2C9 and CYP2C19, so the reward passes `names_an_entity` to deny those the
    second chance. One-answer questions are scored on the first prediction, and any gold answer is a full recall.
    """
    one, normalise = question.cardinality is Cardinality.ONE, _as_value if question.literal else _as_name
    keys = list(dict.fromkeys(key for text in predictions if (key := normalise(text))))[: 1 if one else question.limit]
    gold = dict.fromkeys(map(normalise, question.answers))
    if not keys:
        return AnswerScores()
    found = {key for key in keys if key in gold}
    right = exact = len(found)
    is_lenient = settings.threshold < 1 and not question.literal
    if is_lenient and (doubtful := [key for key in keys if key not in gold and not names_an_entity(key)]):
        encoder, names = encoder_named(settings.encoder), list(gold)
        cosines = encoder.encode(doubtful) @ encoder.encode(names).T
        near = cosines.max(axis=1) > settings.threshold
        right += int(near.sum())
        found |= {names[at] for at in cosines.argmax(axis=1)[near]}
    precision = right / len(keys)
    recall = precision if one else len(found) / min(len(gold), question.limit or len(gold))
    return AnswerScores(
        precision, recall, 2 * precision * recall / (precision + recall) if right else 0.0, exact / len(keys)
    )


def _as_value(text: str) -> str:
    value = " ".join(VALUE.findall(fold(text).replace("\u2212", "-")))
    return YES_OR_NO.get(value, value)
