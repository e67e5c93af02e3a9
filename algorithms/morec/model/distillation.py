"""One small network that stands in for the snapshots when candidates are scored."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ...common.buffers import Ring
from ...common.graphs import Graphed, adam
from ...common.networks import in_chunks
from ...common.perceptron import Perceptron
from ...common.storage import load_states, states_of
from .reward import DynamicsReward

_HIDDEN_DIMS = (256, 128)
_KEPT_GROUPS = 100_000
_GROUPS_A_BATCH = 64
_RANKING_WEIGHT = 10.0
_PASSES = 6
# The groups that the snapshots score, for each step of a round, and at most.
_FIRST_LESSONS, _LATER_LESSONS, _MOST_LESSONS = 4, 1 / 64, 30_000
_FIRST_LR, _LATER_LR = 3e-3, 5e-4


class DistilledReward:
    """A small student network that learns to imitate the dynamics reward, its teacher.

    A group is the candidates for one (s, a). The teacher scores a few groups of every round,
    because the policy keeps moving and a student that was fitted once would go stale.
    """

    def __init__(
        self, teacher: DynamicsReward, candidates: int, device: torch.device, graphs: bool = False
    ) -> None:
        self._teacher = teacher
        self._features = teacher.features.to(device)
        inputs = len(teacher.features.mean)
        dtype = teacher.snapshots.inner_dtype
        self._student = Perceptron(1, [inputs, *_HIDDEN_DIMS, 1], "relu", dtype).to(device)
        self._adam = adam(self._student.parameters(), torch.zeros((), device=device), device)
        self._groups = Ring(_KEPT_GROUPS, (candidates, inputs + 1), device)
        """Each candidate's input, and then the teacher's score."""
        self._update = Graphed(self._descend, device, graphs)

    @property
    def is_fitted(self) -> bool:
        return len(self._groups) > 0

    @torch.no_grad()
    def __call__(self, state_action: Tensor, deltas: Tensor) -> Tensor:
        # As the true reward, never below 0, so that a threshold of 0 ends no rollout.
        return self._predict(self._inputs(state_action, deltas)).clamp(min=0)

    def lessons(self, steps: int) -> int:
        """Return how many groups to refit to after a round of this many steps."""
        part = _LATER_LESSONS if self.is_fitted else _FIRST_LESSONS
        return min(max(math.ceil(steps * part), _GROUPS_A_BATCH), _MOST_LESSONS)

    def refit(self, state_action: Tensor, deltas: Tensor) -> dict[str, float]:
        """Learn from these groups, and return how well the student did on them beforehand."""
        exact = self._teacher(state_action, deltas).unsqueeze(2)
        groups = torch.cat([self._inputs(state_action, deltas), exact], dim=2)
        groups = groups[groups.isfinite().flatten(1).all(dim=1)]
        if self.is_fitted:
            lr = _LATER_LR
            metrics = self._agreement(groups)
        else:
            lr = _FIRST_LR
            metrics = {}
        self._groups.add(groups)
        steps = math.ceil(_PASSES * len(groups) / _GROUPS_A_BATCH)
        for step in range(steps):
            self._adam.param_groups[0]["lr"].fill_(lr * (1 - step / steps))
            self._update(torch.randint(len(self._groups), (_GROUPS_A_BATCH,), device=exact.device))
        return metrics

    def _inputs(self, state_action: Tensor, deltas: Tensor) -> Tensor:
        x = self._features.of_candidates(state_action, deltas)
        return x * (1 + x.abs()).rsqrt()  # a rollout that strays gives huge features

    def _predict(self, x: Tensor) -> Tensor:
        return in_chunks(self._student, x.flatten(end_dim=1)).view(x.shape[:2])

    def _descend(self, rows: Tensor) -> tuple[()]:
        groups = self._groups.storage[rows]
        error = self._predict(groups[..., :-1]) - groups[..., -1]
        # The choice among candidates rests on their differences, which are small.
        relative = error - error.mean(dim=1, keepdim=True)
        zero = torch.zeros_like(error)
        loss = functional.smooth_l1_loss(error, zero, beta=0.05)
        loss = loss + _RANKING_WEIGHT * functional.smooth_l1_loss(relative, zero, beta=0.05)
        self._adam.zero_grad()
        torch.autograd.backward(loss)
        self._adam.step()
        return ()

    @torch.no_grad()
    def _agreement(self, groups: Tensor) -> dict[str, float]:
        exact = groups[..., -1]
        predicted = self._predict(groups[..., :-1])
        regret = exact.amax(dim=1) - exact.gather(1, predicted.argmax(dim=1, keepdim=True)).squeeze(
            1
        )
        return {
            "distill/same_candidate": (regret == 0).float().mean().item(),
            "distill/regret": regret.mean().item(),
            "distill/error": (predicted - exact).abs().mean().item(),
        }

    def state_dict(self) -> dict[str, Any]:
        return states_of(self._parts())

    def load_state_dict(self, state: dict[str, Any]) -> None:
        load_states(self._parts(), state)

    def _parts(self) -> dict[str, Perceptron | torch.optim.Optimizer | Ring]:
        return {"student": self._student, "adam": self._adam, "groups": self._groups}
