"""A replay for each seed, in which every frame is stored once."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from ..common.environments import Array, Step
from ..common.memory import require_replay_room
from ..common.tasks import Task
from .config import DQNConfig
from .priorities import Priorities

_BYTES_BESIDE_A_FRAME = 24  # the action, reward, flags and priority


class Sample(NamedTuple):
    """Transitions drawn from the replay buffer, as [S, B, ...] for S seeds and B rows."""

    observation: Array
    action: Array
    reward: Array
    terminated: Array
    reached: Array


class Replay:
    """A ring buffer for each seed, of T time steps by N copies of the environment.

    Slot `time * N + copy` holds the frame seen there, and the step taken from it. A stack of frames
    is rebuilt from the time steps before, going no further back than the episode's first.
    """

    def __init__(self, task: Task, config: DQNConfig, seeds: int) -> None:
        self._stack = task.stack
        self._copies = config.num_envs
        # More than `buffer_size`, because the oldest moments have lost the frames before them.
        self._moments = math.ceil(config.buffer_size / self._copies) + self._stack
        self._size = self._moments * self._copies
        frame, dtype = _frame_type(task)
        shape = seeds, self._size
        self._frames = np.zeros((*shape, *frame), dtype)
        self._age = np.zeros(shape, np.uint8)
        """For each slot, the number of earlier frames of its episode that a stack may use."""
        self._action = np.zeros(shape, np.int64)
        self._reward = np.zeros(shape, np.float32)
        self._terminated = np.zeros(shape, bool)
        self._cut_off = np.zeros(shape, bool)
        self._last_frames: dict[tuple[int, int], Array] = {}
        """The last frame of each episode that was cut off, since the next slot belongs to
        another."""
        self._members = np.arange(seeds)[:, None]
        self._added = 0
        self.priorities = None
        if config.prioritized:
            self.priorities = Priorities(seeds, self._size, config.priority_alpha)

    def __len__(self) -> int:
        return min(self._added, self._moments - self._stack) * self._copies

    def begin(self, observation: Array) -> None:
        """Start a new episode in every copy, and cut off any that were under way."""
        now = self._at(0)
        if self._added:
            before = self._at(-1)
            going_on = ~self._terminated[:, before] & ~self._cut_off[:, before]
            self._note_cut_off(before, going_on, self._frames[:, now])
        self._frames[:, now] = self._newest(observation)
        self._age[:, now] = 0

    def add(self, action: Array, step: Step, observation: Array) -> None:
        """Store one step of every copy.

        All arrays are [S * N, ...], and `observation` is the next to be acted on.
        """
        now = self._at(0)
        following = self._at(1)
        shape = (-1, self._copies)
        self._action[:, now] = action.reshape(shape)
        self._reward[:, now] = step.reward.reshape(shape)
        self._terminated[:, now] = step.terminated.reshape(shape)
        self._forget_cut_off(now)
        cut_off = step.ended > step.terminated  # ended, but not terminated
        if np.count_nonzero(cut_off):
            self._note_cut_off(now, cut_off.reshape(shape), self._newest(step.reached))
        self._frames[:, following] = self._newest(observation)
        if self._stack > 1:
            older = np.minimum(self._age[:, now] + 1, self._stack - 1)
            self._age[:, following] = older * ~step.ended.reshape(shape)
        if self.priorities:
            self.priorities.renew(np.r_[now], np.r_[self._at(self._stack)])
        self._added += 1

    def uniform_slots(self, uniform: Array) -> Array:
        """Turn draws [S, B] from 0 to 1 into slots that are uniform over the stored steps."""
        return (self._at(0).start - 1 - (uniform * len(self)).astype(int)) % self._size  # type: ignore[no-any-return]

    def __getitem__(self, slots: Array) -> Sample:
        at = self._members, slots
        following = self._frames[self._members, (slots + self._copies) % self._size]
        for member, row in zip(*self._cut_off[at].nonzero(), strict=True):
            following[member, row] = self._last_frames[member, slots[member, row]]
        if self._stack == 1:
            observation = self._frames[at]
            reached = following
        else:
            back = np.minimum(np.arange(self._stack)[::-1], self._age[at][..., None])
            earlier = (slots[..., None] - back * self._copies) % self._size
            observation = self._frames[self._members[..., None], earlier]
            reached = np.concatenate([observation[:, :, 1:], following[:, :, None]], axis=2)
        return Sample(
            observation, self._action[at], self._reward[at], self._terminated[at], reached
        )

    def state_of(self, member: int) -> dict[str, Any]:
        """Return one seed's buffer as views, so that saving it takes no more memory."""
        filled = min((self._added + 1) * self._copies, self._size)
        state: dict[str, Any] = {
            name: torch.from_numpy(array[member, :filled]) for name, array in self._arrays().items()
        }
        cut_off = self._cut_off[member].nonzero()[0].tolist()
        state["last_frames"] = {s: torch.from_numpy(self._last_frames[member, s]) for s in cut_off}
        return {**state, "added": self._added}

    def load_states(self, states: Sequence[dict[str, Any]]) -> None:
        self._added = states[0]["added"]
        for member, state in enumerate(states):
            for name, array in self._arrays().items():
                array[member, : len(state[name])] = state[name].numpy()
            self._last_frames |= {(member, s): f.numpy() for s, f in state["last_frames"].items()}
        if self.priorities:
            self.priorities.tree.add_up()

    def _arrays(self) -> dict[str, Array]:
        names = ("frames", "age", "action", "reward", "terminated", "cut_off")
        arrays = {name: getattr(self, f"_{name}") for name in names}
        if self.priorities:
            arrays |= {"priority": self.priorities.tree.leaves, "highest": self.priorities.highest}
        return arrays

    def _at(self, offset: int) -> slice:
        """Return the slots of the time step that is `offset` after the present one."""
        start = (self._added + offset) % self._moments * self._copies
        return slice(start, start + self._copies)

    def _newest(self, observation: Array) -> Array:
        """Return the newest frame of each observation, as [S, N, ...]."""
        frames = observation[:, -1] if self._stack > 1 else observation
        return frames.reshape(-1, self._copies, *frames.shape[1:])

    def _note_cut_off(self, slots: slice, cut_off: Array, frames: Array) -> None:
        self._cut_off[:, slots] |= cut_off
        for member, copy in zip(*cut_off.nonzero(), strict=True):
            self._last_frames[member, slots.start + copy] = frames[member, copy].copy()

    def _forget_cut_off(self, slots: slice) -> None:
        for member, copy in zip(*self._cut_off[:, slots].nonzero(), strict=True):
            del self._last_frames[member, slots.start + copy]
            self._cut_off[member, slots.start + copy] = False


def _frame_type(task: Task) -> tuple[tuple[int, ...], np.dtype[Any]]:
    shape = task.shape[1:] if task.stack > 1 else task.shape
    return shape, np.dtype(np.uint8 if task.brightest else np.float32)


def require_room(task: Task, config: DQNConfig, seeds: int) -> None:
    """Raise BadInput if the seeds' replay buffers would not fit in memory."""
    frame, dtype = _frame_type(task)
    step_bytes = seeds * (math.prod(frame) * dtype.itemsize + _BYTES_BESIDE_A_FRAME)
    name = "the replay"
    if seeds > 1:
        name = f"the replays of this pack's {seeds} seeds"
    require_replay_room(name, step_bytes * config.buffer_size, step_bytes)
