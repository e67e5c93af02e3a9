"""A training run's folder: `config.json`, `metrics.jsonl`, `times.csv` and `checkpoint.pt`."""

import contextlib
import hashlib
import json
import math
import os
import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .config import TrainerConfig, default_settings, differences, file_name, plain_settings
from .events import EventLog
from .exits import BadInput, TrainingFailed
from .extensions import lengths_so_far, warn_of_changed_lengths
from .storage import atomic_path, load_versioned, save_versioned

CHECKPOINT_FORMAT = 3


class Run:
    """A run's folder, open for logging metrics and saving checkpoints.

    Opening it rewinds the metrics to the checkpoint, so that no step appears twice. It raises
    BadInput if the checkpoint is from a run with other settings.
    """

    def __init__(self, trainer: str, config: TrainerConfig) -> None:
        self._settings = settings = plain_settings(config)
        self._kind = f"{trainer} checkpoint"
        self._binding = {k: v for k, v in settings.items() if k not in config.FREE_ON_RESUME}
        self._interval = config.checkpoint_seconds
        self._opened_at = self._saved_at = time.monotonic()
        self.folder = _choose_folder(trainer, config, self._binding)
        self._checkpoint = self.folder / "checkpoint.pt"
        self._metrics = self.folder / "metrics.jsonl"
        self._config_file = self.folder / "config.json"

        self._restored: dict[str, Any] | None = None
        checkpoint = None
        metrics_size = 0
        if self._checkpoint.exists():
            checkpoint = load_versioned(self._checkpoint, self._kind, CHECKPOINT_FORMAT)
            changed = _changes(checkpoint["settings"], config, self._binding)
            if changed:
                raise BadInput(
                    f"{self._checkpoint} is from a run with other settings: {'; '.join(changed)}. "
                    "Repeat those settings to resume it, or choose another --output_dir."
                )
            self._restored = checkpoint["state"] | {"format": checkpoint["format"]}
            metrics_size = checkpoint["metrics_size"]
        elif self._metrics.exists() and not self._config_file.exists():
            raise BadInput(f"{self._metrics} is another program's. Choose another --output_dir.")
        self._lengths = lengths_so_far(config, checkpoint, self.folder)
        warn_of_changed_lengths(config, self._lengths, self.folder)
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            # A run that is opened and not trained must go on saying how it was trained.
            if not (checkpoint and self._config_file.exists()):
                self._write_settings()
            with self._metrics.open("ab") as metrics:
                metrics.truncate(min(metrics_size, metrics.tell()))
        except OSError as error:
            raise BadInput(f"cannot write to {self.folder}: {error.strerror}.") from error
        self._events = None
        if config.tensorboard:
            self._events = EventLog(self.folder, self._metrics)

    def take_checkpoint(self) -> dict[str, Any] | None:
        """Return the state to resume from, with its `format`, or None for a new run.

        The state is handed over only once, so that its memory can be freed.
        """
        state = self._restored
        self._restored = None
        return state

    def log(self, step: int, metrics: Mapping[str, float]) -> None:
        """Append a line to metrics.jsonl, unless `metrics` is empty."""
        if not metrics:
            return
        with self._metrics.open("a") as file:
            file.write(json.dumps({"step": step, **metrics}) + "\n")
        self._log_time(step)
        if self._events:
            self._events.log(step, metrics)

    def _log_time(self, step: int) -> None:
        """Times have a file of their own, so that the metrics of two equal runs are equal."""
        with (self.folder / "times.csv").open("a") as file:
            if file.tell() == 0:
                file.write("step,wall_time\n")
            file.write(f"{step},{time.monotonic() - self._opened_at:.3f}\n")

    def checkpoint_due(self) -> bool:
        return time.monotonic() - self._saved_at >= self._interval

    def save(self, state: Mapping[str, Any]) -> None:
        """Write a checkpoint with this state, and with the size to rewind the metrics to."""
        self._record_changed_settings()
        with self._metrics.open("ab") as metrics:
            os.fsync(metrics.fileno())
            content = {"settings": self._binding, "metrics_size": metrics.tell(), "state": state}
        content["lengths"] = self._lengths
        save_versioned(self._checkpoint, self._kind, CHECKPOINT_FORMAT, content)
        self._saved_at = time.monotonic()

    def _write_settings(self) -> None:
        with atomic_path(self._config_file) as partial:
            partial.write_text(json.dumps(self._settings, indent=2) + "\n")

    def _record_changed_settings(self) -> None:
        """If the run has gone on with other flags, keep its earlier config.json beside the new."""
        stored = {}
        with contextlib.suppress(OSError, ValueError):
            stored = json.loads(self._config_file.read_bytes())
        if stored == self._settings:
            return
        if differences(stored, self._settings):
            number = len(list(self.folder.glob("earlier-*.config.json"))) + 1
            shutil.copy(self._config_file, self.folder / f"earlier-{number}.config.json")
        self._write_settings()


def require_finite(metrics: Mapping[str, float], when: str) -> None:
    """Raise TrainingFailed if a value is NaN or infinite.

    Call this before saving, so that a checkpoint never holds a diverged model.
    """
    for name, value in metrics.items():
        if not math.isfinite(value):
            raise TrainingFailed(
                f"{name} is {value} {when}, so training has stopped. Any checkpoint saved before "
                "that is kept. A lower learning rate may help."
            )


def _changes(
    stored: Mapping[str, Any], config: TrainerConfig, binding: Mapping[str, Any]
) -> list[str]:
    """Describe how a stored run differs. It ran with the default of any flag that came later."""
    return differences(default_settings(config) | dict(stored), binding)


def _choose_folder(trainer: str, config: TrainerConfig, binding: Mapping[str, Any]) -> Path:
    """Return the run's folder. `binding` holds the settings that a resume must repeat."""
    folder = config.output_dir or os.environ.get("GEN_SWEEP_JOB_DIR")
    if folder:
        return Path(folder).expanduser()
    # Runs started by hand get a folder for each choice of settings, so they too can resume.
    digest = hashlib.sha256(json.dumps(binding, sort_keys=True).encode()).hexdigest()[:6]
    parent = Path("outputs", trainer)
    stem = f"{file_name(config.task)}-seed{config.seed}"
    # The digest changes when a release adds a flag or frees one, and an older run must be found.
    for stored in sorted(parent.glob(f"{stem}-*/config.json")):
        with contextlib.suppress(OSError, ValueError):
            if not _changes(json.loads(stored.read_bytes()), config, binding):
                return stored.parent
    return parent / f"{stem}-{digest}"
