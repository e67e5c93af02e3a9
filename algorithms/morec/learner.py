"""SAC on a mix of real and model transitions, for a pack of seeds."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ..common.buffers import Transitions
from ..common.environments import derived_seed
from ..common.graphs import Graphed
from .config import MorecConfig
from .mobile import bellman_inconsistency
from .model_buffer import ModelBuffer
from .sac import LOSS_NAMES, SAC

_UPDATE_STREAM = 5


class Learner:
    """Draws batches of real and model transitions, and updates a pack's SAC agents on them.

    A seed's draws depend only on the seed and the step, so they are the same in any pack.
    """

    def __init__(
        self,
        config: MorecConfig,
        seeds: Sequence[int],
        agent: SAC,
        data: Transitions,
        buffers: Sequence[ModelBuffer],
    ) -> None:
        self._config = config
        self._seeds = seeds
        self._agent = agent
        self._data = data
        self._buffers = buffers
        device = data.rows.device
        rows = config.batch_size
        self._real_rows = int(rows * config.real_ratio)
        self._generator = torch.Generator(device)
        self._picks = torch.empty(len(seeds), rows, dtype=torch.long, device=device)
        self._sizes = torch.ones_like(self._picks)
        self._noise = torch.empty(len(seeds), 2, rows, data.action_size, device=device)
        self._penalty_noise = None
        if config.algo_name == "mobile" and self._real_rows < rows:
            samples = len(buffers[0].dynamics.elites), config.num_samples
            shape = rows - self._real_rows, *samples, data.state_action.shape[1] + 1
            self._penalty_noise = torch.empty(len(seeds), *shape, device=device)
        self.loss_sums = torch.zeros(len(seeds), len(LOSS_NAMES), device=device)
        """Each seed's `LOSS_NAMES`, summed since the epoch began."""
        self._update = Graphed(self._learn_from_draws, device, config.cuda_graphs)

    def begin(self, step: int) -> None:
        """Set the actor's learning rate and the buffers' sizes for the updates from `step` on.

        Call this again at each new epoch, and after each round of rollouts.
        """
        config = self._config
        if step % config.step_per_epoch == 0:
            self.loss_sums.zero_()
        fraction = step // config.step_per_epoch / config.epoch
        decay = 1.0
        if config.lr_scheduler:
            decay = (1 + math.cos(math.pi * fraction)) / 2
        self._agent.set_actor_lr(config.actor_lr * decay)
        for sizes, buffer in zip(self._sizes, self._buffers, strict=True):
            sizes[: self._real_rows].fill_(len(self._data))
            sizes[self._real_rows :].fill_(max(len(buffer.ring), 1))  # 0 only for a failed seed

    def update(self, step: int) -> None:
        """Make this step's update for every seed."""
        generator = self._generator
        for member, seed in enumerate(self._seeds):
            generator.manual_seed(derived_seed(seed, _UPDATE_STREAM, step))
            self._picks[member].random_(generator=generator)
            self._noise[member].normal_(generator=generator)
            if self._penalty_noise is not None:
                self._penalty_noise[member].normal_(generator=generator)
        self._update()

    def _learn_from_draws(self) -> tuple[Tensor, ...]:
        config = self._config
        size = self._data.observation_size
        from_data, from_model = (self._picks % self._sizes).tensor_split([self._real_rows], dim=1)
        picks = zip(self._buffers, from_model, strict=True)
        imagined = torch.stack(
            [buffer.ring.storage.index_select(0, rows) for buffer, rows in picks]
        )
        batch = Transitions(torch.cat([self._data.rows[from_data], imagined], dim=1), size)
        penalty = None
        if config.algo_name == "mobile":
            penalty = torch.zeros_like(batch.reward)
        if penalty is not None and self._penalty_noise is not None:
            ensembles = [buffer.dynamics for buffer in self._buffers]
            penalty[:, self._real_rows :] = config.penalty_coef * bellman_inconsistency(
                Transitions(imagined, size), ensembles, self._agent, self._penalty_noise
            )
        self.loss_sums.add_(self._agent.update(batch, self._noise, penalty))
        return ()
