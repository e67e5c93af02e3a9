"""Splitting the team's reward among tasks, each a group of enemies."""

from typing import NamedTuple

import numpy as np

from ..common.environments import Array
from ..common.exits import BadInput
from .config import QMIXConfig
from .teams.interface import Result, Spec


class Tasks(NamedTuple):
    """A grouping of the targets, such as enemies, into K tasks."""

    membership: Array
    """[targets, K], with a 1 where a target belongs to a task."""

    @property
    def number(self) -> int:
        return int(self.membership.shape[1])

    def rewards(self, result: Result) -> Array:
        """Return each task's reward [E, K]: its damage and kills, and an even part of the rest."""
        credited = result.credit @ self.membership
        shared = result.reward + result.hint - credited.sum(axis=1)
        rewards: Array = credited + shared[:, None] / self.number
        return rewards


def make_tasks(config: QMIXConfig, spec: Spec) -> Tasks:
    """Group the targets as --task_groups says. Without --decomposition there is one task."""
    if config.decomposition == "none":
        return Tasks(np.zeros((spec.targets, 1)))
    if not spec.targets:
        raise BadInput("--decomposition needs a smac, smaclite or smax task, or matrix/dependency.")
    if config.task_groups == "unit_type":
        if spec.target_types is None:
            raise BadInput(f"{config.task} has no fixed unit types. Use another --task_groups.")
        task_of = np.unique(spec.target_types, return_inverse=True)[1]
    else:
        blocks = spec.targets
        if config.task_groups != "each":
            blocks = int(config.task_groups)
        if blocks > spec.targets:
            raise BadInput(f"--task_groups can be at most {spec.targets}, the number of enemies.")
        task_of = np.arange(spec.targets) * blocks // spec.targets
    return Tasks(np.eye(task_of.max() + 1)[task_of])
