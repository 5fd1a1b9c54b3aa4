"""What can be known to go wrong before any question is played: those that cannot be read, and gold that is absent."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sse_ray.agent.settings import RoundSettings
from sse_ray.knowledge.sources import open_graph
from sse_ray.questions.matching import names_entity
from sse_ray.questions.question import Question
from sse_ray.roles.rules.reader import Reader

SAMPLE = 2000
EXAMPLES = 3


@dataclass(frozen=True)
class Coverage:
    """Questions that bring their own passages do not need the graph, and are not counted."""

    questions: int
    sampled: int
    """How many of them the rules tried to read."""
    unreadable: int
    unreadable_examples: dict[str, str]
    """Each with its reason."""
    gold: int
    """How many different gold answers there are, apart from counts and choices."""
    absent: int
    absent_examples: list[str]
    unanswerable: int
    """The questions that have none of their gold answers in the graph."""

    def lines(self, settings: RoundSettings) -> Iterator[str]:
        if settings.hidden_edges:
            yield f"Hidden edges: {settings.hidden_edges:.0%} of the graph's; hidden_edges=0 keeps it whole"
        if not self.questions or settings.roles == "direct":
            return
        among = f"{self.sampled:,} questions" + f", sampled from {self.questions:,}" * (self.sampled < self.questions)
        fate = "They will get no answer." if settings.roles == "graph" else "A model will read those."
        yield f"The rules cannot read {self.unreadable:,} of {among}." + f" {fate}" * bool(self.unreadable)
        for question, reason in self.unreadable_examples.items():
            yield "".join(letter if letter.isprintable() else " " for letter in f'  "{question[:200]}": {reason}')
        yield f"The graph lacks {self.absent:,} of {self.gold:,} different gold answers."
        if self.absent:
            examples = ", ".join(repr(answer[:80]) for answer in self.absent_examples)
            yield f"  Among them: {examples}. It has no gold answer of {self.unanswerable:,} questions."


def check_coverage(questions: Sequence[Question], settings: RoundSettings) -> Coverage:
    """Calls no model, and looks at the whole graph."""
    reader = Reader(linker := open_graph(settings))
    questions = [question for question in questions if not question.request.passages]
    sample = random.Random(0).sample(questions, SAMPLE) if len(questions) > SAMPLE else questions
    texts = [question.request.text for question in sample]
    unreadable = [(text, reason) for text in texts if (reason := _why_unreadable(text, reader))]
    answers = [question.answers for question in questions if not question.literal]
    gold = Counter(answer for of_question in answers for answer in of_question)
    absent = Counter({answer: count for answer, count in gold.items() if not names_entity(answer, linker)})
    return Coverage(
        questions=len(questions),
        sampled=len(sample),
        unreadable=len(unreadable),
        unreadable_examples=dict(unreadable[:EXAMPLES]),
        gold=len(gold),
        absent=len(absent),
        absent_examples=[answer for answer, _ in absent.most_common(EXAMPLES)],
        unanswerable=sum(all(answer in absent for answer in of_question) for of_question in answers),
    )


def _why_unreadable(text: str, reader: Reader) -> str:
    reading = reader.read(text)
    if reading.refusal:
        return reading.refusal.reason
    for link in (named.link for named in reading.names):
        if len(link.nodes) != 1:
            return f'"{link.mention}" names {len(link.nodes) or "no"} entities that would fit.'
    return ""
