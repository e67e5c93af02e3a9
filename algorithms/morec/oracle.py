"""The oracle: it asks the real environment which of a step's candidates is nearest the truth.

No offline method can do this. It shows how much a perfect choice of transitions would be worth.
"""

import math
from typing import Any

import mujoco
import numpy as np
import torch
from mujoco import rollout
from torch import Tensor

from ..common.buffers import Transitions
from ..common.environments import Array
from ..common.exits import BadInput
from .data.tasks import Task, silent_mujoco

# The bodies whose observation is their whole state, but for the x position.
_RESTORABLE_BODIES = ("HalfCheetah", "Hopper", "Walker2d", "InvertedPendulum")
# Hopper and Walker2d show no velocity beyond this.
_SHOWN_SPEED = {"Hopper": 10.0, "Walker2d": 10.0}
_CHECKED_ROWS = 200


class Oracle:
    """Measures a candidate's error against the step that the real environment takes."""

    def __init__(self, task: Task, data: Transitions) -> None:
        self._env: Any = task.make_env().unwrapped
        self._has_own_rule = hasattr(self._env, "next_observations")
        if not self._has_own_rule and task.body not in _RESTORABLE_BODIES:
            raise BadInput(
                f"--transition_choice oracle cannot set {task.env_id} to a given observation. It "
                f"works for {', '.join(_RESTORABLE_BODIES)}, and for an environment that has a "
                "method next_observations(observations, actions)."
            )
        self._shown_speed = _SHOWN_SPEED.get(task.body, np.inf)
        # In raw units, the few largest velocities would decide every choice.
        deviation = data.delta.std(dim=0)
        self._unit = torch.where(deviation > 1e-6, deviation, 1)
        self._check_against(data[:: math.ceil(len(data) / _CHECKED_ROWS)], task)

    def errors(self, state_action: Tensor, deltas: Tensor) -> Tensor:
        """Return the error [B, K] of each candidate for s' - s [B, K, S], given (s, a) [B, S + A].

        The error is the root mean square over columns, in deviations of the data's own s' - s.
        """
        rows = state_action.cpu().double().numpy()
        observations, actions = np.split(rows, [deltas.shape[2]], axis=1)
        true_delta = self._next_observations(observations, actions) - observations
        target = torch.from_numpy(true_delta).float().to(deltas.device)
        return ((deltas - target.unsqueeze(1)) / self._unit).square().mean(dim=2).sqrt()

    def sees_whole_state(self, observation: Tensor) -> Tensor:
        """Say for each row whether no velocity was clipped, so that its true step is known."""
        if self._shown_speed == np.inf:
            return torch.ones_like(observation[:, 0], dtype=torch.bool)
        velocities = observation[:, -self._env.model.nv :]
        return velocities.abs().amax(dim=1) < 0.99 * self._shown_speed

    def _check_against(self, real: Transitions, task: Task) -> None:
        """Refuse an environment that predicts the data no better than the data's mean step does."""
        error = self.errors(real.state_action, real.delta.unsqueeze(1)).median().item()
        if not error < 1:  # which is also true of NaN
            raise BadInput(
                f"the oracle cannot judge steps: {task.env_id} misses the data's own next "
                f"observations by {error:.2g} deviations. Check that the data is this "
                "environment's, and any next_observations method that it has."
            )

    def _next_observations(self, observations: Array, actions: Array) -> Array:
        if self._has_own_rule:
            answer = np.asarray(self._env.next_observations(observations.copy(), actions.copy()))
            if answer.shape != observations.shape:
                raise BadInput(
                    f"next_observations must return a row for each step, in the shape "
                    f"{observations.shape}, and it returned the shape {answer.shape}."
                )
            return answer
        model = self._env.model
        # MuJoCo's state is the time, the positions and the velocities. The physics does not
        # depend on the time or on the x position, so whichever is not observed stays 0.
        size = mujoco.mj_stateSize(model, mujoco.mjtState.mjSTATE_FULLPHYSICS)
        observed = slice(1 + model.nq + model.nv - observations.shape[1], 1 + model.nq + model.nv)
        states = np.zeros((len(observations), size))
        states[:, observed] = observations
        controls = np.repeat(actions[:, None], self._env.frame_skip, axis=1)
        with silent_mujoco():
            paths, _ = rollout.rollout(model, self._env.data, states, controls)
        reached: Array = paths[:, -1, observed]
        reached[:, -model.nv :] = reached[:, -model.nv :].clip(
            -self._shown_speed, self._shown_speed
        )
        return reached
