"""The dynamics ensemble, and its files, which are laid out as OfflineRL-Kit's."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ...common.exits import BadInput
from ...common.networks import StackedMLP
from ...common.storage import load_tensors


class Dynamics(nn.Module):
    """An ensemble of M networks, each of which predicts a Gaussian over (s' - s, r) from (s, a)."""

    input_mean: Tensor
    input_std: Tensor
    elites: Tensor

    def __init__(
        self, members: int, observation_size: int, action_size: int, hidden_dims: Sequence[int]
    ) -> None:
        super().__init__()
        inputs = observation_size + action_size
        outputs = observation_size + 1
        self.net = StackedMLP(members, [inputs, *hidden_dims, 2 * outputs], functional.silu)
        for layer in self.net.linears:
            std = 1 / (2 * layer.weight.shape[1] ** 0.5)
            nn.init.trunc_normal_(layer.weight, std=std, a=-2 * std, b=2 * std)
            nn.init.zeros_(layer.bias)
        self.max_logvar = nn.Parameter(torch.full((outputs,), 0.5))
        self.min_logvar = nn.Parameter(torch.full((outputs,), -10.0))
        self.register_buffer("input_mean", torch.zeros(inputs))
        self.register_buffer("input_std", torch.ones(inputs))
        self.register_buffer("elites", torch.arange(members))

    def forward(self, state_action: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mean and log-variance [M, B, S + 1] for inputs [B, S + A] or [M, B, S + A]."""
        mean, logvar = self.net((state_action - self.input_mean) / self.input_std).chunk(2, dim=2)
        return mean, soft_clamp(logvar, self.min_logvar, self.max_logvar)

    if TYPE_CHECKING:
        __call__ = forward

    def noise(self, rows: int, each: int) -> Tensor:
        """Draw the noise that `sample_elites` needs for `each` samples from each elite."""
        shape = rows, len(self.elites), each, len(self.max_logvar)
        return torch.randn(shape, device=self.elites.device)

    def sample_elites(self, state_action: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Return samples of (s' - s, r) [B, elites, each, S + 1], and MOPO's uncertainty [B]."""
        mean, logvar = self(state_action)
        std = (0.5 * logvar).exp()
        centre, spread = (x[self.elites].transpose(0, 1).unsqueeze(2) for x in (mean, std))
        return torch.addcmul(centre, spread, noise), std.norm(dim=2).amax(dim=0)

    @property
    def hidden_dims(self) -> tuple[int, ...]:
        return tuple(layer.bias.shape[2] for layer in self.net.linears[:-1])


def soft_clamp(x: Tensor, low: Tensor | float, high: Tensor | float) -> Tensor:
    """Keep `x` between `low` and `high` smoothly, so that it has a gradient everywhere."""
    x = high - functional.softplus(high - x)
    return low + functional.softplus(x - low)


def save_dynamics(dynamics: Dynamics, folder: Path) -> None:
    """Write the ensemble to `folder` as OfflineRL-Kit's dynamics.pth, mu.npy and std.npy."""
    stored = {key: tensor.detach().cpu() for key, tensor in _by_stored_key(dynamics).items()}
    for key in [key for key in stored if "." in key]:
        saved_key = key.replace(".weight", ".saved_weight").replace(".bias", ".saved_bias")
        stored[saved_key] = stored[key]
    torch.save(stored, folder / "dynamics.pth")
    np.save(folder / "mu.npy", dynamics.input_mean.cpu().numpy()[None])
    np.save(folder / "std.npy", dynamics.input_std.cpu().numpy()[None])


@torch.no_grad()
def load_dynamics(folder: Path, observation_size: int, action_size: int) -> Dynamics:
    """Read an ensemble from OfflineRL-Kit's files. Raise BadInput if it does not fit the task."""
    path = folder / "dynamics.pth"
    stored = load_tensors(path)
    stored |= {name: _load_array(folder / name) for name in ("mu.npy", "std.npy")}
    try:
        keys = (f"backbones.{i}.weight" for i in itertools.count())
        hidden = [stored[key].shape[2] for key in itertools.takewhile(stored.__contains__, keys)]
        members = len(stored["output_layer.weight"])
        dynamics = Dynamics(members, observation_size, action_size, hidden)
        dynamics.elites = stored["elites"].detach().long()
        scaler = {"mu.npy": dynamics.input_mean, "std.npy": dynamics.input_std}
        for key, tensor in (_by_stored_key(dynamics) | scaler).items():
            if stored[key].shape != tensor.shape:
                raise BadInput(
                    f"{folder}: {key} has the shape {tuple(stored[key].shape)}, and this task "
                    f"needs {tuple(tensor.shape)}. Is it another task's model?"
                )
            if not stored[key].isfinite().all():
                raise BadInput(f"{folder}: {key} holds NaN or infinite values.")
            tensor.copy_(stored[key])
    except (KeyError, IndexError, AttributeError, TypeError) as error:
        raise BadInput(f"{path} is not a dynamics ensemble ({error!r}).") from error
    elites = dynamics.elites
    if elites.dim() != 1 or not len(elites) or elites.min() < 0 or elites.max() >= members:
        raise BadInput(f"{path}: its elites, {elites.tolist()}, are not among {members} members.")
    return dynamics


def _by_stored_key(dynamics: Dynamics) -> dict[str, Tensor]:
    """Return the ensemble's tensors by the names that OfflineRL-Kit stores them under."""
    names = [*(f"backbones.{i}" for i in range(len(dynamics.hidden_dims))), "output_layer"]
    tensors = {
        "max_logvar": dynamics.max_logvar,
        "min_logvar": dynamics.min_logvar,
        "elites": dynamics.elites,
    }
    for name, layer in zip(names, dynamics.net.linears, strict=True):
        tensors |= {f"{name}.weight": layer.weight, f"{name}.bias": layer.bias}
    return tensors


def _load_array(path: Path) -> Tensor:
    try:
        return torch.tensor(np.load(path, allow_pickle=False).astype(np.float32).ravel())
    except (OSError, ValueError, EOFError) as error:
        raise BadInput(f"{path} is not a plain array of numbers ({error}).") from error
