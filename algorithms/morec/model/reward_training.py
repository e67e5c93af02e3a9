"""Learning the dynamics reward. This loop is our reconstruction: MOREC's own was not released."""

from collections import deque
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ...common.buffers import Transitions
from ...common.environments import derived_seed
from ...common.graphs import Graphed, adam
from ...common.run import require_finite
from ...common.storage import load_states, states_of
from ..config import MOST_SNAPSHOTS, RewardSettings
from .generator import Generator
from .reward import Features, Snapshots, join_snapshots, make_discriminators, save_reward

_BATCH_SIZE = 256
_LR = 1e-3
# A larger penalty blurs the score, and the candidate that it picks is then further from the truth.
_GRADIENT_PENALTY = 0.01
_ADVERSARIAL_WEIGHT = 0.05
_ENTROPY_WEIGHT = 1e-3
_OPPONENTS = 2
_LEVEL_BATCHES = 8


class RewardTraining:
    """Learns the dynamics reward by adversarial training.

    An iteration trains the discriminator, keeps a snapshot of it, and trains the generator.
    """

    label = "dynamics reward"

    def __init__(self, data: Transitions, settings: RewardSettings, graphs: bool = False) -> None:
        self._data = data
        self._steps = settings.dynamics_reward_steps
        device = data.rows.device
        torch.manual_seed(derived_seed(settings.dynamics_reward_seed, 2))
        self._features = Features.fit(data)
        inputs = len(self._features.mean)
        self._generator = Generator(data).to(device)
        self._discriminator = make_discriminators(1, inputs).to(device)
        self._opponents = make_discriminators(_OPPONENTS, inputs).to(device).requires_grad_(False)
        self._generator_adam = adam(self._generator.parameters(), _LR, device)
        self._discriminator_adam = adam(self._discriminator.parameters(), _LR, device)
        self._update_generator = Graphed(self._train_generator, device, graphs)
        self._update_discriminator = Graphed(self._train_discriminator, device, graphs)
        self._snapshots: deque[Snapshots] = deque(maxlen=MOST_SNAPSHOTS)
        self._losses: dict[str, float] = {}
        self.done = 0
        self.total = settings.dynamics_reward_iterations

    @property
    def metrics(self) -> dict[str, float]:
        return self._losses

    def advance(self) -> str:
        discriminator_loss = _mean_loss(self._update_discriminator, self._steps)
        self._snapshots.append(self._snapshot())
        self._draw_opponents()
        generator_loss = _mean_loss(self._update_generator, (self._steps + 1) // 2)
        self.done += 1
        self._losses = {
            "dynamics_reward/discriminator_loss": discriminator_loss,
            "dynamics_reward/generator_loss": generator_loss,
        }
        require_finite(self._losses, f"in iteration {self.done}")
        return f"loss {self._losses['dynamics_reward/discriminator_loss']:.3f}"

    @torch.no_grad()
    def _real_and_generated(self) -> tuple[Tensor, Tensor]:
        real = self._data.sample(_BATCH_SIZE)
        fake = self._generator.generate(real)
        features = self._features
        return features(real.state_action, real.delta), features(fake.state_action, fake.delta)

    def _train_discriminator(self) -> tuple[Tensor]:
        real, fake = self._real_and_generated()
        logit_real, logit_fake = self._discriminator(torch.cat([real, fake])).chunk(2, dim=1)
        loss = functional.softplus(-logit_real).mean() + functional.softplus(logit_fake).mean()
        # A flat score around real data keeps the discriminator from learning rows by heart.
        near = real[: _BATCH_SIZE // 4].requires_grad_()
        (slope,) = torch.autograd.grad(self._discriminator(near).sum(), near, create_graph=True)
        penalty = slope.square().sum(dim=1).mean()
        _descend(self._discriminator_adam, loss + _GRADIENT_PENALTY * penalty)
        return (loss.detach(),)

    @torch.no_grad()
    def _snapshot(self) -> Snapshots:
        batches = [self._real_and_generated() for _ in range(_LEVEL_BATCHES)]
        real, fake = (self._discriminator(torch.cat(side)) for side in zip(*batches, strict=True))
        levels = torch.stack([fake.mean(), real.mean()]).unsqueeze(0)
        weights = {**self._discriminator.state_dict(), "levels": levels}
        return {key: tensor.to("cpu", copy=True) for key, tensor in weights.items()}

    def _draw_opponents(self) -> None:
        """Choose the newest snapshot and random earlier ones to stand for the whole ensemble."""
        earlier = torch.randint(len(self._snapshots), (_OPPONENTS - 1,)).tolist()
        weights = join_snapshots([self._snapshots[i] for i in [-1, *earlier]])
        del weights["levels"]
        self._opponents.load_state_dict(weights)

    def _train_generator(self) -> tuple[Tensor]:
        real = self._data.sample(_BATCH_SIZE)
        fake = self._generator.generate(real)
        logits = self._opponents(self._features(fake.state_action, fake.delta))
        # Dynamics are differentiable here, so the reward's gradient replaces a policy gradient.
        loss = (
            self._generator.imitation_loss(real)
            - _ADVERSARIAL_WEIGHT * functional.logsigmoid(logits).mean()
            - _ENTROPY_WEIGHT * fake.entropy
        )
        _descend(self._generator_adam, loss)
        return (loss.detach(),)

    def save(self, folder: Path) -> None:
        save_reward(self._features, join_snapshots(self._snapshots), folder)

    def state_dict(self) -> dict[str, Any]:
        state = states_of(self._parts())
        counts = {"done": self.done, "losses": self._losses}
        return {**state, **counts, "snapshots": list(self._snapshots)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        load_states(self._parts(), state)
        self._snapshots.extend(state["snapshots"])
        self.done = state["done"]
        self._losses = state["losses"]

    def _parts(self) -> dict[str, torch.nn.Module | torch.optim.Optimizer]:
        return {
            "generator": self._generator,
            "discriminator": self._discriminator,
            "generator_adam": self._generator_adam,
            "discriminator_adam": self._discriminator_adam,
        }


def _mean_loss(update: Graphed, steps: int) -> float:
    return torch.stack([update()[0] for _ in range(steps)]).mean().item()


def _descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    optimizer.zero_grad()
    torch.autograd.backward(loss)
    optimizer.step()
