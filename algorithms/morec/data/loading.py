"""From the flags to a task and its dataset."""

import difflib
import re
from pathlib import Path

import gymnasium as gym

from ...common.exits import BadInput
from ...common.locks import sole_writer
from ..config import OfflineConfig
from .download import published_file
from .files import Dataset, read_file
from .minari_sets import is_on_disk, load_minari
from .recording import Recorder, check_new_name
from .tasks import PUBLISHED, Task, gymnasium_task

_MINARI_ID = re.compile(r"([\w-]+/)*[\w-]+-v\d+")


def load(config: OfflineConfig) -> tuple[Task, Dataset]:
    """Return the task and its dataset, which comes from --dataset, D4RL, NeoRL or Minari."""
    name = config.task
    task = PUBLISHED.get(name) or gymnasium_task(name)
    if config.dataset:
        path = config.dataset.expanduser()
        if config.collect_random and not path.exists():
            _collect_random(task, path, config.collect_random)
        if not path.is_file():
            raise BadInput(f"--dataset: there is no file {path.absolute()}.")
        return task, read_file(path, task)
    if task.url:
        return task, read_file(published_file(task, task.url, config.dataset_mirror), task)
    if name in gym.registry:
        raise BadInput(
            f"{name} is an environment, with no data of its own. Add --dataset FILE. To make one: "
            f"python -m gen_sweep.algorithms.morec.collect --task {name}"
        )
    if _MINARI_ID.fullmatch(name) and ("/" in name or is_on_disk(name)):
        return load_minari(name)
    near = difflib.get_close_matches(name, PUBLISHED, n=1)
    if near:
        hint = f"Did you mean {near[0]!r}?"
    else:
        hint = f"Choose from: {', '.join(PUBLISHED)}."
    raise BadInput(f"--task {name!r} is no D4RL or NeoRL name, and no Minari id. {hint}")


def _collect_random(task: Task, path: Path, steps: int) -> None:
    check_new_name(path)
    with sole_writer(path):
        if not path.exists():
            recorder = Recorder(task, steps, seed=0)  # the same file, whichever job comes first
            recorder.fill(recorder.random_action)
            recorder.save(path, {"kind": "random", "seed": 0})
