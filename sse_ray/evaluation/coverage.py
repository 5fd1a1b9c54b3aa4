"""What can be known to go wrong before any question is played: those that cannot be read, and gold that is absent."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sse_ray.agent.settings import RoundSettings
from sse_ray.knowledge.sources import open_graph
from sse_ray.progress import counted
from sse_ray.questions.matching import names_entity
from sse_ray.questions.question import Question
from sse_ray.roles.rules.reader import Reader

SAMPLE = 1000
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
    unlinked: int
    """Those that were read, and hold a name that fits no entity or several."""
    unlinked_examples: list[str]
    gold: int
    """How many different gold answers there are, apart from counts and choices."""
    absent: int
    absent_examples: list[str]
    unanswerable: int
    """The questions that have none of their gold answers in the graph."""
    warnings: list[str]

    def lines(self, settings: RoundSettings) -> Iterator[str]:
        yield from self.warnings
        if settings.hidden_edges:
            yield f"Hidden edges: {settings.hidden_edges:.0%} of the graph's; hidden_edges=0 keeps it whole"
        if not self.questions or settings.roles == "direct":
            return
        among = counted(self.sampled, "question")
        if self.sampled < self.questions:
            among += f", sampled from {self.questions:,}"
        fate = "They will get no answer." if settings.roles == "graph" else "A model will read those."
        if self.unreadable:
            yield f"The rules cannot read {self.unreadable:,} of {among}. {fate}"
        else:
            yield f"The rules can read all {among}."
        for question, reason in self.unreadable_examples.items():
            yield "".join(letter if letter.isprintable() else " " for letter in f'  "{question[:200]}": {reason}')
        if self.unlinked:
            others = counted(self.unlinked, "other")
            yield f"In {others} a name fits no entity, or several: {_listed(self.unlinked_examples)}"
        if not self.absent:
            yield f"The graph has all {self.gold:,} different gold answers."
        else:
            yield f"The graph lacks {self.absent:,} of {self.gold:,} different gold answers."
            yield f"  Among them: {_listed(self.absent_examples)}. Questions left with none: {self.unanswerable:,}."


def check_coverage(questions: Sequence[Question], settings: RoundSettings) -> Coverage:
    """Calls no model, and looks at the whole graph."""
    reader = Reader(linker := open_graph(settings))
    questions = [question for question in questions if not question.request.passages]
    sample = random.Random(0).sample(questions, SAMPLE) if len(questions) > SAMPLE else questions
    unreadable, unlinked = list[tuple[str, str]](), Counter[str]()
    for text in (question.request.text for question in sample):
        if (reading := reader.read(text)).refusal:
            unreadable.append((text, reading.refusal.reason))
        elif mentions := [named.link.mention for named in reading.names if len(named.link.nodes) != 1]:
            unlinked[mentions[0]] += 1
    answers = [question.answers for question in questions if not question.literal]
    gold = Counter(answer for of_question in answers for answer in of_question)
    absent = Counter({answer: count for answer, count in gold.items() if not names_entity(answer, linker)})
    return Coverage(
        questions=len(questions),
        sampled=len(sample),
        unreadable=len(unreadable),
        unreadable_examples=dict(unreadable[:EXAMPLES]),
        unlinked=unlinked.total(),
        unlinked_examples=[mention for mention, _ in unlinked.most_common(EXAMPLES)],
        gold=len(gold),
        absent=len(absent),
        absent_examples=[answer for answer, _ in absent.most_common(EXAMPLES)],
        unanswerable=sum(all(answer in absent for answer in of_question) for of_question in answers),
        warnings=linker.warnings,
    )


def _listed(names: list[str]) -> str:
    return ", ".join(repr(name[:80]) for name in names)
