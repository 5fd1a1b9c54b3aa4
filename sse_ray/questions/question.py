from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial

from sse_ray.domain import Cardinality, Request
from sse_ray.storage import digest


@dataclass(frozen=True)
class Question:
    """A request with its gold answers, which only the reward and the metrics may see."""

    id: str
    request: Request
    answers: tuple[str, ...]
    cardinality: Cardinality
    row: str
    """Shared by the questions that one record gave."""
    cluster: str
    """Shared by questions that give each other away: those with one bridge."""
    pattern: str = ""
    hops: int = 0
    partner: str = ""
    """The id of the other question of a 1-hop and 2-hop pair."""
    chain: tuple[tuple[str, str], ...] = ()
    """The type and name of each entity on the gold path before the answer."""
    literal: bool = False
    """The answer is a choice or a value, so one that is only near to it is wrong."""
    limit: int | None = None
    """How many answers are asked for, as in "List three …"."""
    columns: Mapping[str, object] = field(default_factory=dict, hash=False)
    """The other fields of its record, which its prediction keeps."""

    @property
    def key(self) -> str:
        return key_of(self.request.text)


def key_of(text: str) -> str:
    """Recognises a question in any file, without holding its text."""
    return digest(" ".join(text.casefold().split()))[:16]


def questions_digest(questions: Iterable[Question]) -> str:
    return digest(
        [(asked.id, asked.request.text, asked.request.passages, asked.answers, asked.cluster) for asked in questions]
    )


def pair(
    row: str,
    pattern: str,
    cardinality: Cardinality,
    chain: tuple[tuple[str, str], tuple[str, str]],
    texts: tuple[str, str],
    answers: tuple[tuple[str, ...], tuple[str, ...]],
) -> list[Question]:
    """The 1-hop question about a chain's bridge, and the 2-hop question about its start."""
    near, far = f"{row}/{cardinality}/1", f"{row}/{cardinality}/2"
    of_row = partial(Question, cardinality=cardinality, row=row, cluster=":".join(chain[1]), pattern=pattern)
    return [
        of_row(near, Request(texts[0]), answers[0], hops=1, partner=far, chain=chain[1:]),
        of_row(far, Request(texts[1]), answers[1], hops=2, partner=near, chain=chain),
    ]
