"""The questions that the settings name."""

from functools import cache

from sse_ray.knowledge.formats.datasets import locate
from sse_ray.knowledge.settings import GraphSettings
from sse_ray.knowledge.sources import open_graph
from sse_ray.questions.drawing import draw_kind, draw_questions
from sse_ray.questions.matching import names_entity
from sse_ray.questions.question import Question
from sse_ray.questions.readers import read_questions
from sse_ray.questions.settings import SplitSettings


def load_questions(source: str | None, graph: GraphSettings, split: SplitSettings, seed: int) -> list[Question]:
    """With no `source`, draw them from the whole graph, before any of its edges are hidden."""
    if source:
        opened = cache(lambda: open_graph(graph))  # A fault in the file shows before a large graph is prepared.
        return read_questions(locate(source), lambda text: names_entity(text, opened()))
    linker, count, questions = open_graph(graph), max(split.drawn // len(set(split.kinds)), 1), list[Question]()
    for kind in dict.fromkeys(split.kinds):
        questions += draw_questions(linker, count, seed) if kind == "chain" else draw_kind(linker, kind, count, seed)
    return questions
