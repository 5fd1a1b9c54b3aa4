"""Real trees to measure on: the quickstart's, from the HPO graph."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from sse_ray.agent.environment import open_env
from sse_ray.config import Config, load_config, read_layer
from sse_ray.domain import Action, FixedPolicy
from sse_ray.memory.memory import Memory
from sse_ray.questions.drawing import draw_questions
from sse_ray.questions.question import Question
from sse_ray.rollout.episodes import find_lesson, write_template
from sse_ray.rollout.growing import Branching, grow_tree
from sse_ray.rollout.tree import Tree


def quickstart(*layers: dict[str, object]) -> Config:
    return load_config(read_layer(Path(__file__).parents[1] / "jobs" / "quickstart.yaml"), *layers)


async def questions_and_memory(count: int) -> tuple[list[Question], Memory]:
    config = quickstart()
    env, memory = open_env(config), Memory()
    questions = draw_questions(open_env(quickstart({"hidden_edges": 0})).linker, max(count, 600), seed=7)
    for question in questions:
        if lesson := await find_lesson(env, question, config.matching):
            memory = await memory.learn(lesson, partial(write_template, env), None, config.memory)  # type: ignore[arg-type]
    return questions[:count], memory


async def real_trees(count: int) -> list[Tree]:
    config, (questions, memory) = quickstart(), await questions_and_memory(count)
    env = replace(open_env(config), memory=memory)
    return [await grow_tree(env, each, Branching(FixedPolicy(Action.BOTH), config.matching)) for each in questions]
