"""Playing the policy in the dynamics ensemble, with the dynamics reward as a filter."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from ..common.buffers import Transitions
from ..common.graphs import Graphed
from ..common.stopping import StopRequest
from .config import MorecConfig
from .data.tasks import Task
from .model.dynamics import Dynamics
from .oracle import Oracle

_SOFTMAX_TEMPERATURE = 0.1
_STEPS_BETWEEN_LOOKS = 10

Policy = Callable[[Tensor], Tensor]
Scorer = Callable[[Tensor, Tensor], Tensor]
"""A scorer maps (s, a) [B, S + A] and candidates for s' - s [B, K, S] to rewards [B, K]."""


class Round(NamedTuple):
    """The steps of a round of rollouts: all first steps, then all second steps, and so on.

    `numbers` holds each step's place in its rollout, counted from 1.
    """

    transitions: Transitions
    numbers: Tensor
    metrics: dict[str, float]


class _Step(NamedTuple):
    rows: Tensor
    uncertainty: Tensor
    dynamics_reward: Tensor
    ended_early: Tensor
    """Whether the dynamics reward ended the rollout where the task would have gone on."""


class Simulator:
    """Plays rounds of rollouts. The scorer or the oracle, if there is one, chooses each step."""

    def __init__(
        self,
        task: Task,
        dynamics: Dynamics,
        policy: Policy,
        score: Scorer | None,
        config: MorecConfig,
        graphs: bool = False,
        oracle: Oracle | None = None,
    ) -> None:
        self._task = task
        self._dynamics = dynamics
        self._policy = policy
        self._score = score
        self._config = config
        self._oracle = oracle
        device = dynamics.elites.device
        # The oracle steps an environment on the CPU, which no graph can hold.
        self._step = Graphed(self.step, device, graphs and not oracle)
        self._may_end_early = torch.arange(config.rollout_length, device=device).ge(
            config.minimal_rollout_length
        )

    @torch.no_grad()
    def play(self, starts: Tensor, stop: StopRequest | None = None) -> Round | None:
        """Play a rollout from each start. Return None if the job is stopped first."""
        observation = starts
        size = starts.shape[1]
        going = torch.ones(len(starts), dtype=torch.bool, device=starts.device)
        steps = []
        for number, may_end_early in enumerate(self._may_end_early, 1):
            if stop:
                return None
            step = _Step(*self._step(observation, may_end_early))
            # With no clip or bound on the state, a long rollout can overflow. It ends there.
            kept = going & step.rows.square().sum(dim=1).isfinite()
            steps.append((kept, torch.full_like(step.uncertainty, number), *step))
            transitions = Transitions(step.rows, size)
            observation = transitions.next_observation
            going = kept & (transitions.terminal == 0)
            # A graph has one shape, so it goes on stepping rollouts that have ended.
            if not self._step.replays:
                observation = observation[going]
                going = going[going]
            if not len(going) or (number % _STEPS_BETWEEN_LOOKS == 0 and not going.any()):
                break
        kept, *columns = map(torch.cat, zip(*steps, strict=True))
        numbers, *fields = (column[kept] for column in columns)
        played = _Step(*fields)
        transitions = Transitions(played.rows, size)
        figures = {
            "rollout/reward": transitions.reward.mean(),
            "rollout/uncertainty": played.uncertainty.mean(),
        }
        if self._score:
            figures["rollout/dynamics_reward"] = played.dynamics_reward.mean()
        metrics = {name: figure.item() for name, figure in figures.items()}
        if self._score:
            metrics["rollout/ended_early"] = played.ended_early.sum().item() / len(starts)
        return Round(transitions, numbers, {"rollout/length": len(numbers) / len(starts)} | metrics)

    def candidates(self, state_action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return candidates for s' [B, K, S] and the reward [B, K], and MOPO's uncertainty [B]."""
        each = 1
        if self._score or self._oracle:
            each = self._config.resample_num_in_transition
        noise = self._dynamics.noise(len(state_action), each)
        if self._config.transition_choice == "mean":
            means, uncertainty = self._dynamics.sample_elites(state_action, noise.zero_())
            samples = means.mean(dim=1, keepdim=True)
        else:
            samples, uncertainty = self._dynamics.sample_elites(state_action, noise)
        deltas, reward = samples.flatten(1, 2).tensor_split([-1], dim=2)
        reached = state_action[:, None, : deltas.shape[2]] + deltas
        clip = self._task.state_clip
        if clip:
            reached = reached.clamp(-clip, clip)
        return reached, reward.squeeze(2), uncertainty

    def step(self, observation: Tensor, may_end_early: Tensor) -> _Step:
        """Take one model step from each observation [B, S], with the policy's action."""
        config = self._config
        action = self._policy(observation)
        state_action = torch.cat([observation, action], dim=1)
        reached, reward, uncertainty = self.candidates(state_action)

        rows = torch.arange(len(observation), device=observation.device)
        deltas = reached - observation.unsqueeze(1)
        score = torch.full_like(uncertainty, torch.inf)  # only the dynamics reward ends rollouts
        if self._score:
            scores = self._score(state_action, deltas)
            chosen = choose(scores, config.reward_use_type)
            score = scores[rows, chosen]
        elif self._oracle:
            chosen = self._oracle.errors(state_action, deltas).argmin(dim=1)
        else:
            chosen = torch.randint_like(rows, reached.shape[1])
        reached = reached[rows, chosen]
        reward = reward[rows, chosen]

        terminal = self._task.terminates(reached)
        ended_early = may_end_early & (score < config.terminal_dynamics_reward) & ~terminal
        clip = self._task.reward_clip
        if clip:
            reward = reward.clamp(-clip, clip)
        if config.algo_name == "mopo":
            reward = reward - config.penalty_coef * uncertainty
        step = Transitions.pack(observation, action, reached, reward, terminal | ended_early)
        return _Step(step.rows, uncertainty, score, ended_early)


def choose(scores: Tensor, reward_use_type: str) -> Tensor:
    """Return the index [B] of the candidate that --reward_use_type picks from scores [B, K]."""
    if reward_use_type == "softmax_elite":
        # The largest of logits plus Gumbel noise is a sample from their softmax.
        scores = scores / _SOFTMAX_TEMPERATURE - torch.empty_like(scores).exponential_().log()
    return scores.argmax(dim=1)
