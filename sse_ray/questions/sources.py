"""The questions that the settings name."""

from sse_ray.knowledge.formats.datasets import locate
from sse_ray.knowledge.settings import GraphSettings
from sse_ray.knowledge.sources import open_graph
from sse_ray.questions.drawing import draw_questions
from sse_ray.questions.question import Question
from sse_ray.questions.readers import read_questions


def load_questions(source: str | None, graph: GraphSettings, drawn: int, seed: int) -> list[Question]:
    """With no `source`, draw them from the whole graph, before any of its edges are hidden."""
    return read_questions(locate(source)) if source else draw_questions(open_graph(graph), drawn, seed)
