"""The order of things in SFT and GRPO, with weights that are only a count of updates. Whole jobs test the real ones."""

import asyncio
import json
import subprocess
import sys
import time
from math import log
from threading import Event

import pytest
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from sse_ray import progress
from sse_ray.config import load_config, parse_overrides
from sse_ray.errors import InputError, Interrupted
from sse_ray.evaluation.metrics import averages
from sse_ray.evaluation.results import StoredResults
from sse_ray.learner.batch import Update
from sse_ray.prompts import BUILT_IN
from sse_ray.rollout.dataset import TreeBatch
from sse_ray.storage import StoragePath
from sse_ray.training.dashboards import check_wandb
from sse_ray.training.schedule import plan_schedule
from sse_ray.training.sources import StoredSource
from sse_ray.training.train import fit
from sse_ray.training.trainer import Trainer
from tests.trees import leaf, tree, write_dataset

WORDS = "sft.batch=4 sft.max_steps=2 grpo.batch=2 grpo.updates=1 learner.checkpoint_every=2"


def scores_of(version, good):
    """Only the `good` versions prefer the right action, and no two versions give the same scores."""
    chances = [0.1, 0.7, 0.1, 0.1] if version in good else [0.7, 0.1, 0.1, 0.1]
    return tuple(log(chance) - version / 1024 for chance in chances)


class Scorer:
    def __init__(self, good, pause):
        self.version, self._good, self._pause, self.is_scoring = 0, good, pause, False

    async def score(self, prompts):
        self.is_scoring = True
        await asyncio.sleep(self._pause)
        self.is_scoring = False
        return [scores_of(self.version, self._good)] * len(prompts)


class Learners:
    def __init__(self, scorer, good):
        self.version, self._scorer, self._good = 0, scorer, good
        self.objectives, self.saved, self.overlaps, self.after_update = [], [], 0, lambda: None

    async def update(self, batch, learning_rate):
        self.objectives += [(self.version, batch.grpo)] if batch.grpo else []
        for _ in range(5):
            await asyncio.sleep(0.002)
            self.overlaps += self._scorer.is_scoring
        self.version += 1
        self.after_update()
        return Update(0, 0, 0, 0, tokens=1, grad_norm=1.0)

    async def score(self, prompts, before_update=False):
        return [scores_of(self.version, self._good)] * len(prompts)

    async def sync(self, scorer):
        scorer.version = self.version

    async def save(self, folder, with_optimizer):
        self.saved.append(self.version)
        for part in ("weights", "optimizer") if with_optimizer else ("weights",):
            (folder / part / "version").write(str(self.version))

    async def restore(self, folder):
        self.version = int((folder / "weights" / "version").read())

    async def reset_optimizer(self):
        pass


@pytest.fixture
def run(tmp_path, tiny_model):
    trees = [tree([leaf(0.0), leaf(1.0), leaf(0.0), leaf(0.0)], id=str(number)) for number in range(12)]
    dataset = write_dataset(tmp_path / "trees", load_config().reward, train=trees, validation=trees, held_out=trees)

    async def run(good, words="", stop_at=None, source=StoredSource, watch=lambda version: None):
        config = load_config({"proxy": {"model": tiny_model}}, parse_overrides(f"{WORDS} {words}".split()))
        scorer, stop = Scorer(good, pause=0.03 if config.proxy.gpus else 0), Event()
        learners = Learners(scorer, good)
        learners.after_update = lambda: watch(learners.version) or (learners.version == stop_at and stop.set())
        trainer, schedule = Trainer(config, learners, scorer), plan_schedule(dataset.train, config.reward, 0)
        try:
            await fit(config, StoragePath(str(tmp_path)), dataset, schedule, source(dataset), trainer, stop)
        finally:
            await trainer.cancel_jobs()
        return learners

    return run


def rows(folder, stage):
    return [
        row for row in map(json.loads, (folder / "metrics.jsonl").read_text().splitlines()) if row["stage"] == stage
    ]


def kept(folder):
    return {step.name: sorted(part.name for part in step.glob("[ow]*")) for step in folder.glob("checkpoints/step-*")}


@pytest.mark.parametrize("gpus", [0, 1])
@pytest.mark.parametrize("best", [2, 4], ids=["sft", "grpo"])
async def test_the_best_weights_are_exported_and_kept_without_their_optimizer(run, tmp_path, capsys, gpus, best):
    learners = await run({best}, f"proxy.gpus={gpus}")
    assert learners.version == best
    assert kept(tmp_path) == {f"step-{best:06}": ["weights"], "step-000008": ["weights"]}
    validated = {row["step"]: row["reward"] for row in rows(tmp_path, "validation")}
    assert validated == pytest.approx({2: -0.01, 4: -0.01, 6: -0.01, 8: -0.01} | {best: 0.78})
    assert averages(StoredResults(StoragePath(str(tmp_path)))["grpo"])["correct"] == 1
    assert capsys.readouterr().out.count("Scoring 12 held-out") == (2 if best == 2 else 3)


@pytest.mark.parametrize("gpus", [0, 1])
async def test_a_scorer_with_its_own_gpus_works_beside_the_learner_and_no_score_is_from_other_weights(run, gpus):
    learners = await run({2}, f"proxy.gpus={gpus}")
    assert bool(learners.overlaps) == bool(gpus)
    assert [version for version, _ in learners.objectives] == [2, 3, 4, 5, 6, 7]
    for version, objective in learners.objectives:
        assert objective.old == [scores_of(version, {2})] * 2
        assert objective.reference == [pytest.approx(scores_of(2, {2}))] * 2


@pytest.mark.parametrize("stop_at", [1, 2, 3, 4, 8])
async def test_a_run_that_stops_while_the_scorer_is_busy_resumes_to_the_same_end(run, tmp_path, stop_at):
    with pytest.raises(Interrupted):
        await run({4}, "proxy.gpus=1", stop_at)
    assert ("optimizer" in kept(tmp_path)[f"step-{stop_at:06}"]) == (stop_at not in (2, 8))  # Those end the stages.
    learners = await run({4}, "proxy.gpus=1")
    assert (learners.version, [row["step"] for row in rows(tmp_path, "validation")]) == (4, [2, 4, 6, 8])
    assert all(objective.reference[0] == pytest.approx(scores_of(2, ())) for _, objective in learners.objectives)
    assert {file.stem for file in (tmp_path / "results").iterdir()} == {"untrained", "sft", "grpo", "version"}


async def test_without_sft_the_untrained_proxy_is_a_candidate(run):
    assert (await run({0}, "sft.max_steps=0")).version == 0


async def test_checkpoints_come_by_the_clock_too_but_never_take_a_tenth_of_the_time(run, tmp_path, monkeypatch):
    clock, save, update = [0.0], Learners.save, Learners.update

    def taking(seconds, method):
        def timed(*args):
            clock[0] += seconds
            return method(*args)

        return timed

    monkeypatch.setattr("sse_ray.training.tracker.monotonic", lambda: clock[0])
    monkeypatch.setattr(Learners, "update", taking(60, update))
    monkeypatch.setattr(Learners, "save", taking(30, save))
    words = "learner.checkpoint_every=99 learner.checkpoint_minutes=1 grpo.epochs=2"
    # After the first, one is due each minute, but waits for 300 s of work. Steps 2 and 14 end the stages.
    assert (await run({14}, words)).saved == [1, 2, 7, 12, 14]
    assert [row["step"] for row in rows(tmp_path, "validation")] == [2, 14]


async def test_a_batch_that_cannot_be_collected_again_is_skipped_aloud(run, tmp_path, capsys):
    class Failing(StoredSource):
        async def batches(self, schedule):
            for step, batch in enumerate(self.dataset.train.batches(schedule)):
                yield TreeBatch(batch.trees[:step], [])

    learners = await run({2}, source=Failing)
    assert [len(objective.old) for _, objective in learners.objectives] == [1, 2, 2, 2, 2]
    assert [row.get("left_out") for row in rows(tmp_path, "grpo")] == [2, 1, None, None, None, None]
    assert "2 of 2 trees are left out" in capsys.readouterr().out


async def test_a_run_whose_prompts_changed_since_its_reference_was_scored_is_refused(run, monkeypatch):
    with pytest.raises(Interrupted):
        await run({4}, stop_at=3)
    monkeypatch.setitem(BUILT_IN, "proxy", "Pick one.\n" + BUILT_IN["proxy"])
    with pytest.raises(InputError, match="are of other prompts.*trees="):
        await run({4})


async def test_a_stop_in_sft_does_not_wait_for_the_untrained_proxy_s_results(run, tmp_path):
    class Endless(StoredSource):
        async def split(self, part):
            yield await asyncio.Future()

    with pytest.raises(Interrupted):
        await asyncio.wait_for(run({0}, "proxy.gpus=1", stop_at=2, source=Endless), 60)
    await run({0}, "proxy.gpus=1")
    assert averages(StoredResults(StoragePath(str(tmp_path)))["untrained"])["correct"] == 1


def logged(folder, tag):
    """Every step in the files, with none of the purging that TensorBoard's own readers do."""
    events = (event for file in folder.glob("tensorboard/*") for event in LegacyEventFileLoader(str(file)).Load())
    return [event.step for event in events for value in event.summary.value if value.tag == tag]


async def test_tensorboard_has_each_step_as_it_ends_and_none_twice_after_a_crash(run, tmp_path):
    def crash_in_step_6(version):
        if version == 6:
            raise MemoryError

    with pytest.raises(MemoryError):
        await run({4}, watch=crash_in_step_6)
    assert (logged(tmp_path, "grpo/loss"), max(kept(tmp_path))) == ([3, 4, 5], "step-000004")
    await run({4})
    for name in ("loss", "learning_rate", "grad_norm", "tokens_per_second"):
        assert logged(tmp_path, f"sft/{name}") + logged(tmp_path, f"grpo/{name}") == list(range(1, 9))
    assert logged(tmp_path, "validation/reward") == [2, 4, 6, 8]
    assert [row["tokens_per_second"] * row["seconds"] for row in rows(tmp_path, "sft")] == pytest.approx([1, 1])


def test_writing_for_tensorboard_imports_no_torch(tmp_path):
    code = (
        "import sys; from sse_ray.training.dashboards import *; "
        f"EventFile(StoragePath({str(tmp_path / 'tensorboard')!r})).add([dict(step=1, stage='sft', loss=2.0)]); "
        "sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    assert logged(tmp_path, "sft/loss") == [1]


async def test_weights_and_biases_gets_every_step_offline(run, tmp_path, monkeypatch):
    import wandb
    from wandb.proto.wandb_internal_pb2 import Record

    folders = {f"WANDB_{name}_DIR": str(tmp_path / "own") for name in ("CACHE", "CONFIG", "DATA")}
    for name, value in (folders | {"WANDB_MODE": "offline"}).items():
        monkeypatch.setenv(name, value)
    try:
        check_wandb(load_config({"wandb": "lab/proxies"}))
        await run({4}, "wandb=lab/proxies")
    finally:
        wandb.teardown()
    (file,) = tmp_path.glob("wandb/offline-run-*/*.wandb")
    records = [Record.FromString(data) for data in leveldb_records(file.read_bytes())]
    assert ("lab", "proxies") in [(record.run.entity, record.run.project) for record in records]
    history = [
        {item.key or item.nested_key[0]: json.loads(item.value_json) for item in record.history.item}
        for record in records
    ]
    assert [row["step"] for row in history if "grpo/tokens_per_second" in row] == [3, 4, 5, 6, 7, 8]
    assert [row["step"] for row in history if "validation/reward" in row] == [2, 4, 6, 8]


def leveldb_records(content):
    """W&B's file is a header of 7 bytes and LevelDB's log: blocks of 32 KiB, in which a record may come in pieces."""
    at, record = 7, b""
    while at + 7 <= len(content):
        if (room := -at % 32768) < 7:
            at += room
        size, kind = int.from_bytes(content[at + 4 : at + 6], "little"), content[at + 6]
        record, at = record + content[at + 7 : at + 7 + size], at + 7 + size
        if kind in (1, 4):
            yield record
            record = b""


def test_the_time_left_follows_the_pace_since_this_start(monkeypatch):
    monkeypatch.setattr(progress, "monotonic", iter([100, 130, 7400, 7500]).__next__)
    countdown = progress.Countdown(10)
    assert [countdown.advance(count) for count in (2, 3, 5)] == ["  (2:00 left)", "  (2:01:40 left)", ""]


def test_a_silent_stage_says_what_it_is_doing(capsys):
    said = ""
    with progress.heartbeat("getting ready", quiet_s=0.01):
        progress.now_doing("saving a checkpoint")
        for _ in range(1000):
            if (said := said + capsys.readouterr().out).count("... saving a checkpoint") >= 2:
                return
            time.sleep(0.01)
    pytest.fail(f"it said {said!r}")
