"""The dynamics reward: how much a transition looks like one of the real system's."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ...common.buffers import Transitions
from ...common.networks import StackedMLP, in_chunks
from ...common.storage import load_versioned, save_versioned
from ..config import MorecConfig
from ..precision import inner_dtype

HIDDEN_DIMS = (128, 256, 64)
FILE_NAME = "reward.pt"
_KIND = "dynamics reward"
_FORMAT = 1

_WHITENING_ROWS = 100_000
# Without this much, the score hangs on tiny inconsistencies and tracks true error less well.
_WHITENING_FLOOR = 2e-3

Snapshots = dict[str, Tensor]
"""Discriminator weights and `levels` [M, 2], each with a leading axis of snapshots."""


@dataclass(frozen=True)
class Features:
    """The discriminator's inputs: (s, a, s' - s), min-max scaled and then whitened.

    Much of s' - s follows linearly from (s, a). Whitening takes that part out and magnifies the
    rest, which is where a model's errors are.
    """

    mean: Tensor
    matrix: Tensor

    @staticmethod
    def fit(data: Transitions) -> "Features":
        """Fit the scaling and the whitening to a dataset."""
        low, high = torch.aminmax(data.state_action, dim=0)
        scale = 2 / torch.where(high > low, high - low, 1)
        scale[: data.observation_size] *= 0.8
        scale = torch.cat([scale, scale[: data.observation_size]]).double()
        rows = data[:: math.ceil(len(data) / _WHITENING_ROWS)]
        x = torch.cat([rows.state_action, rows.delta], dim=1).double()
        identity = torch.eye(len(scale), dtype=torch.float64, device=x.device)
        root = torch.linalg.cholesky((x * scale).T.cov() + _WHITENING_FLOOR * identity)
        matrix = torch.linalg.solve_triangular(root, scale.diag(), upper=False).T
        return Features(x.mean(dim=0).float(), matrix.float().contiguous())

    def __call__(self, state_action: Tensor, delta: Tensor) -> Tensor:
        return (torch.cat([state_action, delta], dim=-1) - self.mean) @ self.matrix

    def to(self, device: torch.device) -> "Features":
        return Features(self.mean.to(device), self.matrix.to(device))

    def of_candidates(self, state_action: Tensor, deltas: Tensor) -> Tensor:
        """Return the features [B, K, F] of (s, a) [B, S + A] with candidate deltas [B, K, S]."""
        return self(state_action.unsqueeze(1).expand(-1, deltas.shape[1], -1), deltas)


def make_discriminators(
    members: int, inputs: int, inner_dtype: torch.dtype = torch.float32
) -> StackedMLP:
    """Return a stack of discriminators, each of which maps features to one logit."""
    return StackedMLP(members, [inputs, *HIDDEN_DIMS, 1], torch.relu_, inner_dtype)


def join_snapshots(snapshots: Sequence[Snapshots]) -> Snapshots:
    """Concatenate snapshots along their leading axis."""
    return {key: torch.cat([snapshot[key] for snapshot in snapshots]) for key in snapshots[0]}


def reward_of_logits(logits: Tensor, levels: Tensor, scale: float, d_clip: float) -> Tensor:
    """Return the dynamics reward [B], from M snapshots' logits [M, B] and levels [M, 2].

        r = -log(1 - mean over M of min(sigmoid(mapped logit), d_clip))

    Each logit is mapped from its snapshot's generated and real levels to -scale and scale.
    """
    generated, real = levels.unsqueeze(2).unbind(dim=1)
    position = ((logits - generated) / (real - generated).clamp(min=1e-6)).clamp(0, 1)
    probability = torch.sigmoid((2 * position - 1) * scale).clamp(max=d_clip).mean(dim=0)
    return -torch.log1p(-probability.clamp(max=1 - 1e-7))


class DynamicsReward:
    """Scores transitions with an ensemble of M snapshots of the discriminator."""

    def __init__(self, features: Features, snapshots: Snapshots, config: MorecConfig) -> None:
        device = features.mean.device
        chosen = {
            key: tensor[-config.max_retain_num :: config.ensemble_choosing_interval].to(device)
            for key, tensor in snapshots.items()
        }
        self.features = features
        self.levels = chosen.pop("levels").clone()
        """Each snapshot's logit for generated and for real steps. Calibration replaces them."""
        dtype = inner_dtype(config.precision, device)
        self.snapshots = make_discriminators(len(self.levels), len(features.mean), dtype).to(device)
        self.snapshots.load_state_dict(chosen)
        self._scale = 1.0
        if config.load_min_max:
            self._scale = self.levels.abs().max().item()
        self._d_clip = config.d_clip
        self._chunks = config.reward_infer_batch_num

    def __call__(self, state_action: Tensor, deltas: Tensor) -> Tensor:
        """Score K candidates for each (s, a): [B, S + A] and [B, K, S] to [B, K]."""
        return self.of_logits(self.logits(state_action, deltas)).to(deltas.device)

    @torch.no_grad()
    def logits(self, state_action: Tensor, deltas: Tensor) -> Tensor:
        """Return each snapshot's logits [M, B, K] for the candidates, on the reward's device."""
        device = self.levels.device
        x = self.features.of_candidates(state_action.to(device), deltas.to(device))
        return in_chunks(self.snapshots, x.flatten(end_dim=1), self._chunks).view(-1, *x.shape[:2])

    def of_logits(self, logits: Tensor) -> Tensor:
        """Return the rewards [B, K] for logits [M, B, K]."""
        flat = reward_of_logits(logits.flatten(1), self.levels, self._scale, self._d_clip)
        return flat.view(logits.shape[1:])


def save_reward(features: Features, snapshots: Mapping[str, Tensor], folder: Path) -> None:
    content: dict[str, Any] = {"features": vars(features), "snapshots": snapshots}
    save_versioned(folder / FILE_NAME, _KIND, _FORMAT, content)


def load_reward(folder: Path, config: MorecConfig, device: torch.device) -> DynamicsReward:
    stored = load_versioned(folder / FILE_NAME, _KIND, _FORMAT)
    return DynamicsReward(Features(**stored["features"]).to(device), stored["snapshots"], config)
