"""Telling the user when a resumed run is not the run that its flags describe.

A schedule that spans the run, such as a learning rate that falls to 0, follows the run's length.
If the length changes on a resume, the schedule jumps, and no uninterrupted run has that curve.
"""

import contextlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .config import TrainerConfig
from .progress import say

Lengths = dict[str, list[int]]
"""For each flag that a schedule follows, the values that the run has had, oldest first."""


def lengths_so_far(
    config: TrainerConfig, checkpoint: Mapping[str, Any] | None, folder: Path
) -> Lengths:
    """Return the lengths that the checkpoint records, followed by any new one in `config`."""
    lengths = {}
    for flag in config.schedules():
        values = []
        if checkpoint:
            values = _stored_values(flag, checkpoint, folder)
        if values[-1:] != [getattr(config, flag)]:
            values = [*values, getattr(config, flag)]
        lengths[flag] = values
    return lengths


def warn_of_changed_lengths(config: TrainerConfig, lengths: Lengths, folder: Path) -> None:
    """Warn at every start of a run whose schedules have followed more than one length."""
    for flag, schedules in config.schedules().items():
        *earlier, now = lengths[flag]
        if not earlier:
            continue
        kind = "one run"
        if now > max(earlier):
            kind = "one longer run"
        say(
            f"warning: this is not {kind} with --{flag} {now}. {folder} has trained with --{flag} "
            f"{' and then '.join(map(str, earlier))}, and changing that moves "
            f"{' and '.join(schedules)} to another schedule. To get one run, train in a new folder."
        )


def warn_of_an_empty_replay(seed: int) -> None:
    """Warn that a seed goes on from a checkpoint that was saved without its replay."""
    say(
        f"warning: seed {seed} goes on with an empty replay, so this is not one longer run. "
        "A checkpoint has no replay after the run's end, or under --no_checkpoint_replay."
    )


def _stored_values(flag: str, checkpoint: Mapping[str, Any], folder: Path) -> list[int]:
    if "lengths" in checkpoint:
        return list(checkpoint["lengths"].get(flag, []))
    # An older release recorded the length only in config.json.
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        return [int(json.loads((folder / "config.json").read_bytes())[flag])]
    return []
