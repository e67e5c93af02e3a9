"""One PPO learner: acting, turning a rollout into targets, and the update."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..common.environments import Array, Env
from ..common.normalization import Normalizer
from . import losses
from .config import PPOConfig
from .policies import ActorCritic

_LOSS_NAMES = ("loss/policy", "loss/value", "train/entropy", "train/approx_kl")


class Rollout(NamedTuple):
    """Arrays of [T, N, ...], with observations as the environments gave them."""

    observation: Array
    action: Array
    reward: Array
    reached: Array
    terminated: Array
    ended: Array


class Batch(NamedTuple):
    """Tensors of [S, B, ...]."""

    observation: Tensor
    action: Tensor
    log_prob: Tensor
    advantage: Tensor
    value_target: Tensor


class Agent:
    def __init__(self, env: Env, config: PPOConfig, device: torch.device) -> None:
        (observation_size,) = env.observation_space.shape or ()
        self.config = config
        self.device = device
        self.network = ActorCritic(observation_size, env.action_space, config).to(device)
        self.optimizer = torch.optim.Adam(
            self.network.parameters(), config.lr, eps=1e-5, fused=True
        )
        self.observations = Normalizer((observation_size,))
        self.returns = Normalizer()
        self._discounted_return: Array | float = 0.0
        self._normalize_observations = config.normalize in ("both", "observations")

    @torch.no_grad()
    def act(self, observation: Array, deterministic: bool = False) -> Array:
        return self.network.act(self._network_input(observation), deterministic)[0].cpu().numpy()

    def greedy_action(self, observation: Array) -> Array:
        return self.network.head.for_env(self.act(observation, deterministic=True))

    def learn(self, rollout: Rollout, lr: float) -> dict[str, float]:
        batch = self._targets(rollout)
        for group in self.optimizer.param_groups:
            group["lr"] = lr
        rows = batch.advantage.shape[1]
        # Minibatches are of even size, so that a remainder of a few rows never makes a step.
        minibatches = max(1, round(rows / (self.config.minibatch_size or rows)))
        measured = []
        for _ in range(self.config.epochs):
            order = torch.randperm(rows, device=self.device)
            parts = (field[:, order].tensor_split(minibatches, dim=1) for field in batch)
            measured += [self._gradient_step(Batch(*part)) for part in zip(*parts, strict=True)]
        # The moments move only now, so a rollout is acted on and learned from under the same ones.
        if self._normalize_observations:
            self.observations.update(np.concatenate(rollout.observation))
        return dict(zip(_LOSS_NAMES, torch.stack(measured).mean((0, 2)).tolist(), strict=True))

    @torch.no_grad()
    def _targets(self, rollout: Rollout) -> Batch:
        grid = (1, *rollout.reward.shape)
        observation = self._network_input(np.concatenate(rollout.observation))
        action = self._tensor(np.concatenate(rollout.action))
        value = self.network.value(observation)
        advantage = losses.gae(
            r_t=self._tensor(self._scaled_rewards(rollout)).float(),
            v_tm1=value.view(grid),
            v_t=self.network.value(self._network_input(np.concatenate(rollout.reached))).view(grid),
            terminated_t=self._tensor(rollout.terminated),
            ended_t=self._tensor(rollout.ended),
            gamma=self.config.gamma,
            lambda_=self.config.gae_lambda,
        ).flatten(1)
        log_prob, _ = self.network.log_prob_and_entropy(observation, action)
        return Batch(observation, action, log_prob, advantage, advantage + value)

    def _scaled_rewards(self, rollout: Rollout) -> Array:
        """Rewards over the running deviation of the discounted return."""
        if self.config.normalize not in ("both", "rewards"):
            return rollout.reward
        discounted = np.empty_like(rollout.reward)
        for t, (reward, ended) in enumerate(zip(rollout.reward, rollout.ended, strict=True)):
            discounted[t] = self.config.gamma * self._discounted_return + reward
            self._discounted_return = discounted[t] * ~ended
        self.returns.update(discounted.ravel())
        return self.returns.scale(rollout.reward)

    def _gradient_step(self, batch: Batch) -> Tensor:
        config = self.config
        log_prob, entropies = self.network.log_prob_and_entropy(batch.observation, batch.action)
        log_ratio = log_prob - batch.log_prob
        advantage = losses.standardize(batch.advantage)
        policy = losses.clipped_policy_loss(log_ratio, advantage, config.clip)
        value = losses.value_loss(self.network.value(batch.observation), batch.value_target)
        entropy = entropies.mean(-1)
        self.optimizer.zero_grad()
        loss = policy + config.value_coef * value - config.entropy_coef * entropy
        torch.autograd.backward(loss.sum())
        if config.max_grad_norm:
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), config.max_grad_norm)
        self.optimizer.step()
        with torch.no_grad():
            return torch.stack([policy, value, entropy, losses.approximate_kl(log_ratio)])

    def _network_input(self, observation: Array) -> Tensor:
        if self._normalize_observations:
            observation = self.observations.standardize(observation)
        return self._tensor(observation.astype(np.float32))

    def _tensor(self, array: Array) -> Tensor:
        return torch.as_tensor(array[None], device=self.device)

    def _parts(self) -> dict[str, Any]:
        return {
            "network": self.network,
            "optimizer": self.optimizer,
            "observations": self.observations,
            "returns": self.returns,
        }

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._parts().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._parts().items():
            part.load_state_dict(state[name])
