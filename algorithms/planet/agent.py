"""PlaNet for a pack of seeds: the model's update, and filtering and planning to act."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..common.environments import Array
from ..common.graphs import Graphed, compiled
from ..common.seeds import Dice, SeedAdam, stacked, state_of_member
from . import losses
from .config import PlaNetConfig
from .model import Latent, WorldModel
from .planner import cross_entropy_plan, expected_return
from .replay import Replay
from .scales import Scales
from .tasks import ControlTask

FIGURES = ("loss/observation", "loss/reward", "loss/termination", "loss/kl", "loss/overshooting")


class Batch(NamedTuple):
    """B chunks of T steps for each of S seeds, as tensors [S, T, B, ...].

    The fields are the replay's `Rows`, and the noise that latent states are drawn with.
    """

    o_t: Tensor
    a_tm1: Tensor
    r_t: Tensor
    terminated_t: Tensor
    first_t: Tensor
    noise_t: Tensor


class Decision(NamedTuple):
    """The latent after an observation, and the action that was planned from it."""

    latent: Latent
    action: Array
    """[S, N, A]"""
    errors: Array
    """[S, N, 2]: the squared errors of the model's prediction of the observation, and of the
    replay's mean observation."""


class Agent:
    """The world models of a pack of S seeds, with their optimiser and their planner."""

    def __init__(
        self, task: ControlTask, config: PlaNetConfig, device: torch.device, seeds: Sequence[int]
    ) -> None:
        self._config = config
        self._seeds = len(seeds)
        self.model = stacked(lambda members: WorldModel(task, config, members), seeds).to(device)
        self.scales = Scales(task, config, len(seeds)).to(device)
        self.adam = SeedAdam(self.model, 1e-4, config.max_grad_norm)
        self.adam.lr.fill_(config.lr)
        self._losses = compiled(self.losses, config.compile, device, unrolled=True)
        self._update = Graphed(self._descend, device, config.cuda_graphs)
        self._decide = Graphed(self._filter_and_plan, device, config.cuda_graphs)

    def update(self, replays: Sequence[Replay], dice: Dice) -> Tensor:
        """Take one gradient step, and return each seed's `FIGURES`, still on the device.

        The last figure is there only with --overshooting.
        """
        config = self._config
        starts = dice.roll(lambda generator: generator.random(config.batch_size))
        chunks = [
            replay.chunks(draws, config.chunk_length)
            for replay, draws in zip(replays, starts, strict=True)
        ]
        noise = _normal(dice, config.chunk_length, config.batch_size, config.state_size)
        fields = (torch.from_numpy(np.stack(field)) for field in zip(*chunks, strict=True))
        return self._update(*fields, noise)[0]

    def _descend(self, *fields: Tensor) -> tuple[Tensor]:
        loss, figures = self._losses(Batch(*fields))
        self.adam.descend(loss)
        return (figures,)

    def losses(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the sum of the seeds' losses, and each seed's `FIGURES`.

        loss = observation_weight observation + max(0, KL - free_nats)
               + reward_weight (reward + termination + overshooting)
        """
        config = self._config
        model = self.model
        o_t = self.scales.observation(batch.o_t.flatten(1, 2))
        encoded = model.encoder.forward(o_t).view(*batch.first_t.shape, -1)
        latent, posterior = model.filter(encoded, batch.a_tm1, batch.first_t, batch.noise_t)
        features = latent.features()
        follows = ~batch.first_t.flatten(1)
        r_t = self.scales.reward(batch.r_t.flatten(1))
        predicted_r_t, logit_t = model.outcome(features)

        observation = losses.gaussian_loss(model.decoder.forward(features), o_t).mean(1)
        reward = losses.gaussian_loss(predicted_r_t[..., None], r_t[..., None])
        termination = losses.termination_loss(logit_t, batch.terminated_t.flatten(1))
        reward, termination = (losses.masked_mean(x, follows) for x in (reward, termination))
        kl = losses.kl_divergence(posterior, model.prior(latent.belief))
        loss = (
            config.observation_weight * observation
            + config.reward_weight * (reward + termination)
            + losses.beyond_free_nats(kl, config.free_nats).mean(1)
        )
        figures = [observation, reward, termination, kl.mean(1)]
        if config.overshooting:
            figures.append(self._overshooting_loss(latent, batch, r_t))
            loss = loss + config.reward_weight * figures[-1]
        return loss.sum(), torch.stack(figures, dim=1).detach()

    def _overshooting_loss(self, latent: Latent, batch: Batch, r_t: Tensor) -> Tensor:
        """Return the loss [S] on the rewards that the prior alone predicts from each latent.

        A prediction counts only as far as the latent's chunk and its episode go.
        """
        a_t, reward, follows = (
            losses.ahead(x, self._config.overshooting).flatten(2, 3)
            for x in (batch.a_tm1, r_t.view_as(batch.r_t), (~batch.first_t).float())
        )
        predicted, _ = self.model.outcome(self.model.imagine(latent, a_t.transpose(1, 2)))
        errors = losses.gaussian_loss(predicted[..., None], reward.flatten(1)[..., None])
        return losses.masked_mean(errors, follows.cumprod(1).flatten(1) > 0)

    @torch.no_grad()
    def decide(self, latent: Latent, action: Array, observation: Array, dice: Dice) -> Decision:
        """Take in the last action and what it led to, both [S, N, ...], and plan the next."""
        config = self._config
        _, copies, size = action.shape
        noise = _normal(dice, config.iterations, copies, config.candidates, config.horizon, size)
        given = (torch.from_numpy(array) for array in (action, observation))
        belief, state, chosen, errors = self._decide(*latent, *given, noise)
        return Decision(Latent(belief, state), chosen.numpy(force=True), errors.numpy(force=True))

    def _filter_and_plan(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        belief, state, a_tm1, observation, noise = inputs
        model = self.model
        o_t = self.scales.observation(observation)
        belief = model.next_belief(Latent(belief, state), a_tm1)
        expected = model.decoder.forward(Latent(belief, model.prior(belief).mean).features())
        errors = torch.stack([(o_t - expected).square().sum(-1), o_t.square().sum(-1)], dim=-1)
        latent = Latent(belief, model.posterior(belief, model.encoder.forward(o_t)).mean)
        plan = cross_entropy_plan(
            lambda plans: self.score(latent, plans), noise.transpose(0, 1), self._config.elites
        )
        return *latent, plan[:, :, 0], errors

    def score(self, latent: Latent, plans: Tensor) -> Tensor:
        """Predict the returns [S, N, C] of plans [S, N, C, H, A] from latents [S, N, ...]."""
        seeds, copies, candidates, horizon, _ = plans.shape
        start = Latent(
            *(x[:, :, None].expand(-1, -1, candidates, -1).flatten(1, 2) for x in latent)
        )
        reward, logit = self.model.outcome(self.model.imagine(start, plans.flatten(1, 2)))
        reward = self.scales.true_reward(reward)
        ending = logit.sigmoid() * self.scales.terminates
        returns = expected_return(reward.view(seeds, horizon, -1), ending.view(seeds, horizon, -1))
        return returns.view(seeds, copies, candidates)

    def state_of(self, member: int) -> dict[str, Any]:
        """Return one seed's weights, optimiser state and scales.

        A resumed run fits the scales again. They are saved for whoever loads the model alone.
        """
        scales = state_of_member(self.scales.state_dict(), member, self._seeds)
        return {"learner": self.adam.state_of(member), "scales": scales}


def _normal(dice: Dice, *shape: int) -> Tensor:
    """Draw standard normal noise [S, *shape].

    Each seed draws its own, so that it learns in a pack what it would learn alone.
    """
    return torch.from_numpy(dice.roll(lambda rng: rng.standard_normal(shape, np.float32)))
