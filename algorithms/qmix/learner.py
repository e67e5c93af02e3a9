"""The networks, their targets, and one update."""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..common.graphs import adam
from ..common.storage import load_states, states_of
from .agents import Agents, Values
from .config import QMIXConfig
from .losses import lambda_returns
from .mixers import Hypernetworks
from .replay import Batch
from .teams.interface import Spec

FIGURE_NAMES = ("loss/td", "loss/tasks", "train/q", "train/grad_norm")


class Losses(NamedTuple):
    """The mean squared TD errors of a batch, and the mean Q-value that they were taken at."""

    team: Tensor
    tasks: Tensor
    """The error of the tasks' own mixers, which is 0 without decomposition."""
    q: Tensor


class Model(nn.Module):
    """The agents' network and, under QMIX, a mixer for each task."""

    def __init__(self, config: QMIXConfig, spec: Spec, tasks: int) -> None:
        super().__init__()
        self._summed = config.mixer == "vdn"
        self.agents = Agents(spec, config.rnn_hidden_dim, tasks, config.decomposition)
        self.mixers = None
        if config.mixer == "qmix":
            self.mixers = Hypernetworks(spec, tasks, config.mixing_dim, config.hypernet_dim)

    def mix(self, utility: Tensor, state: Tensor) -> Tensor:
        """Mix utilities [R, N, K] into tasks' values [R, K], or under IQL into agents' [R, N]."""
        if self.mixers:
            return self.mixers.mixing(state)(utility)
        if self._summed:
            return utility.sum(dim=1)
        return utility.squeeze(2)


class Objective(nn.Module):
    """The losses as a module, so that `torch.vmap` can run it with each seed's weights."""

    def __init__(self, config: QMIXConfig, model: Model) -> None:
        super().__init__()
        self._config = config
        self.model = model
        self.target = copy.deepcopy(model).requires_grad_(False)

    def forward(self, batch: Batch) -> Losses:
        """Return the scalar losses, given each task k's mixed value Q_k and target G_k [R, K].

            team = mean((sum_k Q_k - sum_k G_k)^2)
            tasks = mean(sum_k (Q_k - G_k)^2)

        Under IQL, `team` is the mean of each agent's own squared error.
        """
        rows = batch.rows
        reached = slice(batch.sizes[0], None)
        inputs = self.model.agents.inputs(rows.observation, rows.last_action)
        values = self.model.agents.replay(inputs, batch)
        target = self.targets(batch, inputs, values)
        taken = Values(values.preference, values.utility.index_select(0, batch.acted))
        utility = taken.of(rows.last_action[reached].long())
        state = rows.state.index_select(0, batch.acted)

        def mean(values: Tensor) -> Tensor:
            if batch.real is None:
                return values.mean()
            return (values * batch.real).mean() / batch.real.mean()

        if self._config.decomposition == "none":
            q = self.model.mix(utility, state)
            return Losses(mean((q - target).square()), q.new_zeros(()), mean(q))

        # The team's error trains only the agents, and each task's error only its mixer.
        assert self.model.mixers is not None
        mixing = self.model.mixers.mixing(state)
        q = mixing.detach()(utility).sum(dim=1, keepdim=True)
        team_error = (q - target.sum(dim=1, keepdim=True)).square()
        task_errors = (mixing(utility.detach()) - target).square().sum(dim=1, keepdim=True)
        return Losses(mean(team_error), mean(task_errors), mean(q))

    @torch.no_grad()
    def targets(self, batch: Batch, inputs: Tensor, live: Values) -> Tensor:
        """Return the TD(lambda) targets of the batch's steps, valued by the target networks.

        `live` holds the online network's values, which choose the actions with --double_q.
        """
        config = self._config
        rows = batch.rows
        reached = slice(batch.sizes[0], None)
        frozen = self.target.agents.replay(inputs, batch)
        selector = live if config.double_q else frozen
        best = selector.greedy(rows.available)
        v_t = self.target.mix(frozen.of(best)[reached], rows.state[reached])
        r_t = config.reward_scale * rows.reward[reached]
        return lambda_returns(
            r_t,
            v_t,
            rows.terminated[reached],
            batch.sizes[1:],
            config.gamma,
            config.td_lambda,
            batch.real,
        )


class Learner:
    """One seed's online and target networks, and their optimiser."""

    def __init__(self, config: QMIXConfig, spec: Spec, tasks: int, device: torch.device) -> None:
        self._config = config
        self.objective = Objective(config, Model(config, spec, tasks)).to(device)
        self.model = self.objective.model
        self.target = self.objective.target
        self._weights = weights = list(self.model.parameters())
        self._optimizer: torch.optim.Optimizer
        if config.optimizer == "adam":
            self._optimizer = adam(weights, config.lr, device)
        else:
            self._optimizer = torch.optim.RMSprop(
                weights, config.lr, eps=1e-5, foreach=True, capturable=device.type == "cuda"
            )

    def losses(self, batch: Batch) -> Losses:
        return self.objective.forward(batch)

    def update(self, batch: Batch) -> Tensor:
        """Take one gradient step on the batch, and return `FIGURE_NAMES`, still on the device."""
        self.clear_gradients()
        losses = self.losses(batch)
        torch.autograd.backward(losses.team + losses.tasks)
        return self.step(torch.stack(losses).detach())

    def clear_gradients(self) -> None:
        """Clear the gradients, since a backward pass adds to whatever the last one left."""
        self._optimizer.zero_grad()

    def step(self, losses: Tensor) -> Tensor:
        """Apply the gradients that these losses left. Return `FIGURE_NAMES`, on the device."""
        norm = nn.utils.clip_grad_norm_(self._weights, self._config.max_grad_norm, foreach=True)
        self._optimizer.step()
        return torch.cat([losses, norm.unsqueeze(0)])

    @contextlib.contextmanager
    def left_unchanged(self) -> Iterator[None]:
        """Undo the block's steps. That is done in place, so a CUDA graph sees the old values."""
        before = {tensor: tensor.detach().clone() for tensor in self._stepped_tensors()}
        yield
        for tensor in self._stepped_tensors():
            if tensor in before:
                tensor.detach().copy_(before[tensor])
            else:  # the optimiser's first step made it, and both optimisers start from zeros
                tensor.zero_()

    def _stepped_tensors(self) -> list[Tensor]:
        states = self._optimizer.state.values()
        return [*self._weights, *(tensor for state in states for tensor in state.values())]

    def sync_target(self) -> None:
        self.target.load_state_dict(self.model.state_dict())

    def state_dict(self) -> dict[str, Any]:
        return states_of(self._parts())

    def load_state_dict(self, state: dict[str, Any]) -> None:
        load_states(self._parts(), state)

    def _parts(self) -> dict[str, nn.Module | torch.optim.Optimizer]:
        return {"model": self.model, "target": self.target, "optimizer": self._optimizer}
