"""Studying an evaluation's failures: its rows, their scores by group, the worst, and the aliases that might help."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from pydantic import TypeAdapter
from rapidfuzz import fuzz, process

from sse_ray.errors import InputError
from sse_ray.evaluation.metrics import mean_scores
from sse_ray.knowledge.formats.tables import column_key
from sse_ray.knowledge.linking import Linker
from sse_ray.knowledge.words import name_key
from sse_ray.questions.matching import AnswerScores, names_entity
from sse_ray.questions.question import Question
from sse_ray.rollout.episodes import Prediction

Scored = Sequence[tuple[Question, Prediction]]
PREDICTIONS = TypeAdapter(Prediction)
OWN_FIELDS = {field.name for field in fields(Prediction)} | set(AnswerScores._fields)
SUGGESTED = 20


def as_row(question: Question, prediction: Prediction) -> dict[str, Any]:
    """A line of predictions.jsonl."""
    row = PREDICTIONS.dump_python(prediction, mode="json") | {"scores": prediction.scores._asdict()}
    row["without_predicted"] = prediction.without_predicted and prediction.without_predicted._asdict()
    return {"id": row["id"], **_columns(question), **row}


def check_columns(columns: Sequence[str], questions: Sequence[Question]) -> None:
    known = {"id", "question", "status", "reason"}.union(*map(_columns, questions)) if columns else set()
    if unknown := [column for column in columns if column_key(column) not in known]:
        raise InputError(f"--by: there is no column {unknown[0]!r}; there are {', '.join(sorted(known))}")


def group_by(column: str, scored: Scored) -> dict[str, dict[str, float]]:
    groups = defaultdict(list)
    for question, prediction in scored:
        value = (_columns(question) | vars(prediction)).get(column_key(column))
        groups["" if value is None else str(value)].append(prediction.scores)
    return {value: mean_scores(groups[value]) for value in sorted(groups)}


def worst_cases(scored: Scored, most: int) -> list[dict[str, Any]]:
    """The lowest F1 first. Among equals, wrong answers come before no answer."""
    wrong = [(question, prediction) for question, prediction in scored if prediction.scores.f1 < 1]
    wrong.sort(key=lambda pair: (pair[1].scores.f1, not pair[1].extra))
    return [as_row(*pair) for pair in wrong[:most]]


def suggest_aliases(scored: Scored, linker: Linker) -> list[dict[str, Any]]:
    """Rows for an alias file, with how many questions each might mend. They are guesses, for a person to check."""
    guesses, mentions = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for question, prediction in scored:
        mentions.update(prediction.unlinked.items())
        spare = [answer for answer in prediction.extra if names_entity(answer, linker) and not question.literal]
        is_last = len(prediction.missed) == len(prediction.extra) == 1  # Nothing else is left for it to be.
        for gold in prediction.missed if spare else ():
            if not names_entity(gold, linker) and (name := spare[0] if is_last else _spelt_like(gold, spare)):
                guesses[name, gold] += 1
    for (mention, kind), count in mentions.most_common(SUGGESTED):
        if name := _spelt_like(mention, linker.graph.names(linker.alike(mention, kind or None, 5))):
            guesses[name, mention] += count
    return [{"name": name, "alias": alias, "questions": n} for (name, alias), n in guesses.most_common(SUGGESTED)]


def _spelt_like(text: str, names: Sequence[str]) -> str | None:
    """Names that differ in a number, as CYP3A4 and CYP3A5 do, are not spellings of one."""
    alike = process.extract(text, names, scorer=fuzz.token_sort_ratio, processor=name_key, score_cutoff=88)
    return next((name for name, _, _ in alike if re.findall(r"\d+", name) == re.findall(r"\d+", text)), None)


def _columns(question: Question) -> dict[str, Any]:
    """A user's column that has the name of one of ours gains `given_`."""
    own = {"cardinality": question.cardinality.value, "pattern": question.pattern, "hops": question.hops or None}
    return own | {f"given_{name}" if name in OWN_FIELDS else name: cell for name, cell in question.columns.items()}
