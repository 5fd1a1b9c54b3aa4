"""Question files: BioHopR, MedHop, HLE, or a plain table or JSON of questions and answers."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

from pydantic_core import PydanticSerializationError, to_json

from sse_ray.domain import MAX_QUESTION, Cardinality, Request
from sse_ray.errors import InputError
from sse_ray.knowledge.formats.cells import MISSING, text_of
from sse_ray.knowledge.formats.tables import Record, read_records
from sse_ray.knowledge.words import NUMBERS, name_key
from sse_ray.questions.cells import IsName, answers_in
from sse_ray.questions.matching import YES_OR_NO
from sse_ray.questions.question import Question, pair

QUESTION = ("question", "questions", "query", "question_text", "hop1_question")
ANSWERS = ("answers", "answer", "gold", "gold_answers", "gold_answer", "expected_answer", "ground_truth")
COMMAND = r"(?:please |(?:can|could) you )*(?:list|name|give|show|find|identify|suggest|provide|state|tell)(?: me| us)?"
SO_MANY = re.compile(rf"{COMMAND}(?: any)? ([1-9]\d*|{'|'.join(NUMBERS)}) ")
JUST_ONE = re.compile(rf"(?:{COMMAND}|which|what)(?:'s| is| just| only| any)? (?:an?|one) (?!(?:\w+ )?list |few )")
ASKS_A_NUMBER = re.compile(
    r"(?i)\bhow\b|^\w+ the (total )?number of |^(?!(which|name|list|what \w{3,}s) ).*\b(number|count|total)\b"
)
ASKS_YES_OR_NO = re.compile(r"(?i)(is|are|was|were|do|does|did|can|has|have) ")
SAYS_YES_OR_NO = re.compile(r"(?is)(y|1(\.0)?|wahr|vrai|yes[,.].*)|n|0(\.0)?|falsch|faux|no[,.].*")
HLE_CATEGORY = "Biology/Medicine"


def read_questions(path: Path, is_name: IsName = lambda text: False) -> list[Question]:
    questions = []
    for row, record in read_records(path, _fits, "the columns question and answers"):
        try:
            to_json(record)  # What cannot be written beside a prediction is refused before any work.
            found = list(_questions(str(row), record, is_name))
            if not all(0 < len(question.request.text) <= MAX_QUESTION for question in found):
                raise ValueError(f"the question is empty, or has over {MAX_QUESTION:,} characters")
        except PydanticSerializationError:
            raise InputError(f"{path}, row {row}: it is nested too deeply, or has invalid Unicode") from None
        except KeyError as error:
            raise InputError(f"{path}, row {row}: no field {error}") from None
        except (TypeError, ValueError, AttributeError, SyntaxError, RecursionError) as error:
            raise InputError(f"{path}, row {row}: {error}") from None
        questions += [replace(question, columns=record) for question in found]
    if not questions:
        raise InputError(f"{path}: no questions")
    return _with_own_ids(list(_merge_repeats(questions)))


def _fits(headers: Collection[str]) -> bool:
    return not set(QUESTION).isdisjoint(headers) and not set(ANSWERS).isdisjoint(headers)


def _questions(row: str, record: Record, is_name: IsName) -> Iterator[Question]:
    """The fields that hold the question and its answers are taken out of `record`."""
    is_hle = (kind := record.get("answer_type")) in ("exactMatch", "multipleChoice")
    if is_hle and "image" in record and (record["image"] or record.get("category", HLE_CATEGORY) != HLE_CATEGORY):
        return
    cell = _take(record, ANSWERS)
    answers = answers_in([cell] if is_hle else cell, is_name)
    if "hop1_question" in record:
        path = (record["hop2_type"], record["hop2"]), (record["hop1_type"], record["hop1"])
        for cardinality, suffix in ((Cardinality.ONE, ""), (Cardinality.ALL, "_multi")):
            near, far = (text_of(record.pop(f"hop{hops}_question{suffix}")) for hops in (1, 2))
            yield from pair(row, record["relation_hop2"], cardinality, path, (near, far), (answers, answers))
        return
    text = text_of(_take(record, QUESTION))
    if "supports" in record and "candidates" in record:
        drug, choices = text.removeprefix("interacts_with ").rstrip("?"), answers_in(record["candidates"], is_name)
        text = f"Which one of these drugs interacts with {drug}: {', '.join(choices)}?"
        supports = record.pop("supports")
        request = Request(text, tuple(map(text_of, json.loads(supports) if isinstance(supports, str) else supports)))
        yield Question(row, request, answers, Cardinality.ONE, row, row, "MedHop", literal=True)
    elif is_hle:
        hint = "\nAnswer with the letter alone." if kind == "multipleChoice" else ""
        literal = bool(hint) or any(map(str.isdigit, answers[0]))
        yield Question(row, Request(text + hint), answers, Cardinality.ONE, row, row, f"HLE {kind}", literal=literal)
    else:
        yield _plain_question(row, text, answers, record)


def _plain_question(row: str, text: str, answers: tuple[str, ...], record: Record) -> Question:
    given = {name: cell for name, value in record.items() if (cell := text_of(value)) not in MISSING}
    wanted = (given.get("cardinality") or _how_many(text)).casefold().removesuffix(".0")
    if wanted not in ("one", "all") and not (wanted.isdecimal() and int(wanted)):
        raise ValueError(f"cardinality must be one, all or a number, not {wanted[:40]!r}")
    limit = int(wanted) if wanted.isdecimal() and int(wanted) > 1 else None
    cardinality = Cardinality.ONE if wanted in ("one", "1") else Cardinality.ALL
    count = ASKS_A_NUMBER.search(text) and re.fullmatch(r"(\d+|\d{1,3}(?:,\d{3})+)(?:[.,]0+)?", ",".join(answers))
    if count:
        answers = (count[1].replace(",", ""),)
    elif said := ASKS_YES_OR_NO.match(text) and SAYS_YES_OR_NO.fullmatch(",".join(answers)):
        answers = ("yes" if said[1] else "no",)
    literal = bool(count) or (len(answers) == 1 and answers[0].casefold().rstrip(".") in YES_OR_NO)
    cluster, pattern = given.get("bridge") or name_key(text), given.get("pattern", "")
    return Question(row, Request(text), answers, cardinality, row, cluster, pattern, literal=literal, limit=limit)


def _take(record: Record, names: tuple[str, ...]) -> object:
    return record.pop(next((name for name in names if name in record), names[0]))


def _how_many(text: str) -> str:
    if number := SO_MANY.match(text.casefold()):
        return str(NUMBERS.get(number[1], number[1]))
    return "one" if JUST_ONE.match(text.casefold()) else "all"


def _merge_repeats(questions: list[Question]) -> Iterator[Question]:
    """A plain table may give a question one row for each answer."""
    rows = defaultdict[object, list[Question]](list)
    for question in questions:
        rows[question.id if question.partner else (question.request, question.cardinality)].append(question)
    for first, *repeats in rows.values():
        answers = dict.fromkeys(chain(first.answers, *(repeat.answers for repeat in repeats)))
        yield replace(first, answers=tuple(answers)) if repeats else first


def _with_own_ids(questions: list[Question]) -> list[Question]:
    """The file's ids take the place of row numbers if each question has one to itself."""
    ids = [text_of(question.columns.get("id")) for question in questions]
    if not all(ids) or len(set(ids)) < len(ids):
        return questions
    return [
        replace(question, id=own, columns={name: cell for name, cell in question.columns.items() if name != "id"})
        for question, own in zip(questions, ids, strict=True)
    ]
