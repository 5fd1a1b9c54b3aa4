"""The questions that the settings name."""

from sse_ray.knowledge.formats.datasets import locate
from sse_ray.knowledge.settings import GraphSettings
from sse_ray.knowledge.sources import open_graph
from sse_ray.questions.drawing import draw_kind, draw_questions
from sse_ray.questions.question import Question
from sse_ray.questions.readers import read_questions
from sse_ray.questions.settings import SplitSettings


def load_questions(source: str | None, graph: GraphSettings, split: SplitSettings, seed: int) -> list[Question]:
    """With no `source`, draw them from the whole graph, before any of its edges are hidden."""
    if source:
        return read_questions(locate(source))
    linker, count, questions = open_graph(graph), max(split.drawn // len(set(split.kinds)), 1), list[Question]()
    for kind in dict.fromkeys(split.kinds):
        questions += draw_questions(linker, count, seed) if kind == "chain" else draw_kind(linker, kind, count, seed)
    return questions
