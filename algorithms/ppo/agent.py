"""PPO for a pack of seeds: acting, turning a rollout into targets, and the update."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..common.environments import Array
from ..common.graphs import Graphed, compiled
from ..common.normalization import Normalizer
from ..common.seeds import Dice, SeedAdam, stacked
from ..common.tasks import Task
from . import losses
from .config import PPOConfig
from .policies import ActorCritic, Sequences

_LOSS_NAMES = ("loss/policy", "loss/value", "train/entropy", "train/approx_kl")


class Rollout(NamedTuple):
    """T steps of N environments for each of S seeds, as arrays [S, N, T, ...].

    The observations are as the environments gave them, before any normalisation.
    """

    observation: Array
    started: Array
    action: Array
    reward: Array
    reached: Array
    terminated: Array
    ended: Array


class Batch(NamedTuple):
    """The fields of `Sequences`, followed by tensors [S, Q, L, ...] for their steps."""

    observation: Tensor
    started: Tensor
    memory: Tensor
    action: Tensor
    log_prob: Tensor
    advantage: Tensor
    value_target: Tensor


class Agent:
    """The actors and critics of a pack of S seeds, with their optimiser and normalisers."""

    def __init__(
        self, task: Task, config: PPOConfig, device: torch.device, seeds: Sequence[int]
    ) -> None:
        self._config = config
        self._device = device
        self._seeds = len(seeds)
        self.network = stacked(lambda members: ActorCritic(task, config, members), seeds).to(device)
        self.adam = SeedAdam(self.network, 1e-5, config.max_grad_norm)
        self._losses = compiled(self.losses, config.compile, device, unrolled=config.recurrent)
        # With --episodes, nearly every minibatch has a new size.
        self._update = Graphed(self._descend, device, config.cuda_graphs and not config.episodes)
        self._is_pixels = bool(task.brightest)
        self._observations = self._returns = None
        if config.normalize in ("both", "observations") and not self._is_pixels:
            self._observations = Normalizer(self._seeds, task.shape)
        if config.normalize in ("both", "rewards"):
            self._returns = Normalizer(self._seeds)
        self._discounted_return: Array | float = 0.0

    def blank_memory(self, copies: int) -> Tensor:
        """Return the GRU's initial state [S, copies, H]. Without --recurrent, H is 0."""
        units = self._config.memory_dim if self._config.recurrent else 0
        return torch.zeros(self._seeds, copies, units, device=self._device)

    @torch.no_grad()
    def act(
        self, observation: Array, started: Array, memory: Tensor, noise: Tensor | None
    ) -> tuple[Array, Tensor]:
        """Return the actions for observations [S, N, ...], and the memory after them.

        The actions are greedy if `noise` is None.
        """
        seen = Sequences(
            self._input(observation).unsqueeze(2), self.tensor(started[..., None]), memory
        )
        features, states = self.network.features(seen)
        action = self.network.head.act(self.network.actor(features), noise)
        if states is not None:
            memory = states.squeeze(2)
        return action.cpu().numpy(), memory

    def learn(
        self, rollout: Rollout, memory: Tensor, lr: float, dice: Dice
    ) -> list[dict[str, float]]:
        """Train on a rollout for --epochs passes, and return each seed's mean losses.

        `memory` is the GRU's state before the rollout.
        """
        batch = self.targets(rollout, memory)
        _, sequences, length = batch.advantage.shape
        # Minibatches are of even size, so that a remainder of a few rows never makes a step.
        rows = sequences * length
        minibatches = min(sequences, max(1, round(rows / (self._config.minibatch_size or rows))))
        members = torch.arange(self._seeds, device=self._device).unsqueeze(1)
        measured: list[Tensor] = []
        self.adam.lr.fill_(lr)
        for _ in range(self._config.epochs):
            order = self.tensor(dice.roll(lambda generator: generator.permutation(sequences)))
            parts = (field[members, order].tensor_split(minibatches, dim=1) for field in batch)
            for part in zip(*parts, strict=True):
                measured += self._update(*part)
        # The moments move only now, so a rollout is acted on and learned from under the same ones.
        if self._observations:
            self._observations.update(_rows(rollout.observation))
        means = torch.stack(measured).mean(0).T.tolist()
        return [dict(zip(_LOSS_NAMES, row, strict=True)) for row in means]

    def _descend(self, *minibatch: Tensor) -> tuple[Tensor]:
        loss, *figures = self._losses(Batch(*minibatch))
        self.adam.descend(loss)
        return (torch.stack(figures),)

    @torch.no_grad()
    def targets(self, rollout: Rollout, memory: Tensor) -> Batch:
        """Compute a rollout's advantages and value targets, and cut it into sequences."""
        config = self._config
        network = self.network
        grid = rollout.reward.shape
        observation, reached = (
            self._input(_rows(x)) for x in (rollout.observation, rollout.reached)
        )
        seen = Sequences(
            torch.unflatten(observation, 1, grid[1:]), self.tensor(rollout.started), memory
        )
        features, states = network.features(seen)
        if states is None:
            states = memory.new_zeros(*grid, 0)
        # A state that was reached is valued with the memory of the episode that reached it.
        going_on = torch.zeros_like(seen.started).view(self._seeds, -1, 1)
        after, _ = network.features(Sequences(reached.unsqueeze(2), going_on, states.flatten(1, 2)))
        value = network.value(features).view(grid)
        advantage = losses.gae(
            r_t=self.tensor(self._scaled_rewards(rollout)).float().mT,
            v_tm1=value.mT,
            v_t=network.value(after).view(grid).mT,
            terminated_t=self.tensor(rollout.terminated).mT,
            ended_t=self.tensor(rollout.ended).mT,
            gamma=config.gamma,
            lambda_=config.gae_lambda,
        ).mT
        action = self.tensor(rollout.action)
        log_prob, _ = network.head.log_prob_and_entropy(
            network.actor(features), action.flatten(1, 2)
        )

        longest = config.sequence_steps if config.recurrent else 1
        length = max(n for n in range(1, longest + 1) if grid[2] % n == 0)
        before = torch.cat([memory.unsqueeze(2), states[:, :, :-1]], dim=2)
        fields = (*seen[:2], before, action, log_prob.view(grid), advantage, advantage + value)
        batch = Batch(
            *(
                torch.unflatten(field, 2, (grid[2] // length, length)).flatten(1, 2)
                for field in fields
            )
        )
        return batch._replace(memory=batch.memory[:, :, 0])

    def losses(self, batch: Batch) -> tuple[Tensor, ...]:
        """Return the total loss to minimise, followed by each of `_LOSS_NAMES` [S].

        loss = policy + value_coef value - entropy_coef entropy, summed over seeds
        """
        config = self._config
        network = self.network
        features, _ = network.features(Sequences(*batch[:3]))
        log_prob, entropies = network.head.log_prob_and_entropy(
            network.actor(features), batch.action.flatten(1, 2)
        )
        log_ratio = log_prob - batch.log_prob.flatten(1)
        advantage = losses.standardize(batch.advantage.flatten(1))
        policy = losses.clipped_policy_loss(log_ratio, advantage, config.clip)
        value = losses.value_loss(network.value(features), batch.value_target.flatten(1))
        entropy = entropies.mean(-1)
        loss = torch.add(policy, value, alpha=config.value_coef)
        if config.entropy_coef:
            loss = loss - config.entropy_coef * entropy
        kl = losses.approximate_kl(log_ratio.detach())
        return loss.sum(), policy.detach(), value.detach(), entropy.detach(), kl

    def tensor(self, array: Array) -> Tensor:
        """Return the array as a tensor on the agent's device."""
        return torch.as_tensor(array, device=self._device)

    def state_of(self, member: int) -> dict[str, Any]:
        return {name: part.state_of(member) for name, part in self._parts().items()}

    def load_states(self, states: Sequence[dict[str, Any]]) -> None:
        for name, part in self._parts().items():
            part.load_states([state[name] for state in states])

    def _parts(self) -> dict[str, SeedAdam | Normalizer]:
        parts = {"observations": self._observations, "returns": self._returns}
        return {"learner": self.adam} | {name: part for name, part in parts.items() if part}

    def _scaled_rewards(self, rollout: Rollout) -> Array:
        """Return the rewards, divided by the running deviation of the discounted return."""
        if not self._returns:
            return rollout.reward
        discounted = np.empty_like(rollout.reward)
        for t in range(discounted.shape[2]):
            discounted[..., t] = (
                self._config.gamma * self._discounted_return + rollout.reward[..., t]
            )
            self._discounted_return = discounted[..., t] * ~rollout.ended[..., t]
        self._returns.update(_rows(discounted))
        return self._returns.scale(_rows(rollout.reward)).reshape(discounted.shape)

    def _input(self, observation: Array) -> Tensor:
        if self._observations:
            observation = self._observations.standardize(observation)
        if not self._is_pixels:
            observation = observation.astype(np.float32)
        return self.tensor(observation)


def _rows(array: Array) -> Array:
    """Reshape [S, N, T, ...] to [S, N * T, ...]."""
    return array.reshape(len(array), -1, *array.shape[3:])
