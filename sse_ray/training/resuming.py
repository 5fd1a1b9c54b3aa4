"""A run's folder only ever holds one run: the record of what it began with, and the checks against it."""

import json
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel

from sse_ray.config import Config, Layer, flatten, load_config, nest_all
from sse_ray.config.stages import CollectStage, ReplayStage, TrainStage
from sse_ray.errors import InputError
from sse_ray.evaluation.results import PPO
from sse_ray.knowledge.sources import node_tables
from sse_ray.progress import say
from sse_ray.prompts import own_prompts
from sse_ray.questions.question import questions_digest
from sse_ray.questions.readers import read_questions
from sse_ray.rollout.dataset import MANIFEST, TreeDataset, read_manifest, trees_in
from sse_ray.rollout.settings import RewardSettings
from sse_ray.settings import Settings, identity, input_files
from sse_ray.storage import StoragePath, check_format, content_digest, digest, file_digest
from sse_ray.training.lease import LEASE

FORMAT = 2
RECORD, SETTINGS = "run.json", "config.yaml"
SHARED = "shared"
"""Marks a folder of trees that another run uses."""


class RunRecord(BaseModel):
    format: int = FORMAT
    files: dict[str, str] = {}
    """A hash of each file that the run reads, by setting."""
    given: list[str] = []
    """The settings that were not left to their defaults."""
    made_by: dict[str, str] = {}
    """Hashes of the rules, prompts and questions behind its trees, which a later release may change."""
    data: dict[str, str] = {}
    """Format 1 has this alone: hashes in which the files and the release's own code are mixed."""


@dataclass(frozen=True)
class StoredRun:
    folder: StoragePath
    config: Config
    record: RunRecord

    @property
    def stage_begun(self) -> type[Settings] | None:
        """The last stage that has stored work. The settings that only later ones read may still change."""
        if _has_begun_training(self.folder):
            return TrainStage
        return CollectStage if (self.folder / "trees").names() else None

    def differences(self, stage: type[Settings], config: Config) -> list[str]:
        before, now = identity(stage, self.config), identity(stage, config)
        settings = [f"{key} was {before[key]} and is now {now[key]}" for key in now if before[key] != now[key]]
        return settings or [f"its {name} changed" for name in self._changed_files(config)]

    def changed_defaults(self, stage: type[Settings], config: Config) -> dict[str, Any]:
        """What the run began with, where that differs from `config` and neither asked for its value."""
        before, now = identity(stage, self.config), identity(stage, config)
        given = {*given_settings(config), *self.record.given}
        return {key: before[key] for key in now if before[key] != now[key] and key not in given}

    def _changed_files(self, config: Config) -> list[str]:
        now = file_hashes(config)
        before = self.record.files if self.record.format > 1 else self._format_1_files(config, now)
        return [name for name in sorted(before | now) if before.get(name) != now.get(name)]

    def _format_1_files(self, config: Config, now: dict[str, str]) -> dict[str, str]:
        """A file's present hash where format 1 shows it to be the same file. Some it knows only by their names."""
        if self.config.trees:
            return {"trees": self.record.data["trees"]}
        then, files = _files(self.config), _files(config)
        same = {name: Path(then[name]).name == Path(files.get(name, "")).name for name in then}
        if Path(config.graph).is_file() and (self.folder / "trees" / MANIFEST).exists():
            prepared = digest(1, now.get("graph"), now.get("nodes"), config.columns.model_dump())
            same["graph"] = same["nodes"] = prepared == read_manifest(self.folder / "trees").graph_fingerprint
        if config.questions and Path(config.questions).is_file():
            questions = read_questions(Path(config.questions))
            numbered = (question if question.partner else replace(question, id=question.row) for question in questions)
            same["questions"] = questions_digest(numbered) == self.record.data["questions"]
        return {name: now.get(name, "") if is_same else "" for name, is_same in same.items() if name in then | files}


def read_run(folder: StoragePath) -> StoredRun | None:
    if not (folder / RECORD).exists():
        return None
    record = (folder / RECORD).parsed(RunRecord.model_validate_json)
    check_format(folder, record.format, FORMAT)
    return StoredRun(folder, load_config(stored=yaml.safe_load((folder / SETTINGS).read())), record)


def resume(stored: StoredRun, config: Config) -> Config:
    """The settings to go on with, or a refusal if they make another run. A default that has changed since does not."""
    if not (stage := stored.stage_begun):
        return config
    if kept := stored.changed_defaults(stage, config):
        config = with_settings(config, kept)
    if changes := stored.differences(stage, config):
        raise InputError(
            f"{stored.folder} holds another run: {'; '.join(changes[:3])}. Choose another run_dir, or delete it. "
            f"Its own settings are in {stored.folder / SETTINGS}, which can be given as the job"
        )
    if kept:
        say(f"Keeping what the run began with: {as_words(kept)}")
    return config


def with_settings(config: Config, settings: Layer) -> Config:
    return load_config(config.model_dump(exclude_unset=True), nest_all(settings))


def as_words(settings: Layer) -> str:
    return ", ".join(f"{key}={value}" for key, value in settings.items())


def check_same_release(stored: StoredRun, made_by: dict[str, str]) -> None:
    """For a run that has more trees to collect."""
    if stored.record.made_by != made_by and (stored.folder / "trees").names():
        raise InputError(
            f"{stored.folder} has more trees to collect, and an earlier release made those that it has by other "
            f"rules, so the two cannot be mixed. Run the job with a new run_dir and llm.cache={stored.folder / 'calls'}"
            ", which reuses the model calls that it has paid for. The folder is left as it is"
        )


def check_unused(folder: StoragePath) -> None:
    if others := set(folder.names()) - {LEASE, SETTINGS}:
        raise InputError(f"run_dir: {folder} is not a run, and holds other files, such as {min(others)}")


def record_run(folder: StoragePath, config: Config, stored: StoredRun | None, record: RunRecord) -> None:
    if not stored:
        check_unused(folder)
    if stored and _changes_ppo(stored.config, config):
        (folder / "results" / f"{PPO}.json").delete()  # The other rows are made anew each time.
    (folder / SETTINGS).write(config.to_yaml())
    (folder / RECORD).write(json.dumps(record.model_dump(exclude={"data"})))


def has_trees(config: Config) -> bool:
    """Whether the run is given its trees, or has finished collecting them."""
    return bool(config.trees) or (StoragePath(config.run_dir) / "trees" / MANIFEST).exists()


def count_to_retry(run: StoragePath) -> int:
    """The questions that a finished collection left out, as long as nothing depends on its trees' rows."""
    trees = run / "trees"
    if not (trees / MANIFEST).exists() or (trees / SHARED).exists() or _has_begun_training(run):
        return 0
    return len(TreeDataset(trees, RewardSettings()).failures) if read_manifest(trees).is_current else 0


def _has_begun_training(run: StoragePath) -> bool:
    return bool((run / "checkpoints").names()) or (run / "agent").exists()


def file_hashes(config: Config) -> dict[str, str]:
    """A data set that is known by name stands for itself."""
    if config.trees:
        trees = digest(read_manifest(trees_in(StoragePath(config.trees))).model_dump(exclude={"settings"}))
        return {"trees": trees} | ({"prompts": digest(own_prompts(config.prompts))} if config.prompts else {})
    return {name: _hash(Path(file)) if Path(file).is_absolute() else file for name, file in _files(config).items()}


def _files(config: Config) -> dict[str, str]:
    nodes = node_tables(config, Path(config.graph))
    return input_files(CollectStage, config) | ({"nodes": str(nodes[0])} if nodes else {})


def _hash(file: Path) -> str:
    return _hash_version(file, file.stat().st_mtime_ns) if file.is_file() else content_digest(file)


@lru_cache
def _hash_version(file: Path, _modified: int) -> str:
    """A study asks about one graph of gigabytes for each of its rows and seeds."""
    return file_digest(file)


def given_settings(config: Config) -> list[str]:
    return [key for key, _ in flatten(config.model_dump(exclude_unset=True))]


def _changes_ppo(before: Config, now: Config) -> bool:
    """Leaving PPO out of a later command does not discard its result."""
    compared = now if now.ppo.iterations else now.model_copy(update={"ppo": before.ppo})
    return identity(ReplayStage, before) != identity(ReplayStage, compared)
