"""TD(lambda) targets over a packed batch."""

import torch
from torch import Tensor


def lambda_returns(
    r_t: Tensor, v_t: Tensor, terminated_t: Tensor, sizes: list[int], gamma: float, lambda_: float
) -> Tensor:
    """Targets [R, K] for steps packed by time, `sizes[t]` of them at time t.

        G = r_t + gamma (1 - terminated_t) ((1 - lambda) v_t + lambda G')

    At an episode's last step, v_t stands in for G'. So a time-out bootstraps.
    """
    returns = r_t + gamma * (1 - terminated_t) * v_t
    if lambda_:
        by_time, values = torch.split(returns, sizes), torch.split(v_t, sizes)
        for time in reversed(range(len(sizes) - 1)):
            going_on = sizes[time + 1]
            surprise = by_time[time + 1] - values[time][:going_on]
            by_time[time][:going_on].add_(surprise, alpha=gamma * lambda_)
    return returns
