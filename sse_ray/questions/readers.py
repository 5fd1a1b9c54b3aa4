"""Question files: BioHopR, MedHop, HLE, or a plain table or JSON of questions and answers."""

import ast
import json
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from sse_ray.domain import MAX_QUESTION, Cardinality, Request
from sse_ray.errors import InputError
from sse_ray.knowledge.formats.tables import ROW, column_key, open_text, read_table, reading
from sse_ray.knowledge.words import NUMBERS, name_key
from sse_ray.questions.matching import YES_OR_NO
from sse_ray.questions.question import Question, pair

Record = dict[str, Any]
SO_MANY = re.compile(rf"(?:please )?(?:list|name|give|show)(?: me)?(?: any)? ([1-9]\d*|{'|'.join(NUMBERS)}) ")
HLE_CATEGORY = "Biology/Medicine"


def read_questions(path: Path) -> list[Question]:
    questions = []
    for where, record in _records(path):
        try:
            found = list(_questions(str(where), record))
        except KeyError as error:
            raise InputError(f"{path}, row {where}: no field {error}") from None
        except (TypeError, ValueError, AttributeError) as error:
            raise InputError(f"{path}, row {where}: {error}") from None
        for question in found:
            if not 0 < len(question.request.text) <= MAX_QUESTION:
                raise InputError(f"{path}, row {where}: a question has 1 to {MAX_QUESTION:,} characters")
        questions += found
    if not questions:
        raise InputError(f"{path}: no questions")
    return _merge_repeats(questions)


def _records(path: Path) -> Iterator[tuple[int, Record]]:
    def fits(headers: Collection[str]) -> bool:
        return bool({"question", "hop1_question", "query"} & set(headers)) and bool(
            {"answer", "answers"} & set(headers)
        )

    if not {".json", ".jsonl", ".ndjson"} & {suffix.lower() for suffix in path.suffixes}:
        for table in read_table(path, fits, "the columns question and answers"):
            yield from ((record.pop(ROW), record) for record in table.to_pylist())
        return
    with reading(path), open_text(path) as file:
        text = file.read()
    decoder, values, at = json.JSONDecoder(), [], 0
    try:
        # One array and one object a line are both runs of JSON values.
        while (at := json.decoder.WHITESPACE.match(text, at).end()) < len(text):  # type: ignore[attr-defined]
            value, at = decoder.raw_decode(text, at)
            values += value if isinstance(value, list) else [value]
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not JSON: {error.msg}") from None
    for number, value in enumerate(values, 1):
        if not isinstance(value, dict):
            raise InputError(f"{path}, row {number}: expected an object with question and answers")
        yield number, {column_key(key): cell for key, cell in value.items()}


def _questions(row: str, record: Record) -> Iterator[Question]:
    if "hop1_question" in record:
        answers = _answers(record["answer"])
        chain = (record["hop2_type"], record["hop2"]), (record["hop1_type"], record["hop1"])
        for cardinality, suffix in ((Cardinality.ONE, ""), (Cardinality.ALL, "_multi")):
            texts = record[f"hop1_question{suffix}"].strip(), record[f"hop2_question{suffix}"].strip()
            yield from pair(row, record["relation_hop2"], cardinality, chain, texts, (answers, answers))
    elif "supports" in record:
        drug, choices = record["query"].removeprefix("interacts_with ").rstrip("?"), _answers(record["candidates"])
        request = Request(
            f"Which one of these drugs interacts with {drug}: {', '.join(choices)}?", _answers(record["supports"])
        )
        yield Question(row, request, _answers([record["answer"]]), Cardinality.ONE, row, row, "MedHop", literal=True)
    elif "answer_type" in record:
        if record.get("category", HLE_CATEGORY) == HLE_CATEGORY and not record.get("image"):
            hint = "\nAnswer with the letter alone." if record["answer_type"] == "multipleChoice" else ""
            request, pattern = Request(record["question"].strip() + hint), f"HLE {record['answer_type']}"
            answers = _answers([record["answer"]])
            literal = bool(hint) or any(map(str.isdigit, answers[0]))
            yield Question(row, request, answers, Cardinality.ONE, row, row, pattern, literal=literal)
    else:
        text, answers = record["question"].strip(), _answers(record["answers" if "answers" in record else "answer"])
        wanted = str(record.get("cardinality") or _how_many(text)).casefold()
        limit = int(wanted) if wanted.isdecimal() and int(wanted) > 1 else None
        cardinality = Cardinality.ALL if limit else Cardinality({"1": "one"}.get(wanted, wanted))
        cluster, pattern = str(record.get("bridge") or name_key(text)), str(record.get("pattern") or "")
        literal = len(answers) == 1 and (answers[0].isdecimal() or answers[0].casefold() in YES_OR_NO)
        yield Question(row, Request(text), answers, cardinality, row, cluster, pattern, literal=literal, limit=limit)


def _how_many(text: str) -> str:
    if number := SO_MANY.match(text.casefold()):
        return str(NUMBERS.get(number[1], number[1]))
    return "one" if {"a", "an", "one"} & set(text.casefold().split()[:3]) else "all"


def _answers(cell: object) -> tuple[str, ...]:
    """A list, or text that holds one or is cut at `|`, `;` or line ends. Names hold commas, so commas never cut."""
    if isinstance(cell, str) and cell.startswith(('["', "['", "[]")):
        try:
            cell = json.loads(cell) if cell[1] == '"' and "', '" not in cell else ast.literal_eval(cell)
        except SyntaxError:
            raise ValueError(f"the list {cell[:40]!r} is not closed") from None
    elif isinstance(cell, str):
        cell = cell.replace("\n", "|").split("|") if "|" in cell or "\n" in cell else _cut_at_semicolons(cell)
    items = cell if isinstance(cell, list) else [cell]
    if any(isinstance(item, dict | list) for item in items):
        raise ValueError("an answer must be text")
    if not (answers := tuple(text for item in items if item is not None and (text := str(item).strip()))):
        raise ValueError("no answer is given")
    return answers


def _cut_at_semicolons(cell: str) -> list[str]:
    """Cut outside brackets only: t(9;22) is one name."""
    parts = [""]
    for piece in cell.split(";"):
        if parts[-1].count("(") > parts[-1].count(")"):
            parts[-1] += f";{piece}"
        else:
            parts.append(piece)
    return parts


def _merge_repeats(questions: list[Question]) -> list[Question]:
    """A plain table may give a question one row for each answer."""
    merged: dict[object, Question] = {}
    for question in questions:
        key = question.id if question.partner else (question.request, question.cardinality)
        first = merged.setdefault(key, question)
        if first is not question:
            merged[key] = replace(first, answers=tuple(dict.fromkeys(first.answers + question.answers)))
    return list(merged.values())
