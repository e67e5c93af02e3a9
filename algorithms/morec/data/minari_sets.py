"""Minari's datasets."""

import json
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym
import minari
import numpy as np

from ...common.environments import Array
from ...common.exits import BadInput, TrainingFailed
from ...common.locks import sole_writer
from .files import Dataset, from_arrays
from .tasks import Task, gymnasium_task

_ROOT_VARIABLE = "MINARI_DATASETS_PATH"


def is_on_disk(dataset_id: str) -> bool:
    return (_root() / dataset_id / "data").is_dir()


def load_minari(dataset_id: str) -> tuple[Task, Dataset]:
    """Return a Minari dataset and its task, after downloading the dataset if it is missing."""
    if not is_on_disk(dataset_id):
        with sole_writer(_root() / dataset_id):
            if not is_on_disk(dataset_id):
                _download(dataset_id)
    try:
        stored = minari.load_dataset(dataset_id)
        task = _task(dataset_id, stored.storage.metadata)
        episodes = [_episode_arrays(dataset_id, episode) for episode in stored.iterate_episodes()]
        arrays = {key: np.concatenate([e[key] for e in episodes]) for key in episodes[0]}
    except (OSError, ValueError, LookupError) as error:
        raise BadInput(
            f"Minari cannot read {_root() / dataset_id} ({error}). Delete it to download it again."
        ) from error
    del episodes
    return task, from_arrays(arrays, task, dataset_id)


def _root() -> Path:
    return Path(os.environ.get(_ROOT_VARIABLE) or "~/.minari/datasets").expanduser()


def _task(dataset_id: str, metadata: Mapping[str, Any]) -> Task:
    # Only the id and options are used: a stored entry point could name any function.
    spec = json.loads(metadata.get("eval_env_spec") or metadata.get("env_spec") or "{}")
    if spec.get("id") not in gym.registry:
        raise BadInput(
            f"{dataset_id} is evaluated in {spec.get('id', 'no environment')}, "
            "which is not one of Gymnasium's own."
        )
    options = {**spec["kwargs"], "max_episode_steps": spec["max_episode_steps"]}
    options.pop("render_mode", None)
    low = metadata.get("ref_min_score")
    high = metadata.get("ref_max_score")
    score_range = None
    if low is not None and high is not None:
        score_range = (low, high)
    return gymnasium_task(dataset_id, spec["id"], env_options=options, score_range=score_range)


def _episode_arrays(dataset_id: str, episode: Any) -> dict[str, Array]:
    if not isinstance(episode.observations, np.ndarray):
        raise BadInput(f"the observations of {dataset_id} are nested. SAC needs a vector.")
    arrays = {
        "observations": episode.observations[:-1],
        "next_observations": episode.observations[1:],
        "actions": episode.actions,
        "rewards": episode.rewards,
        "terminals": episode.terminations,
        "timeouts": episode.truncations,
    }
    return {key: np.asarray(array, dtype=np.float32) for key, array in arrays.items()}


def _download(dataset_id: str) -> None:
    """Download a dataset so that it appears whole or not at all.

    Minari writes in place, so it is pointed at another folder until the dataset is complete.
    """
    target = _root() / dataset_id
    staging = target.with_name(f".partial.{target.name}")
    shutil.rmtree(staging, ignore_errors=True)
    before = str(_root())
    os.environ[_ROOT_VARIABLE] = str(staging)
    try:
        minari.download_dataset(dataset_id)
        (staging / dataset_id).rename(target)
    except Exception as error:  # each of Minari's remotes raises its own kinds
        raise TrainingFailed(
            f"could not download the Minari dataset {dataset_id}: {error}\n"
            f"Run `minari download {dataset_id}` on a machine with a network, and copy its "
            f"folder to {target}\nOr train on a file of your own with --dataset."
        ) from error
    finally:
        os.environ[_ROOT_VARIABLE] = before
        shutil.rmtree(staging, ignore_errors=True)
