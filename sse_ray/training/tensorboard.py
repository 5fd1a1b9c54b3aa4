"""Metrics for TensorBoard."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tensorboardX import SummaryWriter

from sse_ray.storage import StoragePath


def write_events(folder: StoragePath, metrics: Sequence[dict[str, Any]], step: int) -> None:
    """Add one file, with the rows since the last. Written at checkpoints, no step can appear twice after a resume."""
    written = max((int(name.rsplit(".", 1)[1]) for name in folder.names()), default=0)
    with tempfile.TemporaryDirectory() as scratch:
        with SummaryWriter(scratch) as writer:
            for row in (row for row in metrics if row["step"] > written):
                for name in sorted(row.keys() - {"step", "stage"}):
                    writer.add_scalar(f"{row['stage']}/{name}", row[name], row["step"])
        if step > written:
            (folder / f"events.out.tfevents.{step:06}").write(next(Path(scratch).iterdir()).read_bytes())
