"""PPO's targets and losses. Leading axes, such as one of seeds, are kept apart throughout."""

import torch
from torch import Tensor


def gae(
    r_t: Tensor,
    v_tm1: Tensor,
    v_t: Tensor,
    terminated_t: Tensor,
    ended_t: Tensor,
    gamma: float,
    lambda_: float,
) -> Tensor:
    """Return generalised advantage estimates. All tensors are [..., T, N]: time, then environments.

        delta_t = r_t + gamma (1 - terminated_t) v_t - v_tm1
        A_t = delta_t + gamma lambda (1 - ended_t) A_{t+1}

    `v_t` is the value of the state that was reached, so an episode that ran out of time
    bootstraps, while no advantage crosses into the episode after it.
    """
    delta = r_t + gamma * v_t * ~terminated_t - v_tm1
    carry = gamma * lambda_ * ~(ended_t | terminated_t)
    advantage = torch.zeros_like(delta[..., 0, :])
    backwards = []
    for delta_now, carry_now in zip(delta.unbind(-2)[::-1], carry.unbind(-2)[::-1], strict=True):
        advantage = torch.addcmul(delta_now, carry_now, advantage)
        backwards.append(advantage)
    return torch.stack(backwards[::-1], dim=-2)


def standardize(advantage: Tensor) -> Tensor:
    """Scale the last axis to mean 0 and standard deviation 1. A single row is left as it is."""
    if advantage.shape[-1] == 1:
        return advantage
    deviation, mean = torch.std_mean(advantage, dim=-1, keepdim=True)
    return (advantage - mean) / (deviation + 1e-8)


def clipped_policy_loss(log_ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """Return PPO's clipped surrogate loss [...], from log-ratios and advantages A [..., B].

    loss = -mean(min(ratio A, clamp(ratio, 1 - clip, 1 + clip) A))
    """
    ratio = log_ratio.exp()
    return -torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage).mean(-1)


def value_loss(value: Tensor, target: Tensor) -> Tensor:
    """Return mean((value - target)^2). The inputs are [..., B], and the loss is [...]."""
    return (value - target).square().mean(-1)


def approximate_kl(log_ratio: Tensor) -> Tensor:
    """Estimate KL(old || new) [...] as mean(ratio - 1 - log ratio), from log-ratios [..., B]."""
    return (log_ratio.expm1() - log_ratio).mean(-1)
