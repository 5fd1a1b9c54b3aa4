"""Whether predictions are right: each is paired with the gold answer that it is, by name, alias or id."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from sse_ray.domain import NOT_RECORDED, Cardinality
from sse_ray.knowledge.linking import Linker
from sse_ray.knowledge.words import fold, name_key
from sse_ray.questions.question import Question
from sse_ray.questions.settings import MatchingSettings
from sse_ray.retrieval.encoder import encoder_named

VALUE = re.compile(r"[^\W\d_]+|\d*\.\d+|\d+|[<>≤≥+/^]|(?<![^\W\d_])-")
"""Words, numbers and signs. A hyphen after a letter, as in IL-6, is no minus."""
YES_OR_NO = {"yes": "yes", "true": "yes", "no": NOT_RECORDED, "false": NOT_RECORDED, NOT_RECORDED: NOT_RECORDED}


class AnswerScores(NamedTuple):
    precision: float = 0.0
    recall: float = 0.0
    f1: float = 0.0
    exact: float = 0.0
    """Precision when only equal names count."""


class Matched(NamedTuple):
    scores: AnswerScores
    missed: tuple[str, ...]
    """The gold answers that were not given. There are none once recall is full."""
    extra: tuple[str, ...]


class _Name(NamedTuple):
    text: str
    key: str
    meanings: tuple[str, ...]
    """The keys of the graph's own names for what it may stand for, or else its own key."""


def score_answers(
    predictions: Sequence[str], question: Question, settings: MatchingSettings, linker: Linker, strict: bool = False
) -> AnswerScores:
    return match_answers(predictions, question, settings, linker, strict).scores


def match_answers(
    predictions: Sequence[str], question: Question, settings: MatchingSettings, linker: Linker, strict: bool = False
) -> Matched:
    """Two spellings of one entity are one answer. An alias of several entities is one answer too, and any of them.

    Where only so many answers are asked for, only the first so many count, and that many are a full recall.
    Encoders confuse CYP2C9 with CYP2C19, so with `strict`, as in the reward, an entity's name is never right by cosine.
    """
    graph = None if question.literal else linker
    limit = 1 if question.cardinality is Cardinality.ONE else question.limit
    given = [name for name in _distinct(predictions, graph) if name.key][:limit]
    gold, spellings, positions = _index_gold(question.answers, graph)

    found, extra = set[int](), list[_Name]()
    for name in sorted(given, key=lambda name: len(name.meanings)):
        if free := [at for meaning in name.meanings for at in positions.get(meaning, ()) if at not in found]:
            found.add(free[0])
        else:
            extra.append(name)

    doubtful = [name for name in extra if not (strict and linker.knows(name.key))]
    if doubtful and settings.threshold < 1 and not question.literal:
        encode = encoder_named(settings.encoder).encode
        cosines = encode([name.key for name in doubtful]) @ encode([name.key for name in gold]).T
        for name, row in zip(doubtful, cosines, strict=True):
            if row.max() > settings.threshold:
                found.add(int(row.argmax()))
                extra.remove(name)

    precision = (len(given) - len(extra)) / max(len(given), 1)
    recall = len(found) / min(len(gold), limit or len(gold))
    f1 = 2 * precision * recall / (precision + recall) if found else 0.0
    exact = sum(name.key in spellings for name in given) / max(len(given), 1)
    missed = tuple(name.text for at, name in enumerate(gold) if at not in found) if recall < 1 else ()
    return Matched(AnswerScores(precision, recall, f1, exact), missed, tuple(name.text for name in extra))


def names_entity(text: str, linker: Linker) -> bool:
    return bool(_own_names(text, linker, None))


@lru_cache(1 << 18)
def _own_names(text: str, linker: Linker, kind: str | None) -> tuple[str, ...]:
    """The keys of the entities that have `text` as their name, or else as an alias, or else as their id."""
    link = linker.link(text, kind)
    names = linker.graph.names(link.nodes) if link.nodes and link.match in ("name", "alias", "id") else ()
    return tuple(sorted(set(map(name_key, names))))


@lru_cache(1 << 18)
def _name(text: str, linker: Linker | None) -> _Name:
    """With no linker, the text is a choice or a value."""
    if linker:
        return _Name(text, key := name_key(text), _own_names(text, linker, None) or (key,))
    value = " ".join(VALUE.findall(fold(text).replace("\u2212", "-")))
    return _Name(text, key := YES_OR_NO.get(value, value), (key,))


def _distinct(texts: Iterable[str], linker: Linker | None) -> list[_Name]:
    """The first spelling of each answer."""
    first: dict[tuple[str, ...], _Name] = {}
    for name in (_name(text, linker) for text in texts):
        first.setdefault(name.meanings, name)
    return list(first.values())


@lru_cache(256)
def _index_gold(answers: tuple[str, ...], linker: Linker | None) -> tuple[list[_Name], set[str], dict[str, list[int]]]:
    """The distinct gold answers, all their spellings, and for each meaning those that it fits, the surest first."""
    gold, positions = sorted(_distinct(answers, linker), key=lambda name: len(name.meanings)), defaultdict(list)
    for meanings in ([name.meanings for name in gold], [_in_any_type(name.text, linker) for name in gold if linker]):
        for at, of_answer in enumerate(meanings):
            for meaning in of_answer:
                positions[meaning].append(at)
    return gold, {_name(text, linker).key for text in answers}, positions


@lru_cache(1 << 18)
def _in_any_type(text: str, linker: Linker) -> list[str]:
    """Insulin names a drug. Where the answers are genes, it is an alias of INS."""
    kinds = linker.types_of(text)
    return [meaning for kind in kinds for meaning in _own_names(text, linker, kind)] if len(kinds) > 1 else []
