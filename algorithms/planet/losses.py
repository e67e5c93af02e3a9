"""The terms of PlaNet's variational bound."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional


class Gaussian(NamedTuple):
    """A Gaussian whose dimensions, along the last axis, are independent."""

    mean: Tensor
    std: Tensor


def kl_divergence(q: Gaussian, p: Gaussian) -> Tensor:
    """Return KL(q || p) [...] between Gaussians [..., D] with means m and deviations s.

    KL = sum over D of log(s_p / s_q) + (s_q^2 + (m_q - m_p)^2) / (2 s_p^2) - 1/2
    """
    ratio = q.std / p.std
    distance = (q.mean - p.mean) / p.std
    return (0.5 * (ratio.square() + distance.square() - 1) - ratio.log()).sum(-1)


def beyond_free_nats(kl: Tensor, free_nats: float) -> Tensor:
    """Return max(0, kl - free_nats) for each step, in the shape of `kl`."""
    return torch.relu(kl - free_nats)


def gaussian_loss(predicted: Tensor, target: Tensor) -> Tensor:
    """Return -log N(target; predicted, 1) without its constant, from [..., D] to [...].

    loss = sum over D of (predicted - target)^2 / 2
    """
    return 0.5 * functional.mse_loss(predicted, target, reduction="none").sum(-1)


def termination_loss(logit: Tensor, terminated: Tensor) -> Tensor:
    """Return the binary cross-entropy of each step, in the shape of `logit`.

    With p = sigmoid(logit), that is -log(p) where the episode terminated, and -log(1 - p)
    elsewhere.
    """
    return functional.softplus(torch.where(terminated, -logit, logit))


def masked_mean(values: Tensor, counts: Tensor) -> Tensor:
    """Average over the last axis the values where `counts` is true. Return 0 if there are none."""
    return torch.where(counts, values, 0).sum(-1) / counts.sum(-1).clamp(min=1)


def ahead(x: Tensor, steps: int) -> Tensor:
    """Return the `steps` values that follow each time, from [S, T, ...] to [S, steps, T, ...].

    Entry [d, t] is x[t + d + 1], or 0 past the end.
    """
    padded = torch.cat([x, torch.zeros_like(x[:, :steps])], dim=1)
    return torch.stack([padded[:, d + 1 : d + 1 + x.shape[1]] for d in range(steps)], dim=1)
