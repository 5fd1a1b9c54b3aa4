"""Results as people read them in a terminal. Names and model text are printed as text, never as markup or codes."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from sse_ray.domain import ACTIONS
from sse_ray.storage import Place

if TYPE_CHECKING:
    from sse_ray.knowledge.graph import Graph
    from sse_ray.memory.template import Template

SHOWN_STATES = 5


def show(*lines: str) -> None:
    print(re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", "\n".join(lines)), flush=True)


def show_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from tabulate import tabulate

    cells = [[str(cell) for cell in row] for row in rows]
    show(tabulate(cells, headers, disable_numparse=True), "")


def show_evaluation(summary: dict[str, Any]) -> None:
    from sse_ray.evaluation.results import about_line

    show(about_line(summary) + f"; policy: {summary['policy']}", *summary["notes"], "")
    parts = [("all", summary), *summary["by_pattern"].items()]
    for kind, title in (("single", "One answer"), ("multi", "All answers"), ("unpaired", "Questions")):
        if kind in summary:
            show_table([title, *summary[kind]], ([name, *part[kind].values()] for name, part in parts if kind in part))
    show(
        f"{summary['questions']:,} questions: "
        + ", ".join(f"{count:,} {status}" for status, count in summary["statuses"].items())
    )
    for reason, count in summary["failures"].items():
        show(f"  {count:,} failed, and are left out of the figures: {reason}")
    show(f"Predictions and traces: {summary['predictions']}")


def show_run(run: Place) -> None:
    from sse_ray.evaluation.results import AFTER, BEFORE, about_line, read_results, read_shown, table, takeaway

    about, rows, shown = json.loads((run / "results" / "about.json").read()), table(read_results(run)), read_shown(run)
    if shown.probabilities:
        states = [node.state for tree in shown.trees for node in tree.nodes if len(node.branches) > 1]
        kinds = {(state.feedback, state.retrieval_state): at for at, state in reversed(list(enumerate(states)))}
        show("", f"The Proxy's probabilities for {' / '.join(ACTIONS)}")
        show_table(
            ["Information gap", "Retrieved so far", "Before", "After"],
            (
                [
                    (states[at].information_gap or states[at].notes)[:50],
                    states[at].retrieval_state + ", round 2" * bool(states[at].feedback),
                ]
                + [" ".join(f"{chance:.2f}" for chance in shown.probabilities[stage][at]) for stage in (BEFORE, AFTER)]
                for at in sorted(kinds.values())[:SHOWN_STATES]
            ),
        )
    show(f"Held-out results on {rows[0]['questions']:,} questions. {about_line(about)}")
    show_table(
        ["Policy", "Reward", "Correct", "Retrievals", "Rounds"],
        (
            [
                row["title"],
                f"{row['reward']:.4f}",
                f"{row['correct']:.3f}",
                f"{row['retrievals']:.2f}",
                f"{row['rounds']:.2f}",
            ]
            for row in rows
        ),
    )
    show(*takeaway(rows, about))
    show(
        f"Report: {run / 'report.html'}",
        f"Agent:  {run / 'agent'}" if (run / "agent").exists() else f"Trees:  {run / 'trees'}",
    )


def show_graph(graph: "Graph") -> None:
    show(f"{graph.name}: {len(graph.nodes):,} entities, {len(graph.ends):,} edges", "")
    show_table(["Type", "Entities"], ([name, f"{len(nodes):,}"] for name, nodes in graph.types.items()))
    rows = []
    for kind in graph.schema.kinds:
        ends = (kind.tail, kind.head) if graph.schema.is_turned(kind) else (kind.head, kind.tail)
        subtype = kind.subtype if kind.subtype in graph.schema.vocabulary.relations[kind.relation].subtypes else ""
        rows.append([kind.relation + (f":{subtype}" if subtype else ""), *ends, f"{kind.stop - kind.start:,}"])
    show_table(["Relation", "Head", "Tail", "Edges"], sorted(rows))


def show_templates(templates: Sequence["Template"]) -> None:
    show_table(
        ["Id", "Task type", "Successes", "Edits", "Fallback"],
        (
            [
                each.id,
                each.task_type,
                each.successes,
                sum(change.kind == "edit" for change in each.history),
                f"{each.fallback.precision:.0%}" if each.fallback else "",
            ]
            for each in templates
        ),
    )


def show_history(template: "Template") -> None:
    show(
        f"Template {template.id}: {template.task_type}",
        *(f"  {name}: {text}" for name, text in template.texts().items()),
    )
    for change in template.history:
        show("", f"{change.kind} {change.field}", f"  question: {change.question}", f"  Critic:   {change.comment}")
        show(*([f"  before:   {change.before}"] if change.before else []), f"  after:    {change.after}")
