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
    """Each agent's action in that step, or -1 in an episode's first row."""
    reward: Tensor
    """Each task's reward for that step."""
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
        """Split rows [R, width] into their fields, which are views."""
        fields = zip(torch.split(rows, self._widths, dim=1), self._shapes, strict=True)
        return Rows(*(field.view(len(rows), *shape) for field, shape in fields))


class Batch(NamedTuple):
    """Rows in order of time, and within one time from the longest episode down.

    The episodes that are still going at any time are then the first ones of the time before, and
    no row is padding.
    """

    rows: Rows
    sizes: list[int]
    """The number of rows at each time."""
    acted: Tensor
    """The indices of the rows in which actions were taken. They led to `rows[sizes[0]:]`."""
    real: Tensor | None = None
    """In a padded batch, a mask [R, 1] of those steps that is 0 for padding. Otherwise None."""


def pack(episodes: Sequence[Tensor], layout: Layout, device: torch.device) -> Batch:
    """Pack episodes into one batch on the device, with no padding."""
    episodes = sorted(episodes, key=len, reverse=True)
    lengths = torch.tensor([len(episode) for episode in episodes])
    time = torch.arange(len(episodes[0])).unsqueeze(1)
    present = time < lengths
    source = (lengths.cumsum(0) - lengths + time)[present]
    rows = torch.cat(episodes).index_select(0, source).to(device)
    acted = (time + 1 < lengths)[present].nonzero().squeeze(1).to(device)
    return Batch(layout.unpack(rows), present.sum(dim=1).tolist(), acted)


def pad(batches: Sequence[Sequence[Tensor]], steps: int) -> tuple[Tensor, Tensor]:
    """Pad S batches of B episodes to `steps` steps.

    Return the rows [S, steps + 1, B, width], and a mask [S, steps, B] that is 0 for padding.
    """
    rows = torch.zeros(len(batches), steps + 1, len(batches[0]), batches[0][0].shape[1])
    for padded, episodes in zip(rows, batches, strict=True):
        for column, episode in enumerate(episodes):
            padded[: len(episode), column] = episode
    lengths = torch.tensor([list(map(len, episodes)) for episodes in batches])
    return rows, (torch.arange(1, steps + 1).unsqueeze(1) < lengths.unsqueeze(1)).float()


def padded_batch(rows: Tensor, real: Tensor, layout: Layout) -> Batch:
    """Make a batch from one seed's part of what `pad` returns."""
    times, count, _ = rows.shape
    acted = torch.arange(real.numel(), device=rows.device)
    return Batch(layout.unpack(rows.flatten(end_dim=1)), [count] * times, acted, real.view(-1, 1))


class Replay:
    """One seed's replay buffer, which keeps the newest `capacity` episodes."""

    def __init__(self, capacity: int) -> None:
        self.episodes: deque[Tensor] = deque(maxlen=capacity)

    def sample(self, count: int, seed: int) -> list[Tensor]:
        """Draw `count` episodes without replacement."""
        order = torch.randperm(len(self.episodes), generator=torch.Generator().manual_seed(seed))
        return [self.episodes[index] for index in order[:count].tolist()]


def require_room(capacity: int, layout: Layout, limit: int, total_steps: int, seeds: int) -> None:
    """Refuse replays that would not fit if every episode ran to its limit."""
    row_bytes = 4 * layout.width * seeds
    # A short run cannot fill one. An episode has at most two rows for each step.
    needed = row_bytes * min(capacity * (limit + 1), 2 * total_steps)
    each = f" for each of {seeds} seeds" if seeds > 1 else ""
    require_replay_room(f"a replay of {capacity:,} episodes{each}", needed, row_bytes * (limit + 1))
