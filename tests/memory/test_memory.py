from dataclasses import replace

import numpy as np
import pytest

from sse_ray.domain import Cardinality, Hop, TaskType
from sse_ray.memory.memory import Memory
from sse_ray.memory.settings import MemorySettings
from sse_ray.memory.template import FIELDS, Lesson, Proposal, Template

TREATS = TaskType((Hop("disease", "indication", "drug"),), Cardinality.ALL)
LESSON = Lesson("Which drugs treat asthma?", TREATS, "Salbutamol was backed.", (), (), ("asthma", "Salbutamol", "WAS"))


class Angles:
    """Gives texts vectors whose cosines are known."""

    def __init__(self, **cosines):
        self._cosines = cosines

    def encode(self, texts):
        cosines = [next((value for word, value in self._cosines.items() if word in text), 1.0) for text in texts]
        return np.array([[cosine, (1 - cosine**2) ** 0.5] for cosine in cosines])


async def learn(memory, text, lesson=LESSON, encoder=None, **settings):
    async def write(*_):
        return Proposal(dict.fromkeys(FIELDS, text))

    return await memory.learn(lesson, write, encoder or Angles(), MemorySettings(**settings))


def test_templates_are_ranked_by_the_paper_s_score():
    same_schema = Template(1, replace(TREATS, cardinality=Cardinality.ONE))
    same_cardinality = Template(2, TaskType((Hop("gene", "binds", "drug"),), Cardinality.ALL))
    memory = Memory((same_schema, same_cardinality))
    assert memory.best(TREATS, Angles(one=0.5, binds=0.6)) == (same_schema, pytest.approx(0.6 * 0.5 + 0.25))
    assert memory.best(TREATS, Angles(one=0.5, binds=0.7)) == (same_cardinality, pytest.approx(0.6 * 0.7 + 0.15))


async def test_a_template_holds_no_name_from_its_question():
    (template,) = (await learn(Memory(), "For ASTHMA, salbutamol was right, not WAS.")).templates
    assert template.reasoning_flow == "For <entity>, <entity> was right, not <entity>."


async def test_an_edit_changes_only_the_named_field_and_keeps_its_history():
    memory = await learn(Memory(), "old")
    assert (await learn(memory, "ignored")).fingerprint == memory.fingerprint
    edited = await learn(memory, "new", replace(LESSON, faults=("failure_warning",)))
    (template,) = Memory.from_json(edited.to_json()).templates
    assert (template.task_type, list(template.texts().values())) == (TREATS, ["old", "old", "old", "new"])
    assert vars(template.history[-1]) == {
        "question": LESSON.question,
        "comment": "<entity> was backed.",
        "kind": "edit",
        "field": "failure_warning",
        "before": "old",
        "after": "new",
    }


async def test_the_rewriting_ablation_changes_every_field():
    memory = await learn(
        await learn(Memory(), "old"), "new", replace(LESSON, faults=("failure_warning",)), update="rewrite"
    )
    assert set(memory.templates[0].texts().values()) == {"new"}
    later = replace(LESSON, question="Which drugs treat gout?", faults=("failure_warning",))
    assert (await learn(memory, "newer", later)).edit_sizes == [4, 1]


async def test_free_topics_are_edited_above_the_threshold_distilled_below_it_and_merged_if_equal():
    def about(topic):
        return replace(LESSON, task_type=TaskType((), Cardinality.ONE, topic))

    memory = await learn(Memory(), "first", about("dosage"))
    assert len((await learn(memory, "second", about("dosing"), Angles(dosing=0.6))).templates) == 1  # s = 0.76
    assert len((await learn(memory, "second", about("dosing"), Angles(dosing=0.55))).templates) == 2  # s = 0.73
    assert len((await learn(memory, "first", about("dosing"), Angles(dosing=0.55))).templates) == 1


async def test_memory_stays_bounded_and_keeps_what_succeeds_most():
    memory = await learn(await learn(Memory(), "x" * 9999), "")
    for at in range(5):
        memory = await learn(
            memory, "text", replace(LESSON, task_type=TaskType((Hop("a", f"r{at}", "b"),), Cardinality.ALL)), capacity=2
        )
    assert [(each.id, len(each.reasoning_flow)) for each in memory.templates] == [(1, 400), (6, 4)]
