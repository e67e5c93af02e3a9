"""Two tiny games whose best returns are known."""

import numpy as np

from ...common.environments import Array
from ..config import QMIXConfig
from .interface import Game, Games, Result, Spec, Team, View, construct, require_known


def _seen_by_both(state: Array, actions: int) -> View:
    return View(np.stack([state, state]), state.copy(), np.ones((2, actions), dtype=bool))


class TwoStep(Game):
    """The QMIX paper's game. The first agent picks A, which pays 7, or B, which can pay 8."""

    spec = Spec(agents=2, observation=3, state=3, actions=2, limit=2)
    _PAYOFFS = (((7, 7), (7, 7)), ((0, 1), (1, 8)))

    def reset(self, seed: int) -> View:
        self._stage = 0
        return self._view()

    def step(self, actions: Array) -> tuple[View, Result]:
        first, second = actions
        last = self._stage != 0
        reward = 0
        if last:
            reward = self._PAYOFFS[self._stage - 1][first][second]
        self._stage = self._stage or 1 + first
        return self._view(), Result(reward, np.zeros(0), terminated=last, ended=last)

    def _view(self) -> View:
        return _seen_by_both(np.eye(3)[self._stage], actions=2)


class Dependency(Game):
    """A game of three tasks, where each action stands for a task.

    A task pays once, when both agents choose it. The last task needs the other two done first.
    """

    spec = Spec(agents=2, observation=3, state=3, actions=3, limit=10, targets=3, can_win=True)
    _PAYOFFS = (4, 3, 1)

    def reset(self, seed: int) -> View:
        self._progress = np.zeros(3)
        return _seen_by_both(self._progress, actions=3)

    def step(self, actions: Array) -> tuple[View, Result]:
        task = actions[0]
        credit = np.zeros(3)
        if task == actions[1] and (task < 2 or self._progress[:2].all()):
            credit[task] = self._PAYOFFS[task] * (1 - self._progress[task])
            self._progress[task] = 1
        won = bool(self._progress[2])
        return _seen_by_both(self._progress, actions=3), Result(credit.sum(), credit, won, won, won)


_GAMES = {"matrix/two_step": TwoStep, "matrix/dependency": Dependency}


def make_team(config: QMIXConfig, copies: int) -> Team:
    """Make copies of the matrix game that --task names."""
    require_known(config.task, _GAMES)
    return Games(lambda _: construct(_GAMES[config.task], **config.env_options()), copies)
