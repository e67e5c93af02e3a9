"""Opening a finished MOREC job's data, models and policy."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import torch

from gen_sweep.algorithms.common.buffers import Transitions
from gen_sweep.algorithms.morec.collecting.policies import load_actor
from gen_sweep.algorithms.morec.config import MorecConfig
from gen_sweep.algorithms.morec.data.loading import load
from gen_sweep.algorithms.morec.data.tasks import Task
from gen_sweep.algorithms.morec.model.dynamics import Dynamics
from gen_sweep.algorithms.morec.model.reward import DynamicsReward
from gen_sweep.algorithms.morec.model.stages import fingerprint, obtain_models
from gen_sweep.algorithms.morec.sac import Actor


class Job(NamedTuple):
    config: MorecConfig
    task: Task
    data: Transitions
    dynamics: Dynamics
    reward: DynamicsReward
    actor: Actor


def open_job(folder: Path, **changes: Any) -> Job:
    settings = json.loads((folder / "config.json").read_text()) | changes
    for name, value in settings.items():
        if isinstance(value, list):
            settings[name] = tuple(value)
        elif value and (name == "dataset" or name.endswith("_path")):
            settings[name] = Path(value)
    config = MorecConfig(**settings)
    task, dataset = load(config)
    data = dataset.transitions
    dynamics, reward, _ = obtain_models(
        config, data, fingerprint(data), folder, torch.device("cpu")
    )
    if reward is None:
        raise SystemExit(f"{folder} was trained without --use_dynamics_reward.")
    actor = load_actor(folder / "checkpoint.pt", task.make_env())
    return Job(config, task, data, dynamics, reward, actor)
