"""Playing rounds of episodes, to learn from or to evaluate."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..common.environments import Array, derived_seed
from ..common.exits import TrainingFailed
from .agents import Agents
from .decomposition import Tasks
from .replay import Layout
from .teams.interface import Team, View

_MOST_CRASHED_ROUNDS = 10


class Outcome(NamedTuple):
    """The return and the length of an episode, and whether the team won it."""

    episode_return: float
    length: int
    won: bool


class Episode(NamedTuple):
    """A played episode: its rows as `Layout` arranges them, and how it turned out."""

    rows: Tensor
    outcome: Outcome


@dataclass(frozen=True)
class Player:
    """Plays a team's episodes with the agents' network."""

    team: Team
    agents: Agents
    tasks: Tasks

    @property
    def layout(self) -> Layout:
        return Layout(self.team.spec, self.tasks.number)

    def play(
        self, seed: int, epsilon: float, watch: Callable[[], None] = lambda: None
    ) -> list[Episode]:
        """Play an episode in each copy, and return those in which the game did not crash.

        The round is played again if all crash, so at least one episode is returned. `watch` is
        called after the reset and after each step.
        """
        for _ in range(_MOST_CRASHED_ROUNDS):
            episodes = self._round(seed, epsilon, watch)
            if episodes:
                return episodes
        raise TrainingFailed(f"the game crashed in {_MOST_CRASHED_ROUNDS} rounds running.")

    def evaluate(self, count: int, seed: int, epsilon: float = 0.0) -> dict[str, float]:
        """Return the metrics of `count` episodes.

        They have the same starts every time, where the environment allows that.
        """
        episodes: list[Episode] = []
        while len(episodes) < count:
            episodes += self.play(derived_seed(seed, len(episodes)), epsilon)
        return self.summarise("eval", [episode.outcome for episode in episodes[:count]])

    def summarise(self, prefix: str, episodes: Sequence[Outcome]) -> dict[str, float]:
        """Return the episodes' return, length and any win rate, as metrics under `prefix`."""
        returns = [episode.episode_return for episode in episodes]
        summary = {
            "return": statistics.fmean(returns),
            "return_std": float(np.std(returns)),
            "length": statistics.fmean(episode.length for episode in episodes),
        }
        if self.team.spec.can_win:
            summary["win_rate"] = statistics.fmean(episode.won for episode in episodes)
        return {f"{prefix}/{name}": value for name, value in summary.items()}

    @torch.no_grad()
    def _round(self, seed: int, epsilon: float, watch: Callable[[], None]) -> list[Episode]:
        spec = self.team.spec
        copies = self.team.copies
        layout = self.layout
        device = self.agents.ids.device
        generator = torch.Generator().manual_seed(seed)
        live = np.arange(copies)
        returns = np.zeros(copies)
        won, crashed = np.zeros((2, copies), dtype=bool)
        hidden = torch.zeros(copies, spec.agents, self.agents.cell.hidden_size, device=device)
        nothing_yet = np.full((copies, spec.agents), -1), np.zeros((copies, self.tasks.number + 1))
        rows = _rows(self.team.reset(seed), *nothing_yet)
        moments = [rows]
        owners = [live]
        watch()
        for _ in range(spec.limit):
            now = layout.unpack(rows.to(device))
            inputs = self.agents.inputs(now.observation, now.last_action)
            values, hidden = self.agents.step(inputs, hidden)
            greedy = values.greedy(now.available).cpu()
            actions = explore(greedy, now.available.cpu(), epsilon, generator).numpy()
            view, result = self.team.step(actions, live)
            watch()
            rows = _rows(view, actions, self.tasks.rewards(result), result.terminated)
            moments.append(rows)
            owners.append(live)
            returns[live] += result.reward
            won[live] = result.won
            crashed[live] = result.crashed
            if result.ended.any():
                going_on = np.flatnonzero(~result.ended)
                live = live[going_on]
                rows = rows[going_on]
                hidden = hidden[going_on]
                if not len(live):
                    break
        everything = torch.cat(moments)
        owner = np.concatenate(owners)
        played = {i: everything[np.flatnonzero(owner == i)] for i in np.flatnonzero(~crashed)}
        return [
            Episode(rows, Outcome(float(returns[i]), len(rows) - 1, bool(won[i])))
            for i, rows in played.items()
        ]


def explore(
    greedy: Tensor, available: Tensor, epsilon: float, generator: torch.Generator
) -> Tensor:
    """Replace each agent's greedy action, with chance epsilon, by a random available one."""
    if not epsilon:
        return greedy
    random = ((1 + torch.rand(available.shape, generator=generator)) * available).argmax(dim=-1)
    return torch.where(torch.rand(greedy.shape, generator=generator) < epsilon, random, greedy)


def _rows(view: View, *step: Array) -> Tensor:
    """Lay a view, and the step that led to it, side by side as one float32 row for each copy."""
    fields = [field.reshape(len(field), -1) for field in (*view, *step)]
    return torch.from_numpy(np.concatenate(fields, axis=1, dtype=np.float32, casting="unsafe"))
