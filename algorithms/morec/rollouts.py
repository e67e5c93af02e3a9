"""Playing the policy in the dynamics ensemble, with the dynamics reward as a filter."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from ..common.buffers import Transitions
from .config import MorecConfig
from .data.tasks import Task
from .model.dynamics import Dynamics
from .sac import Actor

_SOFTMAX_TEMPERATURE = 0.1

Scorer = Callable[[Tensor, Tensor], Tensor]
"""(s, a) [B, S + A] and candidates for s' - s [B, K, S], to dynamics rewards [B, K]."""


class RolloutStep(NamedTuple):
    transitions: Transitions
    uncertainty: Tensor
    dynamics_reward: Tensor | None


@dataclass(frozen=True)
class Simulator:
    task: Task
    dynamics: Dynamics
    score: Scorer | None
    config: MorecConfig

    @torch.no_grad()
    def rollouts(self, actor: Actor, observation: Tensor) -> Iterator[RolloutStep]:
        """Yield each step of the rollouts that are still going."""
        for number in range(1, self.config.rollout_length + 1):
            step = self.step(observation, actor.sample(observation)[0], number)
            yield step
            observation = step.transitions.next_observation[step.transitions.terminal == 0]
            if not len(observation):
                return

    def step(self, observation: Tensor, action: Tensor, number: int) -> RolloutStep:
        config = self.config
        state_action = torch.cat([observation, action], dim=1)
        each = config.resample_num_in_transition if self.score else 1
        samples, uncertainty = self.dynamics.sample_elites(state_action, each)
        samples = samples.flatten(1, 2)
        reached, reward = observation.unsqueeze(1) + samples[..., :-1], samples[..., -1]
        if clip := self.task.state_clip:
            reached = reached.clamp(-clip, clip)

        rows = torch.arange(len(observation), device=observation.device)
        score = None
        if self.score:
            scores = self.score(state_action, reached - observation.unsqueeze(1))
            chosen = choose(scores, config.reward_use_type)
            score = scores[rows, chosen]
        else:
            chosen = torch.randint_like(rows, samples.shape[1])
        reached, reward = reached[rows, chosen], reward[rows, chosen]

        terminal = self.task.terminates(reached)
        if score is not None and number > config.minimal_rollout_length:
            terminal |= score < config.terminal_dynamics_reward
        if config.algo_name == "mopo":
            reward = reward - config.penalty_coef * uncertainty
        transitions = Transitions.pack(observation, action, reached, reward, terminal)
        # With no clip or bound on the state, a long rollout can overflow. It ends there.
        sound = transitions.rows.square().sum(dim=1).isfinite()
        return RolloutStep(
            transitions[sound], uncertainty[sound], None if score is None else score[sound]
        )


def choose(scores: Tensor, reward_use_type: str) -> Tensor:
    if reward_use_type == "softmax_elite":
        # The largest of logits plus Gumbel noise is a sample from their softmax.
        scores = scores / _SOFTMAX_TEMPERATURE - torch.empty_like(scores).exponential_().log()
    return scores.argmax(dim=1)


def summarise(steps: Sequence[RolloutStep], starts: int) -> dict[str, float]:
    columns = {
        "rollout/reward": [step.transitions.reward for step in steps],
        "rollout/uncertainty": [step.uncertainty for step in steps],
        "rollout/dynamics_reward": [r for step in steps if (r := step.dynamics_reward) is not None],
    }
    means = {name: torch.cat(parts).mean().item() for name, parts in columns.items() if parts}
    return {"rollout/length": sum(len(step.transitions) for step in steps) / starts, **means}
