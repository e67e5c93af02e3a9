"""Finding a published dataset's file, and downloading it if it is missing."""

import os
from pathlib import Path

import pooch

from ...common.exits import BadInput, TrainingFailed
from ...common.locks import sole_writer
from ...common.progress import say
from ...common.storage import atomic_path
from .files import read_file
from .tasks import Task

_SILENCE_SECONDS = 30


def published_file(task: Task, url: str, mirror: str | None) -> Path:
    """Return the path of a published dataset's file, after downloading it if it is missing."""
    name = url.rpartition("/")[2]
    path = _folder(neorl=name.endswith(".npz")) / name
    if not path.exists():
        with sole_writer(path):
            if not path.exists():
                if mirror:
                    url = f"{mirror.rstrip('/')}/{name}"
                _download(url, path, task)
    return path


def _folder(neorl: bool) -> Path:
    folder = (neorl and os.environ.get("NEORL_DATASET_DIR")) or os.environ.get("D4RL_DATASET_DIR")
    return Path(folder or "~/.d4rl/datasets").expanduser().absolute()


def _download(url: str, path: Path, task: Task) -> None:
    say(f"Downloading {url} to {path}")
    try:
        with atomic_path(path) as partial:
            pooch.HTTPDownloader(progressbar=True, timeout=_SILENCE_SECONDS)(url, partial, None)
            read_file(partial, task)  # a proxy's login page also comes with status 200
    except (OSError, BadInput) as error:  # those of `requests` are OSErrors too
        cause = str(error)
        if isinstance(error, BadInput):
            cause = "what came is not that dataset"
        raise TrainingFailed(
            f"could not download {path.name}: {cause}\n"
            f"Fetch {url} on a machine that can reach it, and put it at {path}\n"
            "Or record data of your own, and train on it with --dataset:\n"
            f"  python -m gen_sweep.algorithms.morec.collect --task {task.env_id} --kind medium"
        ) from error
