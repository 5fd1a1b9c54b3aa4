"""Each step's metrics as it ends: for TensorBoard, and for Weights & Biases if that is asked for.

A resumed run repeats the steps after its checkpoint. So that none appears twice, each start begins a new record,
which is first given the checkpoint's rows.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from sse_ray.config.stages import TrainStage
from sse_ray.errors import InputError, first_line
from sse_ray.progress import say
from sse_ray.storage import StoragePath, cache_dir

Row = dict[str, Any]
Log = Callable[[Sequence[Row]], None]


@contextmanager
def dashboards(config: TrainStage, run: StoragePath) -> Iterator[Log]:
    events, board = EventFile(run / "tensorboard"), _start_wandb(config, run) if config.wandb else None

    def log(rows: Sequence[Row]) -> None:
        events.add(rows)
        if board:
            for row in rows:
                board.log({"step": row["step"], **_scalars(row)})

    status = 1
    try:
        yield log
        status = 0
    finally:
        if board:
            board.finish(status)


class EventFile:
    """TensorBoard's own writers cannot use our object stores, and those of other libraries import torch."""

    def __init__(self, folder: StoragePath) -> None:
        self._file, self._content = folder / f"events.out.tfevents.{time.time_ns()}", BytesIO()
        self._replaced = [folder / name for name in folder.names() if name.startswith("events.out.tfevents.")]
        self._records = RecordWriter(self._content)
        self._records.write(Event(wall_time=time.time(), file_version="brain.Event:2").SerializeToString())

    def add(self, rows: Sequence[Row]) -> None:
        written = self._content.tell()
        for row in rows:
            values = [Summary.Value(tag=tag, simple_value=value) for tag, value in _scalars(row).items()]
            event = Event(wall_time=time.time(), step=row["step"], summary=Summary(value=values))
            self._records.write(event.SerializeToString())
        if self._file.is_remote or not self._file.exists():
            self._file.write(self._content.getvalue())
        else:  # TensorBoard holds a local file open, and would not see one that took its place.
            with Path(self._file.uri).open("ab") as file:
                file.write(self._content.getbuffer()[written:])
        while self._replaced:
            self._replaced.pop().delete()


def check_wandb(config: TrainStage) -> None:
    if not config.wandb:
        return
    if not find_spec("wandb"):
        raise InputError("wandb: the package is missing; install sse-ray[wandb]")
    import wandb

    if wandb.setup().settings.mode == "online" and not (wandb.run or wandb.login(verify=False, prompt=False)):
        raise InputError("wandb: there is no key; set WANDB_API_KEY where the job runs, or WANDB_MODE=offline")


def _start_wandb(config: TrainStage, run: StoragePath) -> Any:
    import wandb

    entity, _, project = (config.wandb or "").rpartition("/")
    try:
        board = wandb.init(
            entity or None,
            project,
            dir=cache_dir() if run.is_remote else run.uri,
            name=run.name,
            group=run.name,
            config=config.model_dump(mode="json"),
            reinit="create_new",
            settings=wandb.Settings(silent=True, console="off"),
        )
    except wandb.Error as error:
        raise InputError(f"wandb={config.wandb}: {first_line(error)}") from None
    board.define_metric("*", step_metric="step")  # Its own step must rise, and a validation can end after later steps.
    say(f"Weights & Biases: {Path(board.dir).parent if board.offline else board.url}")
    return board


def _scalars(row: Row) -> dict[str, float]:
    return {f"{row['stage']}/{name}": value for name, value in row.items() if name not in ("step", "stage")}
