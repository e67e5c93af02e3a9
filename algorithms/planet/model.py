"""The recurrent state-space model, for a pack of seeds. Every tensor leads with the seed."""

from typing import NamedTuple

import torch
from torch import Tensor, nn, relu_
from torch.nn.functional import softplus

from ..common.networks import StackedGRU, StackedLinear, StackedMLP
from .config import PlaNetConfig
from .images import image_networks
from .losses import Gaussian
from .tasks import ControlTask

_MIN_STD = 0.1


class Latent(NamedTuple):
    """The model's latent state, which has a deterministic and a stochastic part."""

    belief: Tensor
    """The deterministic part: the GRU's summary of all earlier states and actions."""
    state: Tensor
    """The stochastic part."""

    def features(self) -> Tensor:
        """Return both parts side by side, as the decoder and the reward model take them."""
        return torch.cat([self.belief, self.state], dim=-1)


class WorldModel(nn.Module):
    """Each seed's recurrent state-space model, with its encoder, decoder and reward model."""

    def __init__(self, task: ControlTask, config: PlaNetConfig, seeds: int) -> None:
        super().__init__()
        belief = config.belief_size
        state = config.state_size
        hidden = config.hidden_size
        self._belief_size = belief
        self._state_size = state
        self.before_gru = StackedLinear(seeds, state + task.action_size, hidden)
        self.gru = StackedGRU(seeds, hidden, belief)
        self.to_prior = StackedMLP(seeds, [belief, hidden, 2 * state], relu_)
        # The posterior's hidden layer is the sum of this and the encoder's last layer.
        self.from_belief = StackedLinear(seeds, belief, hidden)
        self.to_posterior = StackedLinear(seeds, hidden, 2 * state)
        self.to_outcome = StackedMLP(seeds, [belief + state, hidden, hidden, 2], relu_)
        if task.brightest:
            self.encoder, self.decoder = image_networks(seeds, task.shape[0], config)
        else:
            self.encoder = StackedMLP(seeds, [task.shape[0], hidden, hidden], relu_)
            self.decoder = StackedMLP(seeds, [belief + state, hidden, hidden, task.shape[0]], relu_)

    def blank(self, rows: int) -> Latent:
        """Return the latent [S, rows, ...] from before an episode's first observation."""
        bias = self.before_gru.bias
        return Latent(
            bias.new_zeros(len(bias), rows, self._belief_size),
            bias.new_zeros(len(bias), rows, self._state_size),
        )

    def next_belief(self, latent: Latent, action: Tensor) -> Tensor:
        x = self.before_gru.forward(torch.cat([latent.state, action], dim=-1))
        return self.gru.step(relu_(x), latent.belief)

    def prior(self, belief: Tensor) -> Gaussian:
        """Return the distribution of the state before the observation is seen."""
        return _gaussian(self.to_prior.forward(belief))

    def posterior(self, belief: Tensor, encoded: Tensor) -> Gaussian:
        """Return the distribution of the state, given the encoded observation."""
        return _gaussian(
            self.to_posterior.forward(relu_(self.from_belief.forward(belief) + encoded))
        )

    def outcome(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Predict the scaled reward of the action that led here, and the logit of termination."""
        reward, logit = self.to_outcome.forward(features).unbind(-1)
        return reward, logit

    def filter(
        self, encoded: Tensor, action: Tensor, first: Tensor, noise: Tensor
    ) -> tuple[Latent, Gaussian]:
        """Return sampled latents and posteriors [S, T * B, ...] along chunks [S, T, B, ...].

        `action` is the one that led to each observation. Where `first`, the past is forgotten.
        """
        latent = self.blank(action.shape[2])
        steps = []
        kept = (~first).unsqueeze(-1).float()
        by_time = (x.unbind(1) for x in (encoded, action * kept, kept, noise))
        for encoded_t, a_tm1, kept_t, noise_t in zip(*by_time, strict=True):
            belief = self.next_belief(Latent(latent.belief * kept_t, latent.state * kept_t), a_tm1)
            posterior = self.posterior(belief, encoded_t)
            latent = Latent(belief, torch.addcmul(posterior.mean, posterior.std, noise_t))
            steps.append((*latent, *posterior))
        belief, state, mean, std = (torch.cat(part, dim=1) for part in zip(*steps, strict=True))
        return Latent(belief, state), Gaussian(mean, std)

    def imagine(self, latent: Latent, actions: Tensor) -> Tensor:
        """Return the features [S, H * N, ...] after actions [S, N, H, A], by the prior's means."""
        features = []
        for action in actions.unbind(2):
            belief = self.next_belief(latent, action)
            latent = Latent(belief, self.to_prior.forward(belief)[..., : self._state_size])
            features.append(latent.features())
        return torch.cat(features, dim=1)


def _gaussian(outputs: Tensor) -> Gaussian:
    mean, raw = outputs.chunk(2, dim=-1)
    return Gaussian(mean, softplus(raw) + _MIN_STD)
