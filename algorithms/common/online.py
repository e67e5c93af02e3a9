"""What PPO and DQN share: seeds that step copies of one Gymnasium task side by side."""

import itertools
import statistics
from collections.abc import Sequence
from fractions import Fraction
from typing import ClassVar, TypeVar

import torch

from .config import OnlineConfig
from .devices import choose_device
from .loop import Metrics, Position, Seed, State, Trainer, Training
from .tasks import Task

Config = TypeVar("Config", bound=OnlineConfig)

_FEWEST_WEIGHTS_FOR_A_GPU = 250_000


class OnlineTraining(Training):
    """The training and evaluation environments of a pack whose seeds are all at one step."""

    def __init__(
        self,
        config: OnlineConfig,
        task: Task,
        device: torch.device,
        seeds: list[int],
        states: list[State],
    ) -> None:
        """Make the environments. `states` holds the seeds' checkpoints, or is empty if new."""
        self._task = task
        self._seeds = seeds
        self.total = config.length
        self.evaluation_interval = Fraction(self.total, config.evaluations)
        self.step = states[0]["step"] if states else 0
        self._envs = task.for_training(seeds, config.copies, self.step)
        self._tests = task.for_evaluation(seeds, config.eval_episodes)

    def position(self, member: int) -> Position:
        return Position(self.step, self.step)

    def _mean_returns(self) -> list[Metrics]:
        """Return each seed's mean return over the episodes that ended since the last call."""
        metrics: list[Metrics] = []
        for returns in self._envs.take_returns(len(self._seeds)):
            if returns:
                metrics.append({"train/return": statistics.fmean(returns)})
            else:
                metrics.append({})
        return metrics


class OnlineTrainer(Trainer[Config]):
    """Chooses the device and the threads for a Gymnasium task, and starts `training` on it."""

    training: ClassVar[type[OnlineTraining]]

    def __init__(self, config: Config, seeds: int) -> None:
        self._config = config
        self.task = Task(config)
        sizes = itertools.pairwise((self.task.shape[0], *config.widest_layers))
        is_large = sum(a * b for a, b in sizes) >= _FEWEST_WEIGHTS_FOR_A_GPU
        has_pixels = bool(self.task.brightest)
        self.device = choose_device(config.device, needs_gpu=has_pixels or is_large)
        # Without convolutions, threads mostly wait for each other, and on a busy machine for long.
        default_threads = None if has_pixels else 1
        self.threads = config.threads or default_threads

    def start(self, seeds: Sequence[Seed[Config]]) -> Training:
        numbers = [seed.job.config.seed for seed in seeds]
        states = [seed.checkpoint for seed in seeds if seed.checkpoint]
        return self.training(self._config, self.task, self.device, numbers, states)
