"""MOBILE's penalty: how far the elites disagree about the value of the next state."""

import torch
from torch import Tensor

from ..common.buffers import Transitions
from .model.dynamics import Dynamics
from .sac import SAC


@torch.no_grad()
def bellman_inconsistency(
    batch: Transitions, dynamics: Dynamics, agent: SAC, num_samples: int
) -> Tensor:
    """The deviation, over elites, of the mean over samples of the smallest target Q at s'. [B]"""
    samples, _ = dynamics.sample_elites(batch.state_action, num_samples)
    reached = batch.observation[:, None, None] + samples[..., :-1]
    value, _ = agent.target_value(reached.flatten(end_dim=2))
    return value.view(samples.shape[:3]).mean(dim=2).std(dim=1)
