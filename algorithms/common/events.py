"""A copy of a run's metrics for TensorBoard."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .exits import BadInput, missing_extra


class EventLog:
    """Writes a run's metrics as TensorBoard events.

    The events are written afresh from `metrics.jsonl` at each start, so that a resume repeats no
    step.
    """

    def __init__(self, run_folder: Path, metrics: Path) -> None:
        try:
            from torch.utils.tensorboard import SummaryWriter
        except ModuleNotFoundError as error:
            raise BadInput(missing_extra(error, "tensorboard")) from None
        folder = run_folder / "tensorboard"
        for stale in folder.glob("events.out.tfevents.*.gen-sweep"):
            stale.unlink()
        self._writer: Any = SummaryWriter(folder, filename_suffix=".gen-sweep")
        with metrics.open() as lines:
            for row in map(json.loads, lines):
                self.log(row.pop("step"), row)

    def log(self, step: int, metrics: Mapping[str, float]) -> None:
        for name, value in metrics.items():
            self._writer.add_scalar(name, value, step)
        self._writer.flush()
