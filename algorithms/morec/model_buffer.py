"""One seed's buffer of model transitions, and the rounds of rollouts that fill it."""

from typing import Any

import torch

from ..common.buffers import Ring, Transitions
from ..common.environments import derived_seed
from ..common.stopping import StopRequest
from .config import MorecConfig
from .data.tasks import Task
from .early_ends import EarlyEnds
from .model.distillation import DistilledReward
from .model.stages import Models
from .oracle import Oracle
from .rollouts import Policy, Round, Scorer, Simulator

_ROLLOUT_STREAM, _STUDENT_STREAM = 6, 7


class ModelBuffer:
    """One seed's buffer of model transitions, with the simulators that fill it."""

    def __init__(
        self,
        config: MorecConfig,
        task: Task,
        data: Transitions,
        models: Models,
        policy: Policy,
        oracle: Oracle | None = None,
    ) -> None:
        self._config = config
        self._data = data
        self.dynamics = models.dynamics
        device = data.rows.device
        reward = models.reward
        capacity = config.rollout_batch_size * config.rollout_length * config.model_retain_epochs
        self.ring = Ring(capacity, data.rows.shape[1:], device)
        self.metrics: dict[str, float] = {}
        """The metrics of the latest round of rollouts."""
        self._filled_at = -1
        self._early_ends = None
        if reward:
            self._early_ends = EarlyEnds(config, models.metrics)

        def simulator(score: Scorer | None, graphs: bool) -> Simulator:
            return Simulator(task, self.dynamics, policy, score, config, graphs, oracle)

        self._student = None
        if reward and config.distill_dynamics_reward:
            torch.manual_seed(derived_seed(config.seed, _STUDENT_STREAM))
            candidates = len(self.dynamics.elites) * config.resample_num_in_transition
            self._student = DistilledReward(reward, candidates, device, config.cuda_graphs)
            self._distilled = simulator(self._student, config.cuda_graphs)
        # A graph lives on one device, and is not worth its memory for the first round alone.
        is_here = not reward or reward.levels.device == device
        self._exact = simulator(reward, config.cuda_graphs and is_here and not self._student)

    def round_due(self, step: int) -> bool:
        """Return whether it is time for a round of rollouts, or the buffer is empty."""
        is_time = step % self._config.rollout_freq == 0 and step != self._filled_at
        return is_time or not len(self.ring)

    def roll_out(self, step: int, stop: StopRequest) -> Round | None:
        """Add a round of rollouts and return it. If stopped first, change nothing."""
        torch.manual_seed(derived_seed(self._config.seed, _ROLLOUT_STREAM, step))
        simulator = self._exact
        if self._student and self._student.is_fitted:
            simulator = self._distilled
        played = simulator.play(
            self._data.sample(self._config.rollout_batch_size).observation, stop
        )
        if played is None:
            return None
        self.ring.add(played.transitions.rows)
        self.metrics = played.metrics
        self._filled_at = step
        if self._student and len(played.transitions):
            lessons = played.transitions.sample(self._student.lessons(len(played.transitions)))
            deltas = simulator.candidates(lessons.state_action)[0] - lessons.observation[:, None]
            self.metrics |= self._student.refit(lessons.state_action, deltas)
        if self._early_ends:
            self._early_ends.review(self.metrics)
        return played

    def state_dict(self) -> dict[str, Any]:
        return {
            "student": self._student and self._student.state_dict(),
            "model_buffer": self.ring.state_dict(),
            "round_metrics": self.metrics,
            "filled_at": self._filled_at,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.metrics = state["round_metrics"]
        self._filled_at = state["filled_at"]
        self.ring.load_state_dict(state["model_buffer"])
        if self._student and state["student"]:
            self._student.load_state_dict(state["student"])
