"""Episodes stored with no padding, and batches of them packed by time step."""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..common.memory import require_replay_room
from .teams.interface import Spec


class Rows(NamedTuple):
    """A row is one moment of an episode: what is seen there, and the step that led to it.

    An episode of L steps has L + 1 rows, so each observation is stored once.
    """

    observation: Tensor
    state: Tensor
    available: Tensor
    last_action: Tensor
    """-1 in an episode's first row."""
    reward: Tensor
    """For each task."""
    terminated: Tensor


class Layout:
    """Where each field of `Rows` lies in a float32 row."""

    def __init__(self, spec: Spec, tasks: int) -> None:
        agents = spec.agents
        self._shapes = [
            *((agents, spec.observation), (spec.state,), (agents, spec.actions)),
            *((agents,), (tasks,), (1,)),
        ]
        self._widths = [math.prod(shape) for shape in self._shapes]
        self.width = sum(self._widths)

    def unpack(self, rows: Tensor) -> Rows:
        fields = zip(torch.split(rows, self._widths, dim=1), self._shapes, strict=True)
        return Rows(*(field.view(len(rows), *shape) for field, shape in fields))


class Batch(NamedTuple):
    """Rows in order of time, and within one time from the longest episode down.

    The episodes that are still going at any time are then the first ones of the time before, and
    no row is padding.
    """

    rows: Rows
    sizes: list[int]
    """The rows at each time."""
    acted: Tensor
    """The indices of the rows in which actions were taken. They led to `rows[sizes[0]:]`."""
    real: Tensor | None = None
    """Only in a padded batch: [R, 1], which is 0 for each of those steps that is padding."""


def pack(episodes: Sequence[Tensor], layout: Layout, device: torch.device) -> Batch:
    episodes = sorted(episodes, key=len, reverse=True)
    lengths = torch.tensor([len(episode) for episode in episodes])
    time = torch.arange(len(episodes[0])).unsqueeze(1)
    present = time < lengths
    source = (lengths.cumsum(0) - lengths + time)[present]
    rows = torch.cat(episodes).index_select(0, source).to(device)
    acted = (time + 1 < lengths)[present].nonzero().squeeze(1).to(device)
    return Batch(layout.unpack(rows), present.sum(dim=1).tolist(), acted)


def pad(episodes: Sequence[Tensor], layout: Layout, device: torch.device, limit: int) -> Batch:
    """Always of one shape, as a CUDA graph needs."""
    rows, count = torch.zeros(limit + 1, len(episodes), layout.width), len(episodes)
    for column, episode in enumerate(episodes):
        rows[: len(episode), column] = episode
    real = torch.arange(1, limit + 1).unsqueeze(1) < torch.tensor(list(map(len, episodes)))
    return Batch(
        layout.unpack(rows.flatten(end_dim=1).to(device)),
        [count] * (limit + 1),
        torch.arange(limit * count, device=device),
        real.view(-1, 1).float().to(device),
    )


class Replay:
    def __init__(self, capacity: int, layout: Layout, padded_to: int | None = None) -> None:
        self.episodes: deque[Tensor] = deque(maxlen=capacity)
        self._layout, self._padded_to = layout, padded_to

    def sample(self, count: int, device: torch.device) -> Batch:
        chosen = torch.randperm(len(self.episodes))[:count].tolist()
        episodes = [self.episodes[index] for index in chosen]
        if self._padded_to:
            return pad(episodes, self._layout, device, self._padded_to)
        return pack(episodes, self._layout, device)


def require_room(capacity: int, layout: Layout, limit: int, total_steps: int) -> None:
    """Refuse a replay that would not fit if every episode ran to its limit."""
    row_bytes = 4 * layout.width
    # A short run cannot fill it. An episode has at most two rows for each step.
    needed = row_bytes * min(capacity * (limit + 1), 2 * total_steps)
    require_replay_room(f"a replay of {capacity:,} episodes", needed, row_bytes * (limit + 1))
