"""MOBILE's penalty: how far the elites disagree about the value of the next state."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..common.buffers import Transitions
from .model.dynamics import Dynamics
from .sac import SAC


@torch.no_grad()
def bellman_inconsistency(
    batch: Transitions, ensembles: Sequence[Dynamics], agent: SAC, noise: Tensor
) -> Tensor:
    """Return MOBILE's penalty: the std over elites of the mean over samples of min target Q at s'.

    `batch` and the result are [seeds, B]. `noise` is [seeds, B, elites, samples, S + 1 + A].
    """
    for_dynamics, for_actor = noise.tensor_split([batch.observation_size + 1], dim=4)
    by_seed = zip(ensembles, batch.state_action, for_dynamics, strict=True)
    samples = torch.stack([dynamics.sample_elites(*inputs)[0] for dynamics, *inputs in by_seed])
    reached = batch.observation[:, :, None, None] + samples[..., :-1]
    value, _ = agent.target_value(reached.flatten(1, 3), for_actor.flatten(1, 3))
    return value.view(samples.shape[:4]).mean(dim=3).std(dim=2)
