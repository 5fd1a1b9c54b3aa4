"""A study's file, and the runs that its rows need."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError

from sse_ray.config import Config, Layer, load_config, nest_all, read_layer
from sse_ray.config.stages import CollectStage, PpoSettings, ReplayStage, TrainStage
from sse_ray.errors import InputError, first_fault
from sse_ray.evaluation.comparison import Metric
from sse_ray.evaluation.results import AFTER, BEFORE, BEST, PPO, SFT, TITLES
from sse_ray.rollout.dataset import MANIFEST, read_manifest, trees_in
from sse_ray.settings import Settings, identity
from sse_ray.storage import StoragePath, digest
from sse_ray.training.resuming import (
    StoredRun,
    as_words,
    count_to_retry,
    file_hashes,
    given_settings,
    has_trees,
    read_run,
    with_settings,
)

Plans = dict[str, list[list[Config]]]
"""For each row and seed, the runs that it needs. The last gives its result."""
FORMAT_1_DEFAULTS = (
    ("matching.threshold", 0.9),
    ("matching.encoder", "FremyCompany/BioLORD-2023-C"),
    ("hidden_edges", 0.3),
)
"""What runs of format 1 may have had unasked, from the program or a shipped job. They do not record what was given."""


class Row(Settings):
    name: str
    policy: str | None = AFTER
    """Which of a run's results it shows. None for another system, whose figure is only quoted."""
    set: dict[str, Any] = {}  # noqa: RUF012
    paper: float | None = None
    paper_all: float | None = None
    """The paper's Both_cor, for one answer and for all."""


class Study(Settings):
    title: str
    notes: tuple[str, ...] = ()
    job: str
    set: dict[str, Any] = {}  # noqa: RUF012
    seeds: tuple[int, ...] = Field((0,), min_length=1)
    metric: Metric = "both_cor"
    baseline: str
    rows: tuple[Row, ...]


def read_study(file: Path, overrides: Layer) -> tuple[Study, dict[str, list[Config]]]:
    """Return the study and each row's configuration for each seed, all checked before any is run."""
    own = {key: overrides[key] for key in ("job", "seeds", "metric", "baseline") if key in overrides}
    if "job" in own and not Path(str(own["job"])).is_file():
        own["job"] = str(file.parent / str(own["job"]))
    try:
        study = Study(**read_layer(file, beside=["job"]) | own)
    except ValidationError as error:
        raise InputError(f"{file}: {first_fault(error.errors())}") from None
    names = [row.name for row in study.rows]
    if study.baseline not in names or len(set(names)) < len(names):
        raise InputError(f"{file}: rows need distinct names, one of them the baseline")
    if any(row.policy not in (None, *TITLES) for row in study.rows):
        raise InputError(f"{file}: rows need policies among {', '.join(TITLES)}")
    if any("seed" in layer for layer in (overrides, study.set, *(row.set for row in study.rows))):
        raise InputError("seed: a study runs every row on the same seeds; set seeds=[0,1,2]")
    shared = [read_layer(Path(study.job)), nest_all(study.set), {key: overrides[key] for key in overrides.keys() - own}]
    return study, {
        row.name: [load_config(*shared, nest_all(row.set), {"seed": seed}) for seed in study.seeds]
        for row in study.rows
        if row.policy
    }


def plan_study(file: Path, overrides: Layer, only: Sequence[str] | None) -> tuple[Study, Plans]:
    study, configs = read_study(file, overrides)
    if unknown := set(only or ()) - configs.keys():
        raise InputError(f"{file} has no row {min(unknown)!r} that can be run")
    stored = cache(_stored_runs)
    if kept := _defaults_begun_with(list(chain(*configs.values())), stored):
        configs = {name: [with_settings(config, kept) for config in seeds] for name, seeds in configs.items()}
        note = f"Keeping what the study began with: {as_words(kept)}"
        study = study.model_copy(update={"notes": (*study.notes, note)})
    return study, {
        row.name: [_runs(config, row.policy, stored(config.run_dir)) for config in configs[row.name]]
        for row in study.rows
        if row.policy
    }


def _defaults_begun_with(configs: Sequence[Config], stored: Callable[[str], list[StoredRun]]) -> dict[str, Any]:
    """The earlier defaults under which the study's first runs were made. All its rows keep them, so as to compare."""
    given, choices = set(chain(*map(given_settings, configs))), []

    def earlier(run: StoredRun, stage: type[Settings], config: Config) -> dict[str, Any]:
        changed = {key: value for key, value in run.changed_defaults(stage, config).items() if key not in given}
        return changed if run.record.format > 1 else dict(item for item in changed.items() if item in FORMAT_1_DEFAULTS)

    for config in configs:
        for run in stored(config.run_dir):
            kept = earlier(run, CollectStage, config)
            if run.config.trees or run.differences(CollectStage, with_settings(config, kept)):
                continue
            for other in stored(config.run_dir):
                if run.folder.uri in (other.folder.uri, other.config.trees) and other.stage_begun is TrainStage:
                    kept |= earlier(other, TrainStage, config)
            choices.append(kept)
    return min(choices, key=len, default={})


def pending_runs(plans: Plans, only: Sequence[str] | None) -> dict[str, Config]:
    """Each unfinished run once, in order, under a heading that names the rows that need it."""
    runs, rows = dict[str, Config](), defaultdict[str, list[str]](list)
    for name in (name for name in plans if only is None or name in only):
        for config in chain(*plans[name]):
            runs[config.run_dir] = config
            rows[config.run_dir].append(name)
    pending = {
        f"Run {folder}, seed {config.seed}, for {'; '.join(rows[folder])}": config
        for folder, config in runs.items()
        if not is_done(config) or count_to_retry(StoragePath(folder))
    }
    if any(config.is_proxy_led or not has_trees(config) for config in pending.values()):
        _check_trees_are_current(config for seeds in plans.values() for config in chain(*seeds))
    return pending


def _check_trees_are_current(configs: Iterable[Config]) -> None:
    """Before new trees are collected, whose results would stand in one table with those of the old."""
    for trees in {StoragePath(config.run_dir) / "trees" for config in configs}:
        if (trees / MANIFEST).exists() and not read_manifest(trees).is_current:
            raise InputError(
                f"an earlier release made {trees} by other rules, so new trees cannot be compared with them. "
                "Run the study in a new run_dir: the model calls in llm.cache are reused. --no-run shows the old table"
            )


def _runs(config: Config, policy: str, stored: Sequence[StoredRun]) -> list[Config]:
    """The run that collects the row's trees, then the one that gives its result. Equal runs have one folder."""

    def placed(kind: str, stage: type[Settings], **changes: object) -> Config:
        changed = config.model_copy(update=changes)
        return changed.model_copy(update={"run_dir": _folder_for(changed, kind, stage, stored)})

    no_ppo = PpoSettings()
    if config.is_proxy_led and policy != PPO:  # It has trees of its own, but shares cached calls.
        return [placed("train", TrainStage, ppo=no_ppo)]
    first = [] if config.trees else [placed("trees", CollectStage, stop_after="collect", ppo=no_ppo)]
    trees = config.trees or first[0].run_dir
    if policy in (BEFORE, SFT, AFTER):
        return [*first, placed("train", TrainStage, trees=trees, ppo=no_ppo)]
    ppo = config.ppo.model_copy(update={"iterations": config.ppo.iterations or 40}) if policy == PPO else no_ppo
    return [*first, placed("replay", ReplayStage, trees=trees, stop_after="collect", later_rounds="both", ppo=ppo)]


def _folder_for(config: Config, kind: str, stage: type[Settings], stored: Sequence[StoredRun]) -> str:
    """A run is found by its settings, not by its name, which another release may have made in another way."""
    prefix = f"{config.run_dir}/{kind}-"
    if config.trees and not (trees_in(StoragePath(config.trees)) / MANIFEST).exists():
        return prefix + digest(identity(stage, config), config.trees)[:8]  # An earlier run has yet to collect them.
    for run in stored:
        if run.folder.uri.startswith(prefix) and not run.differences(stage, config):
            return run.folder.uri
    return prefix + digest(identity(stage, config), file_hashes(config))[:8]


def _stored_runs(folder: str) -> list[StoredRun]:
    return [run for name in StoragePath(folder).names() if (run := read_run(StoragePath(folder) / name))]


def is_done(config: Config, policy: str | None = None) -> bool:
    """A report alone does not show it, since `sse-ray report` writes one of a run that is under way."""
    run, last_without_ppo = StoragePath(config.run_dir), BEST if config.stop_after else AFTER
    last = PPO if config.ppo.iterations else last_without_ppo
    return all(
        (run / name).exists() for name in ("report.html", f"results/{last}.json", f"results/{policy or last}.json")
    )
