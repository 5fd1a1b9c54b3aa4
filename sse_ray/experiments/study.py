"""A study: variants of one job, run as far as each needs, and compared in one table."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean
from threading import Event

from sse_ray.config import Config, Layer
from sse_ray.evaluation.comparison import Comparison, compare
from sse_ray.evaluation.results import StoredResults, about_line, read_about, read_templates
from sse_ray.experiments.study_plan import Study, is_done, pending_runs, plan_study
from sse_ray.llm.budget import SPEND, Budget
from sse_ray.progress import say
from sse_ray.storage import StoragePath
from sse_ray.training.lease import LEASE, leased


def run_study(file: Path, overrides: Layer, only: Sequence[str] | None, stop: Event) -> Comparison:
    """Run the rows named in `only`, or all if it is None. Compare all that have results."""
    study, plans = plan_study(file, overrides, only)
    if pending := pending_runs(plans, only):
        from sse_ray.actors.cluster import connected  # A table alone needs neither Ray nor torch.
        from sse_ray.experiments.job import run_job

        with connected():
            for heading, config in pending.items():
                say(heading)
                with leased(StoragePath(config.run_dir).parent):  # Two at once could each spend the cap.
                    run_job(_with_remaining_budget(config), stop)
    done = {
        row.name: {
            last.seed: StoragePath(last.run_dir) for *_, last in plans.get(row.name, ()) if is_done(last, row.policy)
        }
        for row in study.rows
    }
    return _tabulate(study, done)


def estimate_study(file: Path, overrides: Layer, only: Sequence[str] | None) -> Iterable[str]:
    from sse_ray.experiments.dry_run import dry_run_report

    pending = pending_runs(plan_study(file, overrides, only)[1], only)
    return dry_run_report(pending) if pending else ["These rows all have their results. Nothing was spent."]


def _tabulate(study: Study, done: dict[str, dict[int, StoragePath]]) -> Comparison:
    """`done` holds each row's finished run for each seed."""
    results = {
        row.name: {seed: StoredResults(run)[row.policy or ""] for seed, run in done[row.name].items()}
        for row in study.rows
    }
    rows = compare(results.items(), (study.baseline, results[study.baseline]), study.metric)
    notes, twins, lines = [], dict[object, str](), defaultdict[str, list[str]](list)
    for row, compared in zip(study.rows, rows, strict=True):
        runs = done[row.name].values()
        abouts, edits = list(map(read_about, runs)), [size for run in runs for size in read_templates(run).edit_sizes]
        compared.failed = sum(len(about["failed"]) + about["held_out"] for about in abouts) - compared.questions
        compared.fields_an_edit = fmean(edits) if edits else None
        compared.paper, compared.paper_all = row.paper, row.paper_all
        for line in dict.fromkeys(line for about in abouts for line in (about_line(about), *about["notes"])):
            lines[line].append(row.name)
        if 0 < len(runs) < len(set(study.seeds)):
            lines[f"Seeds done: {len(runs)} of {len(study.seeds)}."].append(row.name)
        if runs and (twin := twins.setdefault((row.policy, *runs), row.name)) != row.name:
            notes.append(f"{row.name} is the same run as {twin}: they differ in no setting that decides a result.")
    everyone = sum(map(bool, done.values()))
    about = [line if len(names) == everyone else f"{line} (rows: {'; '.join(names)})" for line, names in lines.items()]
    notes = [*about, *notes, *study.notes]
    return Comparison(title=study.title, notes=notes, metric=study.metric, baseline=study.baseline, rows=rows)


def _with_remaining_budget(config: Config) -> Config:
    """The cap is the study's, so a run may spend only what the others have not."""
    if config.budget.usd is None:
        return config
    own = StoragePath(config.run_dir)
    others = [own.parent / name for name in own.parent.names() if name not in (own.name, LEASE)]
    spent = sum(Budget(config.budget, run / SPEND).spent for run in others)
    budget = config.budget.model_copy(update={"usd": max(config.budget.usd - spent, 0)})
    return config.model_copy(update={"budget": budget})
