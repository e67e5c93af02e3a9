"""TD(lambda) targets over a packed batch."""

import torch
from torch import Tensor


def lambda_returns(
    r_t: Tensor,
    v_t: Tensor,
    terminated_t: Tensor,
    sizes: list[int],
    gamma: float,
    lambda_: float,
    real: Tensor | None = None,
) -> Tensor:
    """Return the TD(lambda) targets [R, K] of steps packed by time, `sizes[t]` of them at time t.

        G = r_t + gamma (1 - terminated_t) ((1 - lambda) v_t + lambda G')

    At an episode's last step, v_t stands in for G'. So a time-out bootstraps.
    Steps where `real` is 0 are padding, and pass nothing back.
    """
    returns = r_t + gamma * (1 - terminated_t) * v_t
    if lambda_ and real is not None:
        by_time, values, reals = (list(torch.split(x, sizes)) for x in (returns, v_t, real))
        for time in reversed(range(len(sizes) - 1)):
            surprise = (by_time[time + 1] - values[time]) * reals[time + 1]
            by_time[time] = by_time[time] + gamma * lambda_ * surprise
        return torch.cat(by_time)
    if lambda_:
        by_time, values = (list(torch.split(x, sizes)) for x in (returns, v_t))
        for time in reversed(range(len(sizes) - 1)):
            going_on = sizes[time + 1]
            surprise = by_time[time + 1] - values[time][:going_on]
            by_time[time][:going_on].add_(surprise, alpha=gamma * lambda_)
    return returns
