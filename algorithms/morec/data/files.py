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
    transitions: Transitions
    episode_return: float | None
    """The mean return of the data's own policy, if the data holds a whole episode."""


def read_file(path: Path, task: Task) -> Dataset:
    try:
        if path.suffix.lower() == ".npz":
            with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                arrays = _read_arrays(archive)
        else:
            with h5py.File(path, "r", locking=False) as file:
                _check_origin(path, file, task)
                arrays = _read_arrays(file)
    except (OSError, EOFError, ValueError, TypeError, zipfile.BadZipFile, zlib.error) as error:
        raise BadInput(
            f"{path} is cut off, or is not an HDF5 or .npz file of numbers ({error}). "
            + ("Delete it to download it again." if task.url else "Copy or record it again.")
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
    """Shapes cannot tell Walker2d from HalfCheetah, but a file that we recorded can."""
    if FORMAT_KEY not in file:
        return
    if (version := file[FORMAT_KEY][()]) > FORMAT:
        raise BadInput(f"{path} has format {version}, and this reads {FORMAT}. Upgrade gen-sweep.")
    if body_of(env_id := file[ENV_KEY].asstr()[()]) != task.body:
        raise BadInput(f"{path} was recorded in {env_id}, but this job's task is {task.env_id}.")


def from_arrays(arrays: Mapping[str, Array], task: Task, source: str) -> Dataset:
    with task.make_env() as env:
        (states,), (actions,) = env.observation_space.shape or (), env.action_space.shape or ()
        time_limit = env.spec.max_episode_steps if env.spec else None
    neorl = "observations" not in arrays and any(key in arrays for key in _NEORL_KEYS)
    if neorl:
        widths = {"obs": states, "action": actions, "reward": 1, "done": 1, "next_obs": states}
    else:
        widths = {"observations": states, "actions": actions, "rewards": 1, "terminals": 1}
        widths |= {"next_observations": states} if "next_observations" in arrays else {}
        # Without next observations, only time-outs tell where s' would cross into a new episode.
        widths |= {"timeouts": 1} if "timeouts" in arrays or len(widths) == 4 else {}
    if missing := [key for key in [*widths, *["index"] * neorl] if key not in arrays]:
        style = "NeoRL" if neorl else "D4RL"
        raise BadInput(f"{source} lacks {', '.join(map(repr, missing))}, which {style} data needs.")
    columns = _checked_columns(arrays, widths, task, source)

    observation, action, reward, terminal = list(columns.values())[:4]
    terminal = terminal[:, 0] != 0
    timeout = columns["timeouts"][:, 0] != 0 if "timeouts" in columns else np.zeros_like(terminal)
    if neorl:
        timeout, out_of_time = _neorl_ends(arrays["index"], len(terminal), time_limit, source)
        terminal &= ~out_of_time  # `done` may mark time-outs too
    ended = terminal | timeout
    episode_return = _mean_return(reward[:, 0], ended)

    # As in D4RL, rows that time out go, and so does the last. Then files agree with or without s'.
    keep = ~ended
    keep[-1:] = False
    if (next_observation := columns.get("next_obs" if neorl else "next_observations")) is None:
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
    """Each array as [N, width]."""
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
        if len(bad := np.flatnonzero(~np.isfinite(column).all(axis=1))):
            raise BadInput(
                f"{source}: {key!r} is NaN or infinite in {len(bad):,} of its rows, "
                f"first in row {bad[0]}. Remove those episodes."
            )
    return columns


def _neorl_ends(index: Array, rows: int, limit: int | None, source: str) -> tuple[Array, Array]:
    """Flags for each episode's last row, and for those of episodes that used all their time."""
    if not ((index >= 0) & (index <= rows)).all():
        raise BadInput(f"{source}: 'index' must hold episode ends between 0 and {rows:,}.")
    bounds = np.union1d(index.astype(np.int64), [0, rows])
    last, out_of_time = np.zeros((2, rows), dtype=bool)
    last[bounds[1:] - 1] = True
    out_of_time[bounds[1:] - 1] = np.diff(bounds) >= (limit or np.inf)
    return last, out_of_time


def _mean_return(reward: Array, ended: Array) -> float | None:
    ends = np.flatnonzero(ended)
    return float(reward[: ends[-1] + 1].sum(dtype=np.float64) / len(ends)) if len(ends) else None
