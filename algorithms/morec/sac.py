"""Soft actor-critic, with stacked critics and no synchronisation in an update."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..common.buffers import Transitions
from ..common.compiling import compiled
from ..common.environments import Array, Env
from ..common.networks import StackedMLP
from ..common.storage import load_states, states_of
from .config import SACSettings

LOSS_NAMES = ("loss/critic", "loss/actor", "train/q", "train/entropy", "train/alpha")
_LOG_STD_RANGE = (-5.0, 2.0)


class Actor(nn.Module):
    """A Gaussian squashed by tanh, and stretched to the environment's action bounds."""

    centre: Tensor
    radius: Tensor

    def __init__(
        self, env: Env, hidden_dims: Sequence[int], inner_dtype: torch.dtype = torch.float32
    ) -> None:
        super().__init__()
        spaces: Any = env.observation_space, env.action_space
        low, high = torch.tensor(spaces[1].low).float(), torch.tensor(spaces[1].high).float()
        self.observation_size, self.action_size = spaces[0].shape[0], len(low)
        sizes = [self.observation_size, *hidden_dims, 2 * self.action_size]
        self.net = StackedMLP(1, sizes, torch.relu_, inner_dtype)
        self.register_buffer("centre", (high + low) / 2)
        self.register_buffer("radius", (high - low) / 2)

    def sample(self, observation: Tensor) -> tuple[Tensor, Tensor]:
        """Actions [B, A], and their log-density [B] before the stretch."""
        mean, log_std = self.net(observation).squeeze(0).chunk(2, dim=1)
        log_std = log_std.clamp(*_LOG_STD_RANGE)
        noise = torch.randn_like(mean)
        raw = torch.addcmul(mean, noise, log_std.exp())
        # log(1 - tanh(x)^2) = 2 (log 2 - x - softplus(-2x)), which stays finite for large x.
        squash = 2 * (raw + functional.softplus(-2 * raw))
        constant = -0.5 * noise.square() - math.log(4 * math.sqrt(2 * math.pi))
        return self._stretch(raw), (constant - log_std + squash).sum(dim=1)

    @torch.no_grad()
    def greedy(self, observations: Array) -> Array:
        observation = torch.as_tensor(observations, dtype=torch.float32, device=self.centre.device)
        return self._stretch(self.net(observation)[0, :, : self.action_size]).cpu().numpy()

    def _stretch(self, raw: Tensor) -> Tensor:
        return torch.addcmul(self.centre, self.radius, raw.tanh())


class SAC:
    def __init__(
        self, env: Env, settings: SACSettings, device: torch.device, compile: bool = False
    ) -> None:
        self.settings = settings
        dtype = getattr(torch, settings.precision)
        self.actor = Actor(env, settings.hidden_dims, dtype).to(device)
        sizes = [self.actor.observation_size + self.actor.action_size, *settings.hidden_dims, 1]
        self.critics = StackedMLP(settings.num_q_ensemble, sizes, torch.relu_, dtype).to(device)
        self.targets = copy.deepcopy(self.critics).requires_grad_(False)
        self.log_alpha = torch.zeros((), device=device, requires_grad=True)
        self._fixed_alpha = torch.tensor(settings.alpha, device=device)
        entropy = settings.target_entropy
        self._target_entropy = -self.actor.action_size if entropy is None else entropy

        self._actor_weights = list(self.actor.parameters())
        self._critic_weights: list[Tensor] = list(self.critics.parameters())
        self._target_weights: list[Tensor] = list(self.targets.parameters())
        self._critic_adam = torch.optim.Adam(self._critic_weights, settings.critic_lr, fused=True)
        self._actor_adam = torch.optim.Adam(self._actor_weights, settings.actor_lr, fused=True)
        self._actor_adam.add_param_group({"params": [self.log_alpha], "lr": settings.alpha_lr})
        self._critic_loss = compiled(self.critic_loss, compile)
        self._actor_loss = compiled(self.actor_loss, compile)

    def set_actor_lr(self, lr: float) -> None:
        self._actor_adam.param_groups[0]["lr"] = lr

    @torch.no_grad()
    def target_value(self, observation: Tensor) -> tuple[Tensor, Tensor]:
        """The smallest target Q of a sampled action, and that action's log-density. Both [B]."""
        action, log_prob = self.actor.sample(observation)
        return self.targets(torch.cat([observation, action], dim=1)).amin(dim=0)[:, 0], log_prob

    def update(self, batch: Transitions, penalty: Tensor | None = None) -> Tensor:
        """One step for critics, actor and alpha. Returns `LOSS_NAMES`, still on the device.

        With MOBILE's `penalty` [B], targets are lowered by it, and then held at 0 or more.
        """
        settings = self.settings
        alpha = self.log_alpha.detach().exp() if settings.auto_alpha else self._fixed_alpha

        (critic_loss,) = self._critic_loss(batch, penalty, alpha)
        _descend(self._critic_adam, critic_loss, self._critic_weights)
        actor_loss, q, entropy = self._actor_loss(batch.observation, alpha)
        if settings.auto_alpha:
            self.log_alpha.grad = entropy.detach() - self._target_entropy
        _descend(self._actor_adam, actor_loss, self._actor_weights)

        with torch.no_grad():
            self.log_alpha.clamp_(max=0)
            torch._foreach_lerp_(self._target_weights, self._critic_weights, settings.tau)
            return torch.stack([critic_loss, actor_loss, q, entropy, alpha])

    def critic_loss(
        self, batch: Transitions, penalty: Tensor | None, alpha: Tensor
    ) -> tuple[Tensor]:
        v_t, log_prob_t = self.target_value(batch.next_observation)
        if not self.settings.deterministic_backup:
            v_t -= alpha * log_prob_t
        target = batch.reward + self.settings.gamma * (1 - batch.terminal) * v_t
        if penalty is not None:
            target = (target - penalty).clamp(min=0)
        q_tm1 = self.critics(batch.state_action).squeeze(2)
        return (functional.mse_loss(q_tm1, target.expand_as(q_tm1)),)

    def actor_loss(self, observation: Tensor, alpha: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """With the mean Q and the entropy that it is made of."""
        action, log_prob = self.actor.sample(observation)
        q = self.critics(torch.cat([observation, action], dim=1)).amin(dim=0).mean()
        entropy = -log_prob.mean()
        return -alpha * entropy - q, q.detach(), entropy.detach()

    @torch.no_grad()
    def largest_weight(self) -> float:
        weights = [*self._actor_weights, *self._critic_weights]
        return torch.stack([weight.abs().max() for weight in weights]).max().item()

    def state_dict(self) -> dict[str, Any]:
        state = states_of(self._parts())
        return {**state, "log_alpha": self.log_alpha.detach()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        load_states(self._parts(), state)
        self.log_alpha.data.copy_(state["log_alpha"])

    def _parts(self) -> dict[str, nn.Module | torch.optim.Optimizer]:
        return {
            "actor": self.actor,
            "critics": self.critics,
            "targets": self.targets,
            "actor_adam": self._actor_adam,
            "critic_adam": self._critic_adam,
        }


def _descend(adam: torch.optim.Optimizer, loss: Tensor, weights: Sequence[Tensor]) -> None:
    """Naming the weights spares the actor's step the critics' gradients."""
    for weight, gradient in zip(weights, torch.autograd.grad(loss, weights), strict=True):
        weight.grad = gradient
    adam.step()
