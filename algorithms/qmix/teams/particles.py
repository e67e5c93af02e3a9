"""MPE's tag and spread, from mpe2."""

from typing import Any

import numpy as np
from mpe2 import simple_spread_v4, simple_tag_v4

from ...common.environments import Array
from ..config import QMIXConfig
from .interface import Game, Games, Result, Team, View, construct, env_options, require_known
from .parallel_api import ParallelGame

_MOVES = np.array([[-1, 0], [1, 0], [0, -1], [0, 1]])  # actions 1 to 4
_LOOK_AHEAD = 0.2


def flee(env: Any, name: str) -> int:
    """Return the evader's move that stays in the arena and ends farthest from any pursuer."""
    agents = env.unwrapped.world.agents
    (position,) = (agent.state.p_pos for agent in agents if agent.name == name)
    pursuers = np.array([agent.state.p_pos for agent in agents if agent.adversary])
    ahead = position + _LOOK_AHEAD * _MOVES
    safety = np.linalg.norm(ahead[:, None] - pursuers, axis=2).min(axis=1)
    outside = (np.abs(ahead) - 1).clip(min=0).sum(axis=1)
    return 1 + int(np.argmax(safety - 100 * outside))


class _Particles(ParallelGame):
    def __init__(self, env: Any, team: str, distance_penalty: float) -> None:
        super().__init__(env, team, flee, limit=None)
        self._distance_penalty = distance_penalty

    def step(self, actions: Array) -> tuple[View, Result]:
        view, result = super().step(actions)
        if not self._distance_penalty:
            return view, result
        agents = self._env.unwrapped.world.agents
        positions = np.array([agent.state.p_pos for agent in agents])
        pursuing = np.array([agent.adversary for agent in agents])
        gaps = np.linalg.norm(positions[pursuing, None] - positions[~pursuing], axis=2)
        return view, result._replace(hint=-self._distance_penalty * gaps.min(axis=1).mean())

    def _state(self, seen: Array) -> Array:
        # MPE's own state is the same observations, worked out a second time.
        return seen.ravel()


def make_team(config: QMIXConfig, copies: int) -> Team:
    """Make copies of the MPE task that --task names. In tag, the pursuers learn."""
    require_known(config.task, ["mpe/simple_tag", "mpe/simple_spread"])
    if config.task == "mpe/simple_tag":
        module = simple_tag_v4
        team = "adversary_*"
        flags = {"num_adversaries": "team_size", "num_good": "evaders"}
    else:
        module = simple_spread_v4
        team = "*"
        flags = {"N": "team_size"}
    sizes = {name: getattr(config, flag) for name, flag in flags.items() if getattr(config, flag)}
    options = env_options(config, **{name: f"--{flags[name]}" for name in sizes}) | sizes

    def make_game(_index: int) -> Game:
        return _Particles(construct(module.parallel_env, **options), team, config.distance_penalty)

    return Games(make_game, copies)
