"""One small network that stands in for the snapshots when candidates are scored."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ...common.buffers import Ring
from ...common.networks import StackedMLP
from ...common.storage import load_states, states_of
from .reward import DynamicsReward

_HIDDEN_DIMS = (256, 128)
_LABELLED_PART = 1 / 32
_KEPT_GROUPS = 100_000
_GROUPS_A_BATCH = 64
_PASSES = 6
_FIRST_STEPS = 3000
_RANKING_WEIGHT = 10.0


class DistilledReward:
    """The snapshots score the first round, and then a few rollouts of each, as lessons.

    The policy keeps moving, so a student that was fitted once would go stale.
    """

    def __init__(self, teacher: DynamicsReward, candidates: int) -> None:
        self._teacher = teacher
        inputs, device = len(teacher.features.mean), teacher.levels.device
        dtype = teacher.snapshots.inner_dtype
        self._student = StackedMLP(1, [inputs, *_HIDDEN_DIMS, 1], torch.relu_, dtype).to(device)
        self._adam = torch.optim.Adam(self._student.parameters(), 1e-3, fused=True)
        # A group is the candidates of one (s, a): their features, then the teacher's score.
        self._groups = Ring(_KEPT_GROUPS, (candidates, inputs + 1), device)
        self._fresh: list[Tensor] = []

    @torch.no_grad()
    def __call__(self, state_action: Tensor, deltas: Tensor) -> Tensor:
        device = self._teacher.levels.device
        x = self._teacher.features.of_candidates(state_action.to(device), deltas.to(device))
        taught = math.ceil(len(x) * _LABELLED_PART) if len(self._groups) else len(x)
        exact = self._teacher.of_features(x[:taught])
        self._fresh.append(torch.cat([x[:taught], exact.unsqueeze(2)], dim=2))
        return torch.cat([exact, self._predict(x[taught:])]).to(deltas.device)

    def refit(self) -> dict[str, float]:
        """Learn from the round. Returns how the student did on it before that."""
        fresh = torch.cat(self._fresh)[-_KEPT_GROUPS:]
        fresh = fresh[fresh.isfinite().flatten(1).all(dim=1)]
        self._fresh.clear()
        first = not len(self._groups)
        metrics = {} if first else self._agreement(fresh)
        self._groups.add(fresh)
        steps = math.ceil(_PASSES * len(fresh) / _GROUPS_A_BATCH)
        steps = min(steps * 4, _FIRST_STEPS) if first else steps
        for step in range(steps):
            self._adam.param_groups[0]["lr"] = (3e-3 if first else 5e-4) * (1 - step / steps)
            rows = self._groups.rows
            self._update(rows[torch.randint(len(rows), (_GROUPS_A_BATCH,), device=rows.device)])
        return metrics

    def _predict(self, x: Tensor) -> Tensor:
        return self._student(x.flatten(end_dim=1).asinh()).view(x.shape[:2])

    def _update(self, groups: Tensor) -> None:
        error = self._predict(groups[..., :-1]) - groups[..., -1]
        # The choice among candidates rests on their differences, which are small.
        relative = error - error.mean(dim=1, keepdim=True)
        zero = torch.zeros_like(error)
        loss = functional.smooth_l1_loss(error, zero, beta=0.05)
        loss = loss + _RANKING_WEIGHT * functional.smooth_l1_loss(relative, zero, beta=0.05)
        self._adam.zero_grad()
        torch.autograd.backward(loss)
        self._adam.step()

    @torch.no_grad()
    def _agreement(self, groups: Tensor) -> dict[str, float]:
        exact = groups[..., -1]
        picked = self._predict(groups[..., :-1]).argmax(dim=1, keepdim=True)
        regret = exact.amax(dim=1) - exact.gather(1, picked).squeeze(1)
        return {
            "distill/same_candidate": (regret == 0).float().mean().item(),
            "distill/regret": regret.mean().item(),
        }

    def state_dict(self) -> dict[str, Any]:
        return states_of(self._parts())

    def load_state_dict(self, state: dict[str, Any]) -> None:
        load_states(self._parts(), state)

    def _parts(self) -> dict[str, StackedMLP | torch.optim.Optimizer | Ring]:
        return {"student": self._student, "adam": self._adam, "groups": self._groups}
