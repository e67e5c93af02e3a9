"""SAC on a mix of real and model transitions, and all the state that goes with it."""

import itertools
import math
from typing import Any

import torch

from ..common.buffers import Ring, Transitions
from ..common.run import require_finite
from ..common.stopping import StopRequest
from .config import MorecConfig
from .data.tasks import Task
from .mobile import bellman_inconsistency
from .model.distillation import DistilledReward
from .model.stages import Models
from .rollouts import Simulator, summarise
from .sac import LOSS_NAMES, SAC


class Learner:
    def __init__(self, config: MorecConfig, task: Task, data: Transitions, models: Models) -> None:
        self._config, self._data = config, data
        device = data.rows.device
        self.agent = SAC(task.make_env(), config, device, config.compile)
        self._student = None
        if models.reward and config.distill_dynamics_reward:
            candidates = len(models.dynamics.elites) * config.resample_num_in_transition
            self._student = DistilledReward(models.reward, candidates)
        self._simulator = Simulator(task, models.dynamics, self._student or models.reward, config)
        capacity = config.rollout_batch_size * config.rollout_length * config.model_retain_epochs
        self.model_buffer = Ring(capacity, data.rows.shape[1:], device)
        self._loss_sums = torch.zeros(len(LOSS_NAMES), device=device)
        self._round_metrics: dict[str, float] = {}
        self.step = 0

    def round_due(self) -> bool:
        return self.step % self._config.rollout_freq == 0 or not len(self.model_buffer)

    def roll_out(self, stop: StopRequest) -> bool:
        """Add a round of rollouts to the buffer. If stopped first, change nothing."""
        self.require_finite()
        starts = self._data.sample(self._config.rollout_batch_size).observation
        rollouts = self._simulator.rollouts(self.agent.actor, starts)
        steps = list(itertools.takewhile(lambda _: not stop, rollouts))
        if stop:
            return False
        self._round_metrics = summarise(steps, len(starts))
        require_finite(self._round_metrics, f"at update {self.step:,}")
        for step in steps:
            self.model_buffer.add(step.transitions.rows)
        if self._student:
            self._round_metrics |= self._student.refit()
        return True

    def update(self) -> None:
        config = self._config
        if self.step % config.step_per_epoch == 0:
            self._loss_sums.zero_()
            fraction = self.step // config.step_per_epoch / config.epoch
            decay = (1 + math.cos(math.pi * fraction)) / 2 if config.lr_scheduler else 1
            self.agent.set_actor_lr(config.actor_lr * decay)
        real = self._data.sample(int(config.batch_size * config.real_ratio))
        model_data = Transitions(self.model_buffer.rows, self._data.observation_size)
        imagined = model_data.sample(config.batch_size - len(real))
        penalty = None
        if config.algo_name == "mobile":
            penalty = torch.zeros(config.batch_size, device=real.rows.device)
            if len(imagined):
                penalty[len(real) :] = config.penalty_coef * bellman_inconsistency(
                    imagined, self._simulator.dynamics, self.agent, config.num_samples
                )
        self._loss_sums += self.agent.update(Transitions.join([real, imagined]), penalty)
        self.step += 1

    def epoch_metrics(self) -> dict[str, float]:
        means = (self._loss_sums / self._config.step_per_epoch).tolist()
        return dict(zip(LOSS_NAMES, means, strict=True)) | self._round_metrics

    def require_finite(self) -> None:
        checked = self.epoch_metrics() | {"a weight": self.agent.largest_weight()}
        require_finite(checked, f"by update {self.step:,}")

    def state_dict(self) -> dict[str, Any]:
        return {
            "step": self.step,
            "agent": self.agent.state_dict(),
            "student": self._student and self._student.state_dict(),
            "model_buffer": self.model_buffer.state_dict(),
            "loss_sums": self._loss_sums,
            "round_metrics": self._round_metrics,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.step, self._round_metrics = state["step"], state["round_metrics"]
        self.agent.load_state_dict(state["agent"])
        if self._student:
            self._student.load_state_dict(state["student"])
        self.model_buffer.load_state_dict(state["model_buffer"])
        self._loss_sums.copy_(state["loss_sums"])
