"""The cross-entropy method, for any model that can score plans."""

from collections.abc import Callable

import torch
from torch import Tensor


def cross_entropy_plan(score: Callable[[Tensor], Tensor], noise: Tensor, elites: int) -> Tensor:
    """Return the mean plan [..., H, A] after I iterations, given `noise` [I, ..., C, H, A].

    Starting from N(0, 1), an iteration turns its standard normal noise into C plans of H actions
    within -1 and 1, and fits the Gaussian to those that `score` [..., C] puts highest.
    """
    mean = torch.zeros_like(noise[0, ..., :1, :, :])
    std = torch.ones_like(mean)
    for draws in noise:
        plans = torch.addcmul(mean, std, draws).clamp(-1, 1)
        best = score(plans).topk(elites, dim=-1, sorted=False).indices
        chosen = plans.gather(-3, best[..., None, None].expand(*best.shape, *plans.shape[-2:]))
        mean = chosen.mean(-3, keepdim=True)
        std = (chosen - mean).square().mean(-3, keepdim=True).sqrt()
    return mean.squeeze(-3)


def expected_return(reward: Tensor, ending: Tensor) -> Tensor:
    """Return the expected sum [S, N] of rewards [S, H, N] over the horizon H.

    `ending` is each step's chance to end the episode. A reward is weighted by the chance that no
    earlier step did.
    """
    going_on = (1 - ending[:, :-1]).cumprod(1)
    return reward[:, 0] + (going_on * reward[:, 1:]).sum(1)
