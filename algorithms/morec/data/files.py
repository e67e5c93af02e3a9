"""Reading D4RL's and NeoRL's files into checked transitions."""

import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch

from ...common.buffers import Transitions
from ...common.environments import Array
from ...common.exits import BadInput
from .tasks import Task, body_of

FORMAT = 1
FORMAT_KEY = "metadata/gen_sweep_format"
ENV_KEY = "metadata/gen_sweep_env_id"

_FEWEST_TRANSITIONS = 10
_D4RL_KEYS = ("observations", "actions", "rewards", "terminals", "timeouts", "next_observations")
_NEORL_KEYS = ("obs", "action", "reward", "done", "next_obs", "index")


@dataclass(frozen=True)
class Dataset:
    """The checked transitions of an offline dataset."""

    transitions: Transitions
    episode_return: float | None
    """The mean return of the data's own policy, if the data holds a whole episode."""


def read_file(path: Path, task: Task) -> Dataset:
    """Read an HDF5 or .npz dataset, and raise BadInput if it is damaged or not this task's."""
    try:
        if path.suffix.lower() == ".npz":
            with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                arrays = _read_arrays(archive)
        else:
            with h5py.File(path, "r", locking=False) as file:
                _check_origin(path, file, task)
                arrays = _read_arrays(file)
    except (OSError, EOFError, ValueError, TypeError, zipfile.BadZipFile, zlib.error) as error:
        fix = "Delete it to download it again." if task.url else "Copy or record it again."
        raise BadInput(
            f"{path} is cut off, or is not an HDF5 or .npz file of numbers ({error}). {fix}"
        ) from error
    return from_arrays(arrays, task, str(path))


def _read_arrays(file: Any) -> dict[str, Array]:
    with np.errstate(over="ignore"):  # what float32 cannot hold is reported as infinite
        return {
            key: np.asarray(file[key][()], dtype=np.float32)
            for key in (*_D4RL_KEYS, *_NEORL_KEYS)
            if key in file
        }


def _check_origin(path: Path, file: Any, task: Task) -> None:
    """Refuse a file that gen-sweep recorded in another task, or in a newer format.

    Shapes cannot tell Walker2d from HalfCheetah, but the metadata of such a file can.
    """
    if FORMAT_KEY not in file:
        return
    version = file[FORMAT_KEY][()]
    if version > FORMAT:
        raise BadInput(f"{path} has format {version}, and this reads {FORMAT}. Upgrade gen-sweep.")
    env_id = file[ENV_KEY].asstr()[()]
    if body_of(env_id) != task.body:
        raise BadInput(f"{path} was recorded in {env_id}, but this job's task is {task.env_id}.")


def from_arrays(arrays: Mapping[str, Array], task: Task, source: str) -> Dataset:
    """Check arrays that have D4RL's or NeoRL's keys, and make a dataset of them.

    `source` names the data in error messages.
    """
    with task.make_env() as env:
        (states,) = env.observation_space.shape or ()
        (actions,) = env.action_space.shape or ()
        time_limit = env.spec.max_episode_steps if env.spec else None
    neorl = "observations" not in arrays and any(key in arrays for key in _NEORL_KEYS)
    if neorl:
        widths = {"obs": states, "action": actions, "reward": 1, "done": 1, "next_obs": states}
    else:
        widths = {"observations": states, "actions": actions, "rewards": 1, "terminals": 1}
        if "next_observations" in arrays:
            widths["next_observations"] = states
        # Without next observations, only time-outs tell where s' would cross into a new episode.
        if "timeouts" in arrays or "next_observations" not in arrays:
            widths["timeouts"] = 1
    needed = list(widths)
    if neorl:
        needed.append("index")
    missing = [key for key in needed if key not in arrays]
    if missing:
        style = "NeoRL" if neorl else "D4RL"
        raise BadInput(f"{source} lacks {', '.join(map(repr, missing))}, which {style} data needs.")
    columns = _checked_columns(arrays, widths, task, source)

    observation, action, reward, terminal = list(columns.values())[:4]
    terminal = terminal[:, 0] != 0
    timeout = np.zeros_like(terminal)
    if "timeouts" in columns:
        timeout = columns["timeouts"][:, 0] != 0
    if neorl:
        timeout, out_of_time = _neorl_ends(arrays["index"], len(terminal), time_limit, source)
        terminal &= ~out_of_time  # `done` may mark time-outs too
    ended = terminal | timeout
    episode_return = _mean_return(reward[:, 0], ended)

    # As in D4RL, rows that time out go, and so does the last. Then files agree with or without s'.
    keep = ~ended
    keep[-1:] = False
    next_observation = columns.get("next_obs" if neorl else "next_observations")
    if next_observation is None:
        next_observation = np.roll(observation, -1, axis=0)
    else:
        keep |= terminal
    if keep.sum() < _FEWEST_TRANSITIONS:
        raise BadInput(
            f"{source} holds {keep.sum()} transitions. The least is {_FEWEST_TRANSITIONS}."
        )
    parts = (observation, action, next_observation, reward[:, 0], terminal)
    return Dataset(Transitions.pack(*(torch.from_numpy(p[keep]) for p in parts)), episode_return)


def _checked_columns(
    arrays: Mapping[str, Array], widths: Mapping[str, int], task: Task, source: str
) -> dict[str, Array]:
    """Return each array as [N, width]. Raise BadInput for a wrong shape, a NaN or an infinity."""
    columns: dict[str, Array] = {}
    for key, width in widths.items():
        array = arrays[key]
        column = array[:, None] if array.ndim == 1 else array
        if column.shape[1:] != (width,):
            raise BadInput(
                f"{source}: {key!r} has the shape {array.shape}, but {task.name} needs "
                f"(N, {width}). Is it another task's data?"
            )
        columns[key] = column
        first = next(iter(columns))
        if len(column) != len(columns[first]):
            raise BadInput(
                f"{source}: {key!r} has {len(column):,} rows, but {first!r} has "
                f"{len(columns[first]):,}."
            )
        bad = np.flatnonzero(~np.isfinite(column).all(axis=1))
        if len(bad):
            raise BadInput(
                f"{source}: {key!r} is NaN or infinite in {len(bad):,} of its rows, "
                f"first in row {bad[0]}. Remove those episodes."
            )
    return columns


def _neorl_ends(index: Array, rows: int, limit: int | None, source: str) -> tuple[Array, Array]:
    """Return masks of each episode's last row, and of the last rows of episodes that timed out."""
    if not ((index >= 0) & (index <= rows)).all():
        raise BadInput(f"{source}: 'index' must hold episode ends between 0 and {rows:,}.")
    bounds = np.union1d(index.astype(np.int64), [0, rows])
    last, out_of_time = np.zeros((2, rows), dtype=bool)
    last[bounds[1:] - 1] = True
    out_of_time[bounds[1:] - 1] = np.diff(bounds) >= (limit or np.inf)
    return last, out_of_time


def _mean_return(reward: Array, ended: Array) -> float | None:
    ends = np.flatnonzero(ended)
    if not len(ends):
        return None
    return float(reward[: ends[-1] + 1].sum(dtype=np.float64) / len(ends))
