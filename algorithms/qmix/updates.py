"""Updating a pack's learners: in turn on packed batches, or all at once on padded ones."""

import contextlib
import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from ..common.graphs import Graphed, compiled
from .config import QMIXConfig
from .learner import Learner, Losses
from .replay import Layout, pack, pad, padded_batch

_PADDED_LENGTHS = 4


class Updates:
    """Updates the learners of a pack.

    A CPU is quickest with no padding. A CUDA graph and compiled code need a fixed shape, so for
    them every learner keeps its place in the stack, also when it has finished or has no batch.
    """

    def __init__(
        self,
        config: QMIXConfig,
        learners: Sequence[Learner],
        layout: Layout,
        limit: int,
        device: torch.device,
    ) -> None:
        self._config = config
        self._learners = learners
        self._layout = layout
        self._limit = limit
        self._device = device
        self._update = Graphed(self._update_together, device, config.cuda_graphs)
        self._losses = compiled(self._stacked_losses, config.compile, device, unrolled=True)

    def __call__(self, batches: Mapping[int, Sequence[Tensor]]) -> Sequence[Tensor]:
        """Update the members that have a batch of episodes, and return their `FIGURE_NAMES`."""
        if not (self._update.replays or self._config.compile):
            return [
                self._learners[member].update(pack(episodes, self._layout, self._device))
                for member, episodes in batches.items()
            ]
        filler = next(iter(batches.values()))
        stack = [batches.get(member, filler) for member in range(len(self._learners))]
        with contextlib.ExitStack() as idle:
            for member, learner in enumerate(self._learners):
                if member not in batches:
                    idle.enter_context(learner.left_unchanged())
            figures = self._update(*pad(stack, self._padded_length(stack)))
        return [figures[member] for member in batches]

    def _padded_length(self, stack: Sequence[Sequence[Tensor]]) -> int:
        """Return the length to pad to. There are only a few, since each needs its own graph."""
        if self._config.compile:  # each length would take minutes to compile
            return self._limit
        longest = max(len(episode) - 1 for episodes in stack for episode in episodes)
        unit = math.ceil(self._limit / _PADDED_LENGTHS)
        return math.ceil(longest / unit) * unit

    def _update_together(self, rows: Tensor, real: Tensor) -> tuple[Tensor, ...]:
        learners = self._learners
        for learner in learners:
            learner.clear_gradients()
        each = [dict(learner.objective.named_parameters()) for learner in learners]
        weights = {name: torch.stack([named[name] for named in each]) for name in each[0]}
        losses = Losses(*self._losses(weights, rows, real))
        torch.autograd.backward((losses.team + losses.tasks).sum())
        by_member = torch.stack(losses, dim=1).detach()
        return tuple(learner.step(row) for learner, row in zip(learners, by_member, strict=True))

    def _stacked_losses(
        self, weights: dict[str, Tensor], rows: Tensor, real: Tensor
    ) -> tuple[Tensor, ...]:
        """Return the fields of `Losses` [S], from weights and batches with an axis of seeds."""

        def losses(weights: dict[str, Tensor], rows: Tensor, real: Tensor) -> tuple[Tensor, ...]:
            batch = padded_batch(rows, real, self._layout)
            return tuple(torch.func.functional_call(self._learners[0].objective, weights, (batch,)))

        return tuple(torch.vmap(losses)(weights, rows, real))
