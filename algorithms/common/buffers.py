"""Transitions packed into one tensor, so that sampling a batch is a single gather on the device."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor


@dataclass(frozen=True)
class Transitions:
    """A batch of transitions, stored as the rows of one tensor.

    A row holds the observation, action, next observation, reward and terminal flag, in that order.
    The properties of those names are views of `rows`.
    """

    rows: Tensor
    observation_size: int

    @staticmethod
    def pack(
        observation: Tensor,
        action: Tensor,
        next_observation: Tensor,
        reward: Tensor,
        terminal: Tensor,
    ) -> "Transitions":
        """Copy the fields into float32 rows. `reward` and `terminal` are [B], the rest [B, D]."""
        columns = (observation, action, next_observation, reward[:, None], terminal[:, None])
        rows = torch.cat([column.float() for column in columns], dim=1)
        return Transitions(rows, observation.shape[1])

    @staticmethod
    def join(parts: Sequence["Transitions"]) -> "Transitions":
        return Transitions(torch.cat([part.rows for part in parts]), parts[0].observation_size)

    @property
    def action_size(self) -> int:
        return self.rows.shape[-1] - 2 * self.observation_size - 2

    @property
    def observation(self) -> Tensor:
        return self.rows[..., : self.observation_size]

    @property
    def action(self) -> Tensor:
        return self.state_action[..., self.observation_size :]

    @property
    def state_action(self) -> Tensor:
        """The observation and the action, side by side."""
        return self.rows[..., : -self.observation_size - 2]

    @property
    def next_observation(self) -> Tensor:
        return self.rows[..., -self.observation_size - 2 : -2]

    @property
    def delta(self) -> Tensor:
        """The change in the observation, s' - s."""
        return self.next_observation - self.observation

    @property
    def reward(self) -> Tensor:
        return self.rows[..., -2]

    @property
    def terminal(self) -> Tensor:
        return self.rows[..., -1]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Tensor | slice) -> "Transitions":
        return Transitions(self.rows[index], self.observation_size)

    def sample(self, count: int) -> "Transitions":
        """Draw `count` transitions uniformly, with replacement."""
        return self[torch.randint(len(self), (count,), device=self.rows.device)]

    def to(self, device: torch.device) -> "Transitions":
        return Transitions(self.rows.to(device), self.observation_size)


class Ring:
    """A ring buffer that keeps the newest `capacity` rows."""

    def __init__(self, capacity: int, row_shape: Sequence[int], device: torch.device) -> None:
        self.storage = torch.empty(capacity, *row_shape, device=device)
        """All slots, filled or not. A CUDA graph must index this, because `rows` grows."""
        self._added = 0

    def __len__(self) -> int:
        return min(self._added, len(self.storage))

    @property
    def rows(self) -> Tensor:
        """A view of the filled slots."""
        return self.storage[: len(self)]

    def add(self, rows: Tensor) -> None:
        capacity = len(self.storage)
        rows = rows[-capacity:]
        start = self._added % capacity
        before_wrap = min(len(rows), capacity - start)
        self.storage[start : start + before_wrap] = rows[:before_wrap]
        self.storage[: len(rows) - before_wrap] = rows[before_wrap:]
        self._added += len(rows)

    def clear(self) -> None:
        self._added = 0

    def state_dict(self) -> dict[str, Any]:
        # A view would save the whole storage, filled or not.
        return {"rows": self.rows.to("cpu", copy=True), "added": self._added}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._added = state["added"]
        self.rows.copy_(state["rows"])
