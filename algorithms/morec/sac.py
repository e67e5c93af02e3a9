"""Soft actor-critic for a pack of seeds, with stacked critics and no synchronisation in an update.

Shapes name S seeds, Q critics, B rows and A action dimensions.
"""

import copy
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..common.buffers import Transitions
from ..common.environments import Array, Env
from ..common.graphs import adam, compiled
from ..common.perceptron import Perceptron
from ..common.seeds import joined_states, stacked, state_of_member
from ..common.storage import load_states, states_of
from .config import SACSettings
from .precision import inner_dtype

LOSS_NAMES = ("loss/critic", "loss/actor", "train/q", "train/entropy", "train/alpha")
_LOG_STD_RANGE = (-5.0, 2.0)


class Actor(nn.Module):
    """A Gaussian squashed by tanh, and stretched to the environment's action bounds."""

    centre: Tensor
    radius: Tensor

    def __init__(
        self,
        env: Env,
        hidden_dims: Sequence[int],
        dtype: torch.dtype = torch.float32,
        seeds: int = 1,
    ) -> None:
        super().__init__()
        spaces: Any = env.observation_space, env.action_space
        low = torch.tensor(spaces[1].low).float()
        high = torch.tensor(spaces[1].high).float()
        self.observation_size = spaces[0].shape[0]
        self.action_size = len(low)
        sizes = [self.observation_size, *hidden_dims, 2 * self.action_size]
        self.net = Perceptron(seeds, sizes, "relu", dtype)
        self.register_buffer("centre", (high + low) / 2, persistent=False)
        self.register_buffer("radius", (high - low) / 2, persistent=False)

    def sample(self, observation: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Return actions [S, B, A] from standard normal noise, and their log-density [S, B].

        The density is that of the action before it is stretched to the bounds.
        """
        raw, log_std = self._unsquashed(observation, noise)
        # log(1 - tanh(x)^2) = 2 (log 2 - x - softplus(-2x)), which stays finite for large x.
        squash = 2 * (raw + functional.softplus(-2 * raw))
        constant = -0.5 * noise.square() - math.log(4 * math.sqrt(2 * math.pi))
        return self._stretch(raw), (constant - log_std + squash).sum(dim=2)

    @torch.no_grad()
    def explore(self, observation: Tensor) -> Tensor:
        """Sample actions [B, A] from an actor of one seed."""
        noise = torch.randn(len(observation), self.action_size, device=observation.device)
        return self._stretch(self._unsquashed(observation, noise)[0][0])

    @torch.no_grad()
    def greedy(self, observations: Array) -> Array:
        """Return the deterministic actions [B, A] of an actor of one seed, on the CPU."""
        observation = torch.as_tensor(observations, dtype=torch.float32)
        return self._stretch(self.net(observation)[0, :, : self.action_size]).numpy()

    def _unsquashed(self, observation: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_std = self.net(observation).chunk(2, dim=2)
        log_std = log_std.clamp(*_LOG_STD_RANGE)
        return torch.addcmul(mean, noise, log_std.exp()), log_std

    def _stretch(self, raw: Tensor) -> Tensor:
        return torch.addcmul(self.centre, self.radius, raw.tanh())


class _Networks(nn.Module):
    def __init__(self, env: Env, settings: SACSettings, dtype: torch.dtype, seeds: int) -> None:
        super().__init__()
        self.actor = Actor(env, settings.hidden_dims, dtype, seeds)
        sizes = [self.actor.observation_size + self.actor.action_size, *settings.hidden_dims, 1]
        self.critics = Perceptron(seeds * settings.num_q_ensemble, sizes, "relu", dtype)


class SAC:
    """The actors, critics, target critics and entropy weights of a pack of seeds."""

    def __init__(
        self,
        env: Env,
        settings: SACSettings,
        device: torch.device,
        seeds: Sequence[int],
        compile: bool = False,
    ) -> None:
        self.settings = settings
        self._env = env
        self._seeds = len(seeds)
        dtype = inner_dtype(settings.precision, device)
        networks = stacked(lambda count: _Networks(env, settings, dtype, count), seeds).to(device)
        self.actor = networks.actor
        self.critics = networks.critics
        self.targets = copy.deepcopy(self.critics).requires_grad_(False)
        self.log_alpha = torch.zeros(len(seeds), device=device, requires_grad=True)
        self._fixed_alpha = torch.full((len(seeds),), settings.alpha, device=device)
        entropy = settings.target_entropy
        if entropy is None:
            entropy = -self.actor.action_size
        self._target_entropy = entropy

        self._actor_weights = list(self.actor.parameters())
        self._critic_weights: list[Tensor] = list(self.critics.parameters())
        self._target_weights: list[Tensor] = list(self.targets.parameters())
        self._critic_adam = adam(self._critic_weights, settings.critic_lr, device)
        actor_lr = torch.tensor(settings.actor_lr, device=device)
        self._actor_adam = adam(self._actor_weights, actor_lr, device)
        self._actor_adam.add_param_group({"params": [self.log_alpha], "lr": settings.alpha_lr})
        self._critic_loss = compiled(self.critic_loss, compile, device)
        self._actor_loss = compiled(self.actor_loss, compile, device)

    def set_actor_lr(self, lr: float) -> None:
        self._actor_adam.param_groups[0]["lr"].fill_(lr)

    def actor_of(self, member: int) -> Actor:
        """Return one seed's actor.

        Its weights are views of the stack's, so they follow the updates.
        """
        actor = Actor(self._env, self.settings.hidden_dims, self.actor.net.inner_dtype)
        actor = actor.to(self.log_alpha.device).requires_grad_(False)
        for weight, stack in zip(actor.parameters(), self._actor_weights, strict=True):
            weight.data = stack.detach()[member : member + 1]
        return actor

    def cpu_actor_of(self, member: int) -> Actor:
        """Return a copy of one seed's actor on the CPU, to play episodes with.

        A few rows at a time are not worth a trip to a GPU.
        """
        actor = Actor(self._env, self.settings.hidden_dims)
        actor.load_state_dict(state_of_member(self.actor.state_dict(), member, self._seeds))
        return actor

    @torch.no_grad()
    def target_value(self, observation: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Return the smallest target Q [S, B] of a sampled action, and its log-density [S, B]."""
        action, log_prob = self.actor.sample(observation, noise)
        return self._q(self.targets, torch.cat([observation, action], dim=2)).amin(dim=1), log_prob

    def update(self, batch: Transitions, noise: Tensor, penalty: Tensor | None = None) -> Tensor:
        """Update the critics, the actor and alpha. Return [S, `LOSS_NAMES`], still on the device.

        `batch` is [S, B], and `noise` [S, 2, B, A]. With MOBILE's `penalty` [S, B], targets are
        lowered by it, and then held at 0 or more.
        """
        settings = self.settings
        alpha = self.log_alpha.detach().exp() if settings.auto_alpha else self._fixed_alpha

        critic_loss = self._critic_loss(batch, noise[:, 0], penalty, alpha)
        _descend(self._critic_adam, critic_loss, self._critic_weights)
        actor_loss, q, entropy = self._actor_loss(batch.observation, noise[:, 1], alpha)
        if settings.auto_alpha:
            self.log_alpha.grad = entropy - self._target_entropy
        _descend(self._actor_adam, actor_loss, self._actor_weights)

        with torch.no_grad():
            self.log_alpha.clamp_(max=0)
            for target, weight in zip(self._target_weights, self._critic_weights, strict=True):
                target.lerp_(weight, settings.tau)
            return torch.stack([critic_loss, actor_loss, q, entropy, alpha], dim=1)

    def critic_loss(
        self, batch: Transitions, noise: Tensor, penalty: Tensor | None, alpha: Tensor
    ) -> Tensor:
        """Return each seed's critic loss [S], for a batch [S, B] and noise [S, B, A].

            y = r + gamma (1 - terminal) (min Q_target(s', a') - alpha log pi(a'|s'))
            loss = mean over critics and rows of (Q(s, a) - y)^2

        --deterministic_backup leaves out the entropy term. With a `penalty` [S, B], the target is
        max(0, y - penalty).
        """
        v_t, log_prob_t = self.target_value(batch.next_observation, noise)
        if not self.settings.deterministic_backup:
            v_t = v_t - alpha.unsqueeze(1) * log_prob_t
        target = batch.reward + self.settings.gamma * (1 - batch.terminal) * v_t
        if penalty is not None:
            target = (target - penalty).clamp(min=0)
        q_tm1 = self._q(self.critics, batch.state_action)
        return (q_tm1 - target.unsqueeze(1)).square().mean(dim=(1, 2))

    def actor_loss(
        self, observation: Tensor, noise: Tensor, alpha: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return each seed's actor loss [S], and the mean Q and the entropy that it is made of.

        loss = mean over rows of alpha log pi(a|s) - min Q(s, a), with a drawn by `noise` [S, B, A]
        """
        action, log_prob = self.actor.sample(observation, noise)
        each = self._q(self.critics, torch.cat([observation, action], dim=2), frozen=True)
        q = each.min(dim=1).values.mean(dim=1)
        entropy = -log_prob.mean(dim=1)
        return -alpha * entropy - q, q.detach(), entropy.detach()

    def _q(self, critics: Perceptron, state_action: Tensor, frozen: bool = False) -> Tensor:
        """Return each critic's values [S, Q, B] for inputs [S, B, inputs]."""
        each = state_action.unsqueeze(1).expand(-1, self.settings.num_q_ensemble, -1, -1)
        return critics(each.flatten(end_dim=1), frozen).view(each.shape[:3])

    @torch.no_grad()
    def largest_weights(self) -> Tensor:
        """Return each seed's largest absolute weight [S], to check that it has not diverged."""
        weights = [*self._actor_weights, *self._critic_weights]
        return torch.cat([weight.view(self._seeds, -1) for weight in weights], dim=1).abs().amax(1)

    def state_of(self, member: int) -> dict[str, Any]:
        state = {**states_of(self._parts()), "log_alpha": self.log_alpha.detach()}
        for name in ("actor_adam", "critic_adam"):
            del state[name]["param_groups"]  # which follow from the settings and the device
        member_state: dict[str, Any] = state_of_member(state, member, self._seeds)
        return member_state

    def load_states(self, states: Sequence[dict[str, Any]]) -> None:
        state = joined_states(states)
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


def _descend(optimizer: torch.optim.Optimizer, losses: Tensor, weights: Sequence[Tensor]) -> None:
    """Take an optimiser step on the sum of the seeds' losses.

    Naming the weights spares the actor's step from computing the critics' gradients.
    """
    for weight, gradient in zip(weights, torch.autograd.grad(losses.sum(), weights), strict=True):
        weight.grad = gradient.contiguous()
    optimizer.step()
