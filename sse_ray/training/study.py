"""A study: variants of one job, run as far as each needs, and compared in one table."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

from pydantic import ValidationError

from sse_ray.actors.cluster import connected
from sse_ray.config import Config, Layer, PpoSettings, flatten, load_config, nest, read_layer
from sse_ray.domain import Cardinality
from sse_ray.errors import InputError
from sse_ray.evaluation.metrics import PAIR_METRICS, averages, pairs
from sse_ray.evaluation.results import AFTER, BEFORE, PPO, SFT, TITLES, about_line, read_results
from sse_ray.evaluation.statistics import Observation, Sample, estimate, paired
from sse_ray.rollout.replay import Result
from sse_ray.settings import Settings
from sse_ray.storage import Place, digest, file_digest
from sse_ray.training.progress import say
from sse_ray.training.run_folder import PROXY_ONLY, leased, matters
from sse_ray.training.train import train

HEADERS = (
    "Row",
    "{metric}",
    "Against the baseline",
    "p",
    "PrecH1",
    "PrecH2",
    "Reward",
    "Retrievals",
    "Seeds",
    "Questions",
    "Paper",
)


class Row(Settings):
    name: str
    policy: str | None = AFTER
    """Which of a run's results it shows. None for another system, whose figure is only quoted."""
    set: dict[str, Any] = {}  # noqa: RUF012
    paper: float | None = None


class Study(Settings):
    title: str
    job: str
    set: dict[str, Any] = {}  # noqa: RUF012
    seeds: tuple[int, ...] = (0,)
    metric: Literal["both_cor", "reward"] = "both_cor"
    baseline: str
    rows: tuple[Row, ...]


def read_study(file: Path, overrides: Layer) -> tuple[Study, dict[str, list[Config]]]:
    """Return the study and each row's configuration for each seed, all checked before any is run."""
    own = {key: overrides[key] for key in ("job", "seeds", "metric", "baseline") if key in overrides}
    try:
        study = Study(**read_layer(file) | own)
    except ValidationError as error:
        raise InputError(
            f"{file}: {'.'.join(map(str, error.errors()[0]['loc']))}: {error.errors()[0]['msg']}"
        ) from None
    names = [row.name for row in study.rows]
    if (
        study.baseline not in names
        or len(set(names)) < len(names)
        or any(row.policy not in (None, *TITLES) for row in study.rows)
    ):
        raise InputError(
            f"{file}: rows need distinct names, one of them the baseline, and policies among {', '.join(TITLES)}"
        )
    shared = [
        read_layer(file.parent / study.job),
        *_nested(study.set),
        {key: overrides[key] for key in overrides.keys() - own},
    ]
    return study, {
        row.name: [load_config(*shared, *_nested(row.set), {"seed": seed}) for seed in study.seeds]
        for row in study.rows
        if row.policy
    }


def run_study(file: Path, overrides: Layer, only: Sequence[str] | None) -> tuple[list[str], list[str], list[list[str]]]:
    """Run the rows named in `only`, or all if it is None. Return the table's heading, headers and rows."""
    study, configs = read_study(file, overrides)
    if unknown := set(only or ()) - configs.keys():
        raise InputError(f"{file} has no row {min(unknown)!r} that can be run")
    plans = {row.name: [_runs(config, row.policy) for config in configs[row.name]] for row in study.rows if row.policy}
    wanted = [config for name in plans if only is None or name in only for runs in plans[name] for config in runs]
    if pending := [config for config in {each.run_dir: each for each in wanted}.values() if not _is_done(config)]:
        with connected():
            for config in pending:
                say(f"Run {config.run_dir}")
                with leased(Place(config.run_dir.rsplit("/", 1)[0])):  # Two at once could each spend the cap.
                    train(_with_remaining_budget(config))

    results, settings = dict[str, list[list[Result]]](), dict[str, None]()
    for row in study.rows:
        runs = {each[-1].seed: Place(each[-1].run_dir) for each in plans.get(row.name, ()) if _is_done(each[-1])}
        results[row.name] = [
            [
                replace(each, id=f"{seed}/{each.id}", partner=f"{seed}/{each.partner}")
                for each in read_results(run)[row.policy or ""]
            ]
            for seed, run in runs.items()
        ]
        settings |= {about_line(json.loads((run / "results" / "about.json").read())): None for run in runs.values()}
    baseline = _sample(study, results[study.baseline])
    rows = [_row(study, row, results[row.name], baseline) for row in study.rows]
    metric = "One-answer Both_cor, 95%" if study.metric == "both_cor" else "Reward, 95%"
    return (
        [study.title, *settings, f"Baseline: {study.baseline}"],
        [header.format(metric=metric) for header in HEADERS],
        rows,
    )


def _runs(config: Config, policy: str) -> list[Config]:
    """The run that collects the row's trees, then the one that gives its result. Equal runs have one folder."""

    def placed(kind: str, ignored: tuple[str, ...], **changes: object) -> Config:
        changed = config.model_copy(update=changes)
        settings = [
            (key, value) for key, value in flatten(changed.model_dump(mode="json")) if not key.startswith(ignored)
        ]
        identity = digest([each for each in settings if matters(each[0]) or each[0].startswith("ppo.")], content)
        return changed.model_copy(update={"run_dir": f"{config.run_dir}/{kind}-{identity[:8]}"})

    files = (config.graph, config.nodes, config.aliases, config.vocabulary, config.questions, config.trees)
    content = [_content(str(file)) for file in files]
    no_ppo = PpoSettings()
    if config.is_proxy_led or config.trees:  # It has trees of its own, but shares cached calls.
        return [placed("train", (), ppo=config.ppo if policy == PPO else no_ppo)]
    trees = placed("trees", PROXY_ONLY, stop_after="collect", ppo=no_ppo)
    if policy in (BEFORE, SFT, AFTER):
        return [trees, placed("train", (), trees=trees.run_dir, ppo=no_ppo)]
    ppo = config.ppo.model_copy(update={"iterations": config.ppo.iterations or 40}) if policy == PPO else no_ppo
    return [
        trees,
        placed("replay", ("sft.", "grpo.", "learner.", "proxy."), trees=trees.run_dir, stop_after="collect", ppo=ppo),
    ]


@cache
def _content(source: str) -> str:
    return file_digest(Path(source)) if Path(source).is_file() else source


def _is_done(config: Config) -> bool:
    return (Place(config.run_dir) / "report.html").exists()


def _with_remaining_budget(config: Config) -> Config:
    """The cap is the study's, so a run may spend only what the others have not."""
    if config.budget.usd is None:
        return config
    folder, own = config.run_dir.rsplit("/", 1)
    records = [Place(folder) / name / "spend.json" for name in Place(folder).names() if name not in (own, "lease.json")]
    others = sum(json.loads(record.read())["usd"] for record in records if record.exists())
    return config.model_copy(
        update={"budget": config.budget.model_copy(update={"usd": max(config.budget.usd - others, 0)})}
    )


def _nested(settings: dict[str, Any]) -> list[Layer]:
    return [nest(key, value) for key, value in settings.items()]


def _sample(study: Study, seeds: list[list[Result]]) -> Sample:
    results = [each for seed in seeds for each in seed]
    if study.metric == "reward":
        return {each.id: Observation(each.cluster, each.reward) for each in results}
    return {
        near.id: Observation(near.cluster, 100 * PAIR_METRICS["both_cor"](near, far))
        for near, far in pairs(results, Cardinality.ONE)
    }


def _row(study: Study, row: Row, seeds: list[list[Result]], baseline: Sample) -> list[str]:
    paper, digits = "" if row.paper is None else f"{row.paper:.2f}", 4 if study.metric == "reward" else 2
    if not (sample := _sample(study, seeds)):
        return [row.name, "no one-answer pairs; use metric=reward" if seeds else "not run", *[""] * 8, paper]
    own, difference = estimate(sample), paired(sample, baseline) if row.name != study.baseline else None
    results = [each for seed in seeds for each in seed]
    both, mean = pairs(results, Cardinality.ONE), averages(results)
    return [
        row.name,
        f"{own.mean:.{digits}f} ± {own.margin or 0:.{digits}f}",
        f"{difference.mean:+.{digits}f} ± {difference.margin or 0:.{digits}f}" if difference else "",
        f"{difference.p:.2g}" if difference and difference.p is not None else "",
        *(
            f"{100 * fmean(PAIR_METRICS[name](*pair) for pair in both):.1f}" if both else ""
            for name in ("prec_h1", "prec_h2")
        ),
        f"{mean['reward']:.4f}",
        f"{mean['retrievals']:.2f}",
        str(len(seeds)),
        f"{len(results):,}",
        paper,
    ]
