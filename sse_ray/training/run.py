"""Opening a run: all that is checked, held and recorded before its first stage."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sse_ray.actors.cluster import connected
from sse_ray.actors.placement import place_on_cluster
from sse_ray.agent.environment import fingerprints
from sse_ray.agent.folder import MANIFEST as AGENT_MANIFEST
from sse_ray.config import Config
from sse_ray.config.stages import TrainStage
from sse_ray.errors import InputError
from sse_ray.memory.memory import Memory
from sse_ray.progress import now_doing, say
from sse_ray.questions.question import questions_digest
from sse_ray.questions.sources import load_questions
from sse_ray.questions.splits import Splits, split
from sse_ray.rollout.dataset import trees_in
from sse_ray.storage import StoragePath
from sse_ray.training.lease import leased
from sse_ray.training.preflight import check_job
from sse_ray.training.resuming import (
    RunRecord,
    StoredRun,
    check_same_release,
    count_to_retry,
    file_hashes,
    given_settings,
    has_trees,
    read_run,
    record_run,
    resume,
)


@dataclass(frozen=True)
class TrainingRun:
    config: Config
    """With all that was left to the hardware decided."""
    folder: StoragePath
    splits: Splits | None
    """None when no question will be played, since the stored trees are all that is left to read."""

    @property
    def trees(self) -> StoragePath:
        return trees_in(StoragePath(self.config.trees)) if self.config.trees else self.folder / "trees"

    @property
    def trains(self) -> bool:
        return _trains(self.config, self.folder)


@contextmanager
def open_run(config: Config) -> Iterator[TrainingRun]:
    """Nothing is written until the job has passed its checks. Inside the block, the folder is held and Ray is up."""
    folder = StoragePath(config.run_dir)
    stored, given = read_run(folder), given_settings(config)
    config = resume(stored, config) if stored else config
    collects, trains = stages_left(config, folder)
    now_doing("checking the job, and fetching what it needs")
    check_job(config, collects, trains)

    splits, made_by = None, stored.record.made_by if stored else {}
    if collects:
        splits, made_by = _load_splits(config, stored)
    elif count_to_retry(folder):
        try:
            check_job(config, collects=True, trains=False)
            splits, _ = _load_splits(config, stored)
        except InputError as error:  # As on a machine that has the GPUs and no keys. The trees serve as they are.
            say(f"The questions that were left out are not tried again: {error}")
    if stored and stored.stage_begun is TrainStage:
        given = stored.record.given  # None of them can change any more.
    record = RunRecord(files=file_hashes(config), given=given, made_by=made_by)
    with leased(folder):
        record_run(folder, config, stored, record)
        now_doing("starting Ray")
        with connected():
            yield TrainingRun(place_on_cluster(config) if splits or trains else config, folder, splits)


def stages_left(config: Config, folder: StoragePath) -> tuple[bool, bool]:
    """Whether the run has questions to play, and whether it has the Proxy to train."""
    trains = _trains(config, folder)
    return not has_trees(config) or (trains and config.is_proxy_led), trains


def _load_splits(config: Config, stored: StoredRun | None) -> tuple[Splits, dict[str, str]]:
    """The questions, and the hashes of all that will make their trees."""
    now_doing("reading the graph and the questions")
    questions = load_questions(config.questions, config, config.split, config.seed)
    made_by = fingerprints(config, Memory()) | {"questions": questions_digest(questions)}
    if stored:
        check_same_release(stored, made_by)
    return split(questions, config.split, config.seed), made_by


def _trains(config: Config, folder: StoragePath) -> bool:
    return not config.stop_after and not (folder / "agent" / AGENT_MANIFEST).exists()
