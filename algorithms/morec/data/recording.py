"""Playing a policy in the real environment, and saving what happened in D4RL's format."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch

from ...common.buffers import Transitions
from ...common.environments import Array, derived_seed
from ...common.exits import BadInput
from ...common.progress import progress
from ...common.storage import atomic_path
from .files import ENV_KEY, FORMAT, FORMAT_KEY
from .tasks import PUBLISHED, Task

Policy = Callable[[Array], Array]


class Recorder:
    """Plays policies in a task's real environment, and records up to `capacity` steps."""

    def __init__(self, task: Task, capacity: int, seed: int) -> None:
        self._task = task
        self.env = task.make_env()
        self.env.action_space.seed(derived_seed(seed, 0))
        self._observation = self.env.reset(seed=derived_seed(seed, 1))[0]
        self._observation_size = len(self._observation)
        width = 2 * self._observation_size + len(self.env.action_space.sample()) + 2
        self._rows = np.empty((capacity, width), dtype=np.float32)
        self._timeouts = np.empty(capacity, dtype=bool)
        self.steps = 0

    def random_action(self, _observation: Array) -> Array:
        return np.asarray(self.env.action_space.sample())

    def step(self, policy: Policy) -> None:
        """Record one step of the policy, and start a new episode if that one has ended."""
        action = policy(self._observation).astype(np.float32)
        reached, reward, terminated, truncated, _ = self.env.step(action)
        row = (self._observation, action, reached, [float(reward), terminated])
        self._rows[self.steps] = np.concatenate(row)
        self._timeouts[self.steps] = truncated and not terminated
        self.steps += 1
        if terminated or truncated:
            self._observation = self.env.reset()[0]
        else:
            self._observation = reached

    def fill(self, policy: Policy) -> None:
        """Record steps of the policy until the recorder is full."""
        with progress("recording", len(self._rows)) as report:
            while self.steps < len(self._rows):
                self.step(policy)
                report(self.steps, "")

    @property
    def transitions(self) -> Transitions:
        return Transitions(torch.from_numpy(self._rows[: self.steps]), self._observation_size)

    def save(self, path: Path, metadata: Mapping[str, Any]) -> None:
        """Write the steps as an HDF5 file with D4RL's keys, and `metadata` under metadata/."""
        recorded = self.transitions
        with atomic_path(path) as partial, h5py.File(partial, "w", locking=False) as file:
            file["observations"] = recorded.observation.numpy()
            file["actions"] = recorded.action.numpy()
            file["next_observations"] = recorded.next_observation.numpy()
            file["rewards"] = recorded.reward.numpy()
            file["terminals"] = recorded.terminal.numpy() != 0
            file["timeouts"] = self._timeouts[: self.steps]
            file[FORMAT_KEY] = FORMAT
            file[ENV_KEY] = self._task.env_id
            for key, value in metadata.items():
                file[f"metadata/{key}"] = value


def check_new_name(path: Path) -> None:
    """Raise BadInput unless the name is an HDF5 file's, and unlike any published dataset's."""
    if path.suffix.lower() not in (".hdf5", ".h5"):
        raise BadInput(f"{path}: recorded data is HDF5, so its name must end in .hdf5 or .h5.")
    taken = {_bare(n) for t in PUBLISHED.values() for n in (t.name, Path(t.url or "").stem)}
    if _bare(path.stem) in taken:
        raise BadInput(
            f"{path.name} is named like a published dataset, and its scores would be taken for "
            "that one's. Choose another name."
        )


def _bare(name: str) -> str:
    return name.lower().replace("_", "-")
