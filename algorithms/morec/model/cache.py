"""A folder that holds a trained model. One job trains it, and it appears whole or not at all."""

import json
import os
import shutil
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Protocol

import torch

from ...common.config import differences
from ...common.devices import random_state, restore_random_state
from ...common.exits import BadInput
from ...common.locks import sole_writer
from ...common.progress import progress, say
from ...common.stopping import deferred_stop
from ...common.storage import load_versioned, save_versioned

RECORD_NAME = "cache.json"
_FORMAT = 1
_PROGRESS_KIND = "unfinished cache"


class Training(Protocol):
    """The training of a model, as a cache drives it. It has finished when `done` is `total`."""

    label: str
    done: int

    @property
    def total(self) -> int: ...

    @property
    def metrics(self) -> dict[str, float]:
        """The metrics that sum up the model so far."""

    def advance(self) -> str:
        """Train for a moment, and return a note for the progress bar."""

    def save(self, folder: Path) -> None:
        """Write the finished model."""

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> None: ...


@dataclass(frozen=True)
class Origin:
    """What a model was trained from. The seed is recorded, but any seed may use the model."""

    task: str
    data: str
    settings: Mapping[str, Any]
    seed: int


@dataclass(frozen=True)
class Cache:
    """A folder for one trained model, which must hold `files` and match `origin`.

    `flag` is the flag that chose the folder, and is named in error messages.
    """

    folder: Path
    flag: str
    files: tuple[str, ...]
    origin: Origin
    read_only: bool = False
    """Whether the folder is another job's, so that this job never fills it."""

    def is_filled(self) -> bool:
        """Return whether the folder holds the model.

        Raise BadInput if it holds something else, or a model that does not match.
        """
        if not self.folder.exists() or (self.folder.is_dir() and not os.listdir(self.folder)):
            return False
        missing = [name for name in self.files if not (self.folder / name).is_file()]
        if missing:
            raise self._refusal(f"has no {' or '.join(missing)}, so gen-sweep cannot read it")
        record = self.record()
        if record is None:
            return True
        if record["data"] != self.origin.data:
            raise self._refusal(
                f"was trained on other data ({record['task']}, {record['data']}) than this job's "
                f"({self.origin.task}, {self.origin.data})"
            )
        changed = differences(record["settings"], self.origin.settings)
        if changed:
            raise self._refusal(f"was trained with other settings: {'; '.join(changed)}")
        return True

    def record(self) -> dict[str, Any] | None:
        """Return the model's origin and metrics, or None if OfflineRL-Kit wrote the folder."""
        try:
            record: dict[str, Any] = json.loads((self.folder / RECORD_NAME).read_bytes())
            if record["format"] > _FORMAT:
                raise self._refusal(f"has format {record['format']}, from a newer gen-sweep")
            return {key: record[key] for key in ("task", "data", "settings", "seed", "metrics")}
        except FileNotFoundError:
            return None
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise self._refusal(f"has a damaged {RECORD_NAME} ({error!r})") from error

    def fill(
        self, start: Callable[[], Training], device: torch.device, checkpoint_seconds: float
    ) -> None:
        """Train the model, unless another job does so first."""
        with sole_writer(self.folder):
            if self.is_filled():
                return
            # Beside the cache, not in the job's folder, so that any job can finish the work.
            unfinished = self.folder.with_name(f".{self.folder.name}.unfinished.pt")
            training = start()
            self._train(training, unfinished, device, checkpoint_seconds)
            self.publish(training)
            unfinished.unlink(missing_ok=True)

    def _train(
        self, training: Training, unfinished: Path, device: torch.device, checkpoint_seconds: float
    ) -> None:
        origin = asdict(self.origin)
        if unfinished.exists():
            stored = load_versioned(unfinished, _PROGRESS_KIND, _FORMAT)
            if stored["origin"] == origin:
                say(f"Resuming the {training.label} from {unfinished}")
                training.load_state_dict(stored["training"])
                restore_random_state(stored["random"], device)
            del stored
        saved_at = time.monotonic()
        with (
            deferred_stop() as stop,
            progress(training.label, training.total, training.done) as report,
        ):
            while training.done < training.total and not stop:
                note = training.advance()
                report(training.done, note, training.total)
                if stop or time.monotonic() - saved_at >= checkpoint_seconds:
                    state = {"training": training.state_dict(), "random": random_state(device)}
                    save_versioned(unfinished, _PROGRESS_KIND, _FORMAT, {"origin": origin, **state})
                    saved_at = time.monotonic()

    def publish(self, training: Training) -> None:
        """Write the finished model and its record, so that the folder appears all at once."""
        staging = self.folder.with_name(f".partial.{self.folder.name}")
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir(parents=True)
        training.save(staging)
        record = {"format": _FORMAT, **asdict(self.origin), "metrics": training.metrics}
        (staging / RECORD_NAME).write_text(json.dumps(record, indent=2) + "\n")
        for path in staging.iterdir():
            with path.open("rb") as written:
                os.fsync(written.fileno())
        staging.rename(self.folder)  # fails rather than replace a folder with anything in it

    def _refusal(self, reason: str) -> BadInput:
        if self.read_only:
            fix = "change this job to match"
        else:
            fix = "move that folder away to train anew"
        return BadInput(
            f"{self.folder} {reason}. It is left as it is. Choose another --{self.flag}, or {fix}."
        )
