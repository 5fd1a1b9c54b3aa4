"""Results as people read them in a terminal. Names and model text are printed as text, never as markup or codes."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice
from math import exp
from textwrap import shorten
from typing import TYPE_CHECKING, Any

from sse_ray.domain import ACTIONS
from sse_ray.progress import counted
from sse_ray.storage import StoragePath

if TYPE_CHECKING:
    from sse_ray.evaluation.comparison import ComparedRow, Comparison
    from sse_ray.knowledge.linking import Linker
    from sse_ray.memory.template import Template

SHOWN_QUESTIONS = 5
SHOWN_NAMES = 8
COVERAGE = {
    "unreadable": "  The rules cannot read {unreadable:,} of the {sampled:,} that were checked",
    "unlinked": "  In {unlinked:,} of the {sampled:,} that were checked, a name fits no entity, or several",
    "absent": "  The graph lacks {absent:,} of {gold:,} different gold answers",
}


def show(*lines: str) -> None:
    print(re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", "\n".join(lines)), flush=True)


def show_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from tabulate import tabulate

    cells = [[str(cell) for cell in row] for row in rows]
    show(tabulate(cells, headers, disable_numparse=True), "")


def show_evaluation(summary: dict[str, Any]) -> None:
    from sse_ray.evaluation.results import about_line

    show(about_line(summary) + "; policy: {policy}; split: {split}".format_map(summary), *summary["notes"], "")
    parts = [("all", summary), ("all, without predicted", summary.get("without_predicted", {}))]
    parts += summary["by_pattern"].items()
    for kind, title in (("single", "One answer"), ("multi", "All answers"), ("unpaired", "Questions")):
        if kind in summary:
            show_table([title, *summary[kind]], ([name, *part[kind].values()] for name, part in parts if kind in part))
    for column, groups in summary["by"].items():
        headers = [column, *next(iter(groups.values()))]
        show_table(headers, ([value, *figures.values()] for value, figures in groups.items()))
    _show_failures(summary)
    show(
        f"{counted(summary['questions'], 'question')}: "
        + ", ".join(f"{count:,} {status}" for status, count in summary["statuses"].items())
    )
    for fault, line in COVERAGE.items():
        if summary["coverage"][fault]:
            show(line.format_map(summary["coverage"]))
    for reason, count in summary["failures"].items():
        show(f"  {count:,} failed, and are left out of the figures: {reason}")
    if summary["partner_failed"]:
        show(f"  {summary['partner_failed']:,} more are left out, since the other question of their pair failed")
    if summary["trained_on"]:
        show(f"  {summary['trained_on']:,} are questions that the agent trained on")
    cost = "A question took {retrievals:.2f} retrievals, {rounds:.2f} rounds and {tokens:,.0f} tokens."
    show(cost.format_map(summary["per_question"]) + (f" ${summary['usd']:,.4f} was spent." if summary["usd"] else ""))
    show(f"Predictions and traces: {summary['predictions']}")


def _show_failures(summary: dict[str, Any]) -> None:
    for case in summary["worst"]:
        show(f"F1 {case['scores']['f1']:.2f}, id {case['id']}: {case['question'][:200]}")
        if case["status"] != "answered":
            show(f"  {case['status']}: {case['reason']}")
        show(*_differences(case), "")
    if aliases := summary["aliases"]:
        show("These aliases might help. They are guesses: check each, and give the right ones in a file, as aliases=.")
        show_table(list(aliases[0]), (list(row.values()) for row in aliases[:SHOWN_NAMES]))


def _differences(case: dict[str, Any]) -> Iterable[str]:
    for kind in ("missed", "extra"):
        if names := case[kind]:
            more = "; …" if len(names) > SHOWN_NAMES else ""
            yield f"  {kind} {len(names):,}: {'; '.join(names[:SHOWN_NAMES])}{more}"


def show_run(run: StoragePath) -> None:
    from sse_ray.evaluation.conclusion import caveats, conclusion
    from sse_ray.evaluation.results import StoredResults, about_line, compare_policies, read_about

    about, results = read_about(run), StoredResults(run)
    rows = compare_policies(results)
    show("", *conclusion(results), "")
    show(f"Held-out results on {next(iter(rows.values())).questions:,} questions. {about_line(about)}")
    forms = {"reward": ".4f", "correct": ".1%", "retrievals": ".2f", "rounds": ".2f"}
    if any("without_predicted" in row.metrics for row in rows.values()):
        forms["correct_without_predicted"] = ".1%"
    show_table(
        ["Policy", *(name.capitalize().replace("_", " ") for name in forms)],
        ([row.name, *(f"{row.per_question[name]:{form}}" for name, form in forms.items())] for row in rows.values()),
    )
    _show_probabilities(run)
    show(
        *caveats(rows, about),
        f"Report: {run / 'report.html'}",
        f"Agent:  {run / 'agent'}" if (run / "agent").exists() else f"Trees:  {run / 'trees'}",
    )


def _show_probabilities(run: StoragePath) -> None:
    from sse_ray.evaluation.results import AFTER, BEFORE, StoredResults, open_trees
    from sse_ray.rollout.settings import RewardSettings

    results, dataset, rows = StoredResults(run), open_trees(run, RewardSettings()), []
    before, after = ({result.id: result.action_scores for result in results.get(name, ())} for name in (BEFORE, AFTER))
    for tree in islice(dataset.held_out, SHOWN_QUESTIONS) if dataset else ():
        if before.get(tree.id) and after.get(tree.id):
            cells = (" / ".join(f"{exp(score):.0%}" for score in stage[tree.id][0]) for stage in (before, after))
            rows.append([shorten(tree.question, 70), *cells])
    if rows:
        show(f"The Proxy's probabilities for {' / '.join(ACTIONS)}, in the first round")
        show_table(["Question", "Before training", "After training"], rows)


def show_comparison(comparison: "Comparison") -> None:
    """Columns that say nothing of these rows are left out."""
    cells = [_cells(row, comparison) for row in comparison.rows]
    headers = [header for header in cells[0] if any(row[header] for row in cells)]
    show("", comparison.title, *comparison.notes, f"Baseline: {comparison.baseline}", "")
    show_table(headers, ([row[header] for header in headers] for row in cells))


def _cells(row: "ComparedRow", comparison: "Comparison") -> dict[str, str]:
    def text(number: float | None, form: str) -> str:
        return "" if number is None else f"{number:{form}}"

    by_reward, cost = comparison.metric == "reward", row.per_question
    form, single, multi = ".4f" if by_reward else ".2f", row.metrics.get("single", {}), row.metrics.get("multi", {})
    no_value = "no results" if by_reward else "no one-answer pairs; use metric=reward"
    missing = no_value if row.seeds else "not run"
    several = any(len(other.seeds) > 1 for other in comparison.rows)
    edited = len({other.fields_an_edit for other in comparison.rows if other.seeds}) > 1
    return {
        "Row": row.name,
        "Reward, 95%" if by_reward else "Both_cor, 95%": row.value.text(form) if row.value else missing,
        "Against the baseline": row.difference.text(f"+{form}") if row.difference else "",
        "p": text(row.difference.p if row.difference else None, ".2g"),
        "By seed": " ".join(f"{gain:+{form}}" for gain in row.difference_by_seed.values() if several),
        "PrecH1": text(single.get("prec_h1"), ".1f"),
        "PrecH2": text(single.get("prec_h2"), ".1f"),
        "Both_cor": text(single.get("both_cor") if by_reward else None, ".2f"),
        "Both_wr": text(single.get("both_wr"), ".1f"),
        "All answers": text(multi.get("both_cor"), ".2f"),
        "Reward": text(None if by_reward else cost.get("reward"), ".4f"),
        "Correct": text(cost.get("correct"), ".1%"),
        "Retrievals": text(cost.get("retrievals"), ".2f"),
        "Rounds": text(cost.get("rounds"), ".2f"),
        "Tokens": text(cost.get("tokens") or None, ",.0f"),
        "Fields an edit": text(row.fields_an_edit if edited else None, ".2f"),
        "Questions": text(row.questions or None, ","),
        "Failed": text(row.failed or None, ","),
        "Paper": text(row.paper, ".2f"),
        "Paper, all answers": text(row.paper_all, ".2f"),
    }


def show_graph(linker: "Linker", samples: Sequence[str]) -> None:
    graph, schema, nouns = linker.graph, linker.graph.schema, linker.graph.schema.vocabulary.types
    repeats = graph.rows - len(graph.negated) - len(graph.ends)
    show(
        f"{graph.name}: {len(graph.nodes):,} entities, {len(graph.ends):,} edges",
        f"Rows: {graph.rows:,}, of which {len(graph.negated):,} negated and {repeats:,} repeated were dropped",
        f"Other columns, kept with the evidence: {', '.join(graph.attribute_names) or 'none'}",
        *(f"{file.name}: {used:,} of {size:,} aliases matched" for file, (used, size) in linker.alias_counts.items()),
        *linker.warnings,
        "",
    )
    types = ([name, f"{len(nodes):,}", ", ".join(nouns[name][:3])] for name, nodes in graph.types.items())
    show_table(["Type", "Entities", "Called"], types)
    rows = []
    for group in schema.groups:
        relation = schema.vocabulary.relations[group.relation]
        head, tail = (group.tail, group.head) if schema.is_turned(group) else (group.head, group.tail)
        subtype = group.subtype if group.subtype in relation.subtypes else ""
        name = group.relation + (f":{subtype}" if subtype else "")
        edges = f"{group.stop - group.start:,}"
        rows.append([name, head, relation.phrase(subtype), tail, schema.direction(group), edges])
    show_table(["Relation", "Head", "Read as", "Tail", "Direction", "Edges"], sorted(rows))
    show("Questions that will work:", *(f"  {question}" for question in samples))


def show_templates(templates: Sequence["Template"]) -> None:
    show_table(
        ["Id", "Task type", "Successes", "Edits", "Weighted paths"],
        (
            [
                template.id,
                template.task_type,
                template.successes,
                sum(change.kind == "edit" for change in template.history),
                len(model.paths) if (model := template.paths_for(template.task_type)) else "",
            ]
            for template in templates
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
