"""One seed's episodes, end to end in a ring, and the chunks that are drawn from it."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch

from ..common.environments import Array
from ..common.memory import require_replay_room
from .config import PlaNetConfig
from .tasks import ControlTask


class Rows(NamedTuple):
    """Observations, each with the action that led to it and what that action brought."""

    observation: Array
    action: Array
    reward: Array
    terminated: Array
    first: Array
    """True if nothing before this row bears on it. Its action and reward then mean nothing."""


def require_room(task: ControlTask, config: PlaNetConfig, seeds: int) -> None:
    """Raise BadInput if the seeds' replay buffers would not fit in memory."""
    row_bytes = seeds * sum(field.nbytes for field in _empty(task, 1))
    rows = min(config.buffer_size, math.ceil(config.total_steps / config.action_repeat))
    require_replay_room("the replay", rows * row_bytes, row_bytes)


def _empty(task: ControlTask, rows: int) -> Rows:
    return Rows(
        np.zeros((rows, *task.shape), np.uint8 if task.brightest else np.float32),
        np.zeros((rows, task.action_size), np.float32),
        np.zeros(rows, np.float32),
        np.zeros(rows, bool),
        np.zeros(rows, bool),
    )


class Replay:
    """One seed's replay buffer, which keeps the newest `size` rows."""

    def __init__(self, task: ControlTask, size: int) -> None:
        self._rows = _empty(task, size)
        self._size = size
        self._added = 0

    def __len__(self) -> int:
        return min(self._added, self._size)

    def add(self, rows: Rows) -> None:
        count = len(rows.first)
        slots = (self._added + np.arange(count)[-self._size :]) % self._size
        for held, new in zip(self._rows, rows, strict=True):
            held[slots] = new[-self._size :]
        self._added += count

    def __getitem__(self, places: Array) -> Rows:
        """Return the rows at these places, where place 0 is the oldest row."""
        slots = (self._added - len(self) + places) % self._size
        return Rows(*(field[slots] for field in self._rows))

    def chunks(self, uniform: Array, length: int) -> Rows:
        """Return chunks [length, B, ...] of consecutive rows, placed by B draws from 0 to 1.

        A chunk runs on into the next episode, and from the newest row to the oldest. So every
        row is drawn equally often, and episodes shorter than a chunk count as much as others.
        """
        places = ((uniform * len(self)).astype(int) + np.arange(length)[:, None]) % len(self)
        rows = self[places]
        rows.first[0] = True
        rows.first[places == 0] = True
        return rows

    def spread(self, most: int) -> Rows:
        """Return at most `most` rows, evenly spaced over the buffer."""
        return self[np.linspace(0, len(self) - 1, min(most, len(self))).astype(int)]

    def has_terminations(self) -> bool:
        return bool(self._rows.terminated.any())

    def state_dict(self) -> dict[str, Any]:
        rows = self[np.arange(len(self))]
        return {name: torch.from_numpy(field) for name, field in rows._asdict().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.add(Rows(**{name: field.numpy() for name, field in state.items()}))
