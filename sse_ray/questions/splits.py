"""Training, validation and held-out questions that do not give each other away."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import Literal, NamedTuple

from sse_ray.errors import InputError
from sse_ray.questions.question import Question
from sse_ray.questions.settings import SplitSettings
from sse_ray.storage import digest

Part = Literal["all", "train", "validation", "held_out"]


class Splits(NamedTuple):
    train: list[Question]
    validation: list[Question]
    held_out: list[Question]

    def __str__(self) -> str:
        return "{:,} to train on, {:,} to validate, {:,} held out".format(*map(len, self))

    @property
    def trained_on(self) -> list[str]:
        return sorted({question.key for question in self.train + self.validation})


def split(questions: Sequence[Question], settings: SplitSettings, seed: int) -> Splits:
    """Each part is shuffled by row, so that a pair stays together and any prefix is a fair sample."""
    rows = [list(row) for _, row in groupby(questions, lambda question: question.row)]
    rows.sort(key=lambda row: digest(seed, "order", row[0].row))

    def group(row: list[Question]) -> str:
        return row[0].cluster if settings.by == "bridge" else row[0].row

    def part(rows: list[list[Question]], share: float) -> tuple[list[list[Question]], list[list[Question]]]:
        groups = sorted({group(row) for row in rows}, key=lambda name: digest(seed, "split", name))
        chosen = set(groups[: round(share * len(groups))])
        apart, rest = [row for row in rows if group(row) in chosen], [row for row in rows if group(row) not in chosen]
        if settings.by == "bridge":  # One 2-hop question can have several bridges.
            asked = {question.key for row in apart for question in row}
            rest = [row for row in rest if asked.isdisjoint(question.key for question in row)]
        return apart, rest

    held_out, rest = part(rows, settings.held_out)
    validation, train = part(rest, settings.validation)
    if not train or not held_out:
        raise InputError(f"{len(questions)} questions are too few to split into training and held-out ones; give more")
    most = settings.max_train
    return Splits(
        _stratified(train, most),
        _stratified(validation, most and round(most * settings.validation / (1 - settings.validation)) + 1),
        _stratified(held_out, settings.max_held_out),
    )


def count_seen(keys: Sequence[str], trained_on: Sequence[str]) -> int:
    return sum(map(set(trained_on).__contains__, keys))


def check_unseen(keys: Sequence[str], trained_on: list[str], held_out_from: list[str] | None) -> None:
    """A split by row, as in the paper, leaks by design. So what an agent's own split held out is taken as it is."""
    if held_out_from != trained_on and (seen := count_seen(keys, trained_on)):
        raise InputError(
            f"the agent trained on {seen:,} questions of these {len(keys):,}; "
            "pass --split held_out with its own seed and split, or --allow-trained"
        )


def _stratified(rows: list[list[Question]], most: int | None) -> list[Question]:
    """Keep whole rows up to about `most` questions, with each pattern in its share."""
    sizes, seen, quantiles = Counter(row[0].pattern for row in rows), Counter[str](), []
    for row in rows:
        quantiles.append(seen[row[0].pattern] / sizes[row[0].pattern])
        seen[row[0].pattern] += 1
    kept: list[Question] = []
    for at in sorted(range(len(rows)), key=quantiles.__getitem__):
        if most is None or len(kept) < most:
            kept += rows[at]
    return kept
