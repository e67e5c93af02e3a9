"""DQN for a pack of seeds: the networks, acting, and the update."""

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor, nn

from ..common.environments import Array
from ..common.exits import BadInput
from ..common.graphs import Graphed, compiled
from ..common.networks import StackedConvolutions, StackedMLP
from ..common.seeds import SeedAdam, joined_states, stacked, state_of_member
from ..common.tasks import Task
from . import losses
from .config import DQNConfig
from .replay import Sample


class Batch(NamedTuple):
    """The transitions of one update, as [S, B, ...] for S seeds and B rows."""

    s_tm1: Tensor
    a_tm1: Tensor
    r_t: Tensor
    discount_t: Tensor
    s_t: Tensor
    q_t: Tensor
    """The target network's action values at `s_t`."""


class Figures(NamedTuple):
    """The loss [S], Q-values [S, B] and targets [S, B] of one update, still on the device."""

    loss: Tensor
    q: Tensor
    target: Tensor


def discrete_actions(config: DQNConfig, task: Task) -> gym.spaces.Discrete[Any]:
    """Return the task's action space, or raise BadInput if it is not Discrete."""
    if not isinstance(task.actions, gym.spaces.Discrete):
        raise BadInput(f"DQN takes Discrete actions, but {config.task} has {task.actions}.")
    return task.actions


class QNetwork(nn.Module):
    """A Q-network for each seed: convolutions if the task has images, and then a perceptron."""

    def __init__(self, task: Task, config: DQNConfig, seeds: int) -> None:
        super().__init__()
        self._dueling = config.dueling
        self.eyes = None
        features = task.shape[0]
        if task.brightest:
            self.eyes = StackedConvolutions(seeds, task.shape, task.brightest)
            features = self.eyes.outputs
        outputs = int(discrete_actions(config, task).n)
        if config.dueling:
            outputs += 1  # for the state's value
        self.layers = StackedMLP(seeds, [features, *config.hidden_dims, outputs], torch.relu_)

    def forward(self, observation: Tensor) -> Tensor:
        """Return the action values [S, B, A] of observations [S, B, ...]."""
        if self.eyes:
            features = self.eyes(observation)
        else:
            features = observation.float()
        outputs = self.layers.forward(features)
        if self._dueling:
            return losses.dueling_q(outputs)
        return outputs

    if TYPE_CHECKING:
        __call__ = forward


class Agent:
    """The online and target networks of a pack of S seeds, and their optimiser."""

    def __init__(
        self, task: Task, config: DQNConfig, device: torch.device, seeds: Sequence[int]
    ) -> None:
        self._config = config
        self._device = device
        self._seeds = len(seeds)
        self._actions = int(discrete_actions(config, task).n)
        self.online = stacked(lambda members: QNetwork(task, config, members), seeds).to(device)
        self.target = copy.deepcopy(self.online).requires_grad_(False)
        self.adam = SeedAdam(self.online, 1e-8, config.max_grad_norm)
        self._losses = compiled(self.losses, config.compile, device)
        self._update = Graphed(self._descend, device, config.cuda_graphs)

    def act(self, observation: Array, epsilon: float, uniform: Array) -> Array:
        """Return epsilon-greedy actions for observations [S * N, ...].

        `uniform` holds a draw from 0 to 1 for each row. A draw below epsilon explores. Divided by
        epsilon it is uniform again, and so it also picks the random action.
        """
        explores = uniform < epsilon
        exploring = np.count_nonzero(explores)
        if exploring == len(explores):
            return (uniform * (self._actions / epsilon)).astype(int).clip(max=self._actions - 1)
        by_seed = observation.reshape(self._seeds, -1, *observation.shape[1:])
        action: Array = (
            self.online.forward(self._tensor(by_seed)).numpy(force=True).argmax(-1).ravel()
        )
        if exploring:
            action[explores] = self.act(observation, epsilon, uniform[explores])
        return action

    def update(self, sample: Sample, weight: Array | None, lr: float) -> list[Figures]:
        """Make an update for each `batch_size` rows of the sample, and return their figures.

        `weight` holds the importance weights of prioritised replay.
        """
        discount = np.float32(self._config.gamma) * ~sample.terminated
        arrays = [sample.observation, sample.action, sample.reward, discount, sample.reached]
        if weight is not None:
            arrays.append(weight.astype(np.float32))
        self.adam.lr.fill_(lr)
        loss, q, target = self._update(*map(torch.from_numpy, arrays))
        return [Figures(*figures) for figures in zip(loss, q, target, strict=True)]

    def _descend(self, *rows: Tensor) -> tuple[Tensor, ...]:
        """Make the updates in turn. The target network sees all their batches in one pass."""
        fields = rows[:5]
        weight = rows[5] if self._config.prioritized else None
        fields += (self.target(fields[-1]),)
        figures = []
        for part in zip(*(torch.split(x, self._config.batch_size, 1) for x in fields), strict=True):
            loss, *measured = self._losses(Batch(*part), weight)
            self.adam.descend(loss)
            figures.append(measured)
        return tuple(torch.stack(column) for column in zip(*figures, strict=True))

    def losses(self, batch: Batch, weight: Tensor | None) -> tuple[Tensor, ...]:
        """Return the sum of the seeds' losses, followed by the fields of `Figures`."""
        selector = None
        if self._config.double:
            with torch.no_grad():
                selector = self.online(batch.s_t)
        target = losses.q_targets(batch.r_t, batch.discount_t, batch.q_t, selector)
        q_tm1 = losses.taken(self.online(batch.s_tm1), batch.a_tm1)
        loss = losses.huber_loss(q_tm1, target, weight)
        return loss.sum(), loss.detach(), q_tm1.detach(), target

    def sync_target(self) -> None:
        self.target.load_state_dict(self.online.state_dict())

    def state_of(self, member: int) -> dict[str, Any]:
        target = state_of_member(self.target.state_dict(), member, self._seeds)
        return {"learner": self.adam.state_of(member), "target": target}

    def load_states(self, states: Sequence[dict[str, Any]]) -> None:
        self.adam.load_states([state["learner"] for state in states])
        self.target.load_state_dict(joined_states([state["target"] for state in states]))

    def _tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self._device)
