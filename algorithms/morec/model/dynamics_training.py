"""Fitting the dynamics ensemble to the dataset."""

import copy
import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ...common.buffers import Transitions
from ...common.environments import derived_seed
from ...common.graphs import Graphed, adam
from ...common.run import require_finite
from ...common.storage import load_states
from ..config import DynamicsSettings
from .dynamics import Dynamics, save_dynamics

_BATCH_SIZE = 256
_BATCHES_A_SLICE = 50
_PATIENCE = 5
_LEAST_GAIN = 0.01
_LOGVAR_BOUNDS_WEIGHT = 0.01


def split_holdout(count: int, seed: int) -> tuple[Tensor, Tensor]:
    """Return the indices of the rows to train on, and of those to hold out."""
    order = torch.randperm(count, generator=torch.Generator().manual_seed(seed))
    held = min(count // 5, 1000)
    return order[held:], order[:held]


def prediction_target(batch: Transitions) -> Tensor:
    """Return (s' - s, r), which is what the ensemble predicts."""
    return torch.cat([batch.delta, batch.reward.unsqueeze(-1)], dim=-1)


def gaussian_loss(mean: Tensor, logvar: Tensor, target: Tensor) -> Tensor:
    """Return the Gaussian negative log-likelihood, doubled and without its constant.

        loss = sum over M of the mean over B and D of (mean - target)^2 / var + log var

    `mean` and `logvar` are [M, B, D], `target` broadcasts to that, and the loss is a scalar.
    """
    return ((mean - target).square() * (-logvar).exp() + logvar).mean(dim=(1, 2)).sum()


class DynamicsTraining:
    """Fits each member to its own bootstrap sample, until no held-out error improves any more."""

    label = "dynamics"

    def __init__(
        self, data: Transitions, settings: DynamicsSettings, seed: int, graphs: bool = False
    ) -> None:
        self._data = data
        self._settings = settings
        self._seed = seed
        device = data.rows.device
        members = settings.n_ensemble
        torch.manual_seed(derived_seed(seed, 0))
        sizes = data.observation_size, data.action_size
        self._model = model = Dynamics(members, *sizes, settings.dynamics_hidden_dims).to(device)
        std, mean = torch.std_mean(data.state_action, dim=0)
        model.input_mean = mean
        model.input_std = torch.where(std < 1e-6, 1, std)

        train, held = split_holdout(len(data), seed)
        self._holdout = data[held.to(device)]
        self._bootstrap = train[torch.randint(len(train), (members, len(train)))].to(device)
        self._batches = math.ceil(len(train) / _BATCH_SIZE)

        layers = model.net.linears
        decayed = zip(layers, settings.decay_by_layer, strict=True)
        groups: list[dict[str, Any]] = [
            *({"params": [layer.weight], "weight_decay": decay} for layer, decay in decayed),
            {"params": [model.max_logvar, model.min_logvar, *(layer.bias for layer in layers)]},
        ]
        self._adam = adam(groups, settings.dynamics_lr, device)
        self._update = Graphed(self._descend, device, graphs)
        self._best_weights = [weight.detach().clone() for weight in model.net.parameters()]
        self._best_error = torch.full((members,), math.inf, device=device)
        self._last_gain = 0  # the epoch in which a member last improved
        self.done = 0

    @property
    def total(self) -> int:
        """The number of batches that training will take if no member improves again."""
        epochs = self._last_gain + _PATIENCE
        return min(epochs, self._settings.dynamics_max_epochs or epochs) * self._batches

    @property
    def metrics(self) -> dict[str, float]:
        epochs = self.done // self._batches
        if not epochs:
            return {}
        return {"dynamics/holdout_error": self._elite_error(), "dynamics/epochs": epochs}

    def advance(self) -> str:
        epoch, batch = divmod(self.done, self._batches)
        # The order depends on the epoch alone, so a resumed run continues it.
        shuffler = torch.Generator().manual_seed(derived_seed(self._seed, 1, epoch))
        order = torch.randperm(self._bootstrap.shape[1], generator=shuffler)
        rows = order[batch * _BATCH_SIZE : (batch + _BATCHES_A_SLICE) * _BATCH_SIZE]
        resampled = self._bootstrap[:, rows.to(self._bootstrap.device)]
        for indices in torch.split(resampled, _BATCH_SIZE, dim=1):
            (loss,) = self._update(indices)
            self.done += 1
        require_finite({"the dynamics loss": loss.item()}, f"in dynamics epoch {epoch + 1}")
        if self.done % self._batches == 0:
            self._keep_best(epoch + 1)
        note = f"epoch {epoch + 1}"
        if epoch:
            note += f", error {self._elite_error():.4f}"
        return note

    def _descend(self, indices: Tensor) -> tuple[Tensor]:
        model = self._model
        batch = self._data[indices]
        loss = gaussian_loss(*model(batch.state_action), prediction_target(batch))
        loss = loss + _LOGVAR_BOUNDS_WEIGHT * (model.max_logvar - model.min_logvar).sum()
        self._adam.zero_grad()
        torch.autograd.backward(loss)
        self._adam.step()
        return (loss.detach(),)

    @torch.no_grad()
    def _keep_best(self, epoch: int) -> None:
        """Keep a copy of the weights of each member whose held-out error has improved."""
        mean, _ = self._model(self._holdout.state_action)
        error = (mean - prediction_target(self._holdout)).square().mean(dim=(1, 2))
        require_finite({"the held-out error": error.sum().item()}, f"in dynamics epoch {epoch}")
        gained = error < self._best_error * (1 - _LEAST_GAIN)
        self._best_error[gained] = error[gained]
        for best, weight in zip(self._best_weights, self._model.net.parameters(), strict=True):
            best[gained] = weight[gained]
        if gained.any():
            self._last_gain = epoch

    def _elite_error(self) -> float:
        return self._best_error.sort().values[: self._settings.n_elites].mean().item()

    @torch.no_grad()
    def save(self, folder: Path) -> None:
        """Write each member's best weights, with the best members as the elites."""
        model = copy.deepcopy(self._model)  # a checkpoint may follow, and must load
        for best, weight in zip(self._best_weights, model.net.parameters(), strict=True):
            weight.copy_(best)
        model.elites = self._best_error.argsort()[: self._settings.n_elites]
        save_dynamics(model, folder)

    def state_dict(self) -> dict[str, Any]:
        return {
            "model": self._model.state_dict(),
            "adam": self._adam.state_dict(),
            "best": [self._best_error, *self._best_weights],
            "counts": [self.done, self._last_gain],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        load_states({"model": self._model, "adam": self._adam}, state)
        device = self._best_error.device
        self._best_error, *self._best_weights = (tensor.to(device) for tensor in state["best"])
        self.done, self._last_gain = state["counts"]
