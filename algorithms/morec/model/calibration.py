"""Making the dynamics reward mean the same on every dataset.

A snapshot's stored levels come from its own opponent, whose errors have no fixed relation to the
ensemble's. Here they are measured afresh, on real steps and on errors of a known size.
"""

import math

import torch
from torch import Tensor

from ...common.buffers import Transitions
from ..config import MorecConfig
from .dynamics import Dynamics
from .reward import DynamicsReward

_ROWS = 4000
_ERROR_AT_THRESHOLD = 1 / 3  # of the data's mean |s' - s|
_MOST_REAL_BELOW = 0.02
# Between a snapshot's levels, at 0 and 1, where the reward equals the default threshold.
_THRESHOLD_POSITION = (1 + math.log(math.expm1(MorecConfig.terminal_dynamics_reward))) / 2


@torch.no_grad()
def calibrate(reward: DynamicsReward, dynamics: Dynamics, data: Transitions) -> None:
    """Set the reward's levels, so that the mean real step gets the top reward.

    The default threshold goes to a real step whose s' is moved by a set length, in the direction
    of the ensemble's error. If a snapshot cannot see so small an error, its threshold is lowered
    until real steps rarely fall below it.
    """
    real, modelled = _real_and_modelled(dynamics, data, seed=0)
    direction = torch.nn.functional.normalize(modelled - real.delta, dim=1)
    wrong = real.delta + _ERROR_AT_THRESHOLD * real.delta.norm(dim=1).mean() * direction
    logits = reward.logits(real.state_action, torch.stack([real.delta, wrong], dim=1))
    reward.levels = levels_for(logits[..., 0], logits[..., 1])


@torch.no_grad()
def shares_below(
    threshold: float, reward: DynamicsReward, dynamics: Dynamics, data: Transitions
) -> dict[str, float]:
    """Return the shares of real and of model steps whose reward is below the threshold."""
    # The rows that set the levels would pass by construction, so these are drawn afresh.
    real, modelled = _real_and_modelled(dynamics, data, seed=1)
    rewards = reward(real.state_action, torch.stack([real.delta, modelled], dim=1))
    real_below, model_below = (rewards < threshold).float().mean(dim=0).tolist()
    return {"dynamics_reward/real_below": real_below, "dynamics_reward/model_below": model_below}


def _real_and_modelled(
    dynamics: Dynamics, data: Transitions, seed: int
) -> tuple[Transitions, Tensor]:
    """Draw real steps, and one elite's sample of s' - s for the (s, a) of each."""
    generator = torch.Generator().manual_seed(seed)
    device = data.rows.device
    real = data[torch.randint(len(data), (_ROWS,), generator=generator).to(device)]
    shape = _ROWS, len(dynamics.elites), 1, data.observation_size + 1
    noise = torch.randn(shape, generator=generator).to(device)
    samples = dynamics.sample_elites(real.state_action, noise)[0][:, :, 0, :-1]
    rows = torch.arange(_ROWS, device=device)
    return real, samples[rows, rows % samples.shape[1]]


def levels_for(real: Tensor, wrong: Tensor) -> Tensor:
    """Return each snapshot's two levels [M, 2], from its logits [M, B] on real and wrong steps."""
    top = real.mean(dim=1)
    at_threshold = wrong.quantile(0.5, dim=1).minimum(real.quantile(_MOST_REAL_BELOW, dim=1))
    return torch.stack([top - (top - at_threshold) / (1 - _THRESHOLD_POSITION), top], dim=1)
