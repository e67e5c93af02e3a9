"""SMAClite: SMAC's maps, units and rewards in a simulator that needs no game."""

import contextlib
from typing import Any

import numpy as np

from ...common.environments import Array
from ...common.exits import BadInput
from ..config import QMIXConfig
from .interface import Game, Games, Result, Spec, Team, View, require_known
from .neighbours import MOST_POINTS, FewPoints

_INSTALL = "pip install git+https://github.com/uoe-agents/smaclite.git"
_COMPILED = "https://github.com/micadam/SMAClite-Python-RVO2"
_KILL_REWARD = 10
_BEST_RETURN = 20
# SMAClite's battles have no time limit, so each map gets SMAC's.
LIMITS = {
    "2s3z": 120,
    "3s5z": 150,
    "2s_vs_1sc": 300,
    "3s_vs_5z": 250,
    "3s5z_vs_3s6z": 170,
    "10m_vs_11m": 150,
    "27m_vs_30m": 180,
    "2c_vs_64zg": 400,
    "bane_vs_bane": 200,
    "corridor": 400,
    "MMM": 150,
    "MMM2": 180,
}


class Battle(Game):
    """One SMAClite battle, which credits each step's reward to the enemies that were hit."""

    def __init__(self, env: Any, limit: int) -> None:
        self._env = env
        self.reset(0)
        names = [unit.type.stats.name for unit in self._enemies]
        self.spec = Spec(
            *(env.n_agents, env.obs_size, env.state_size, env.n_actions, limit),
            targets=len(names),
            target_types=tuple(names.index(name) for name in names),
            can_win=True,
        )

    def reset(self, seed: int) -> View:
        self._env.last_actions.fill(0)  # or the first state would hold the last episode's
        observations, _ = self._env.reset(seed=seed)
        self._enemies = list(self._env.enemies.values())  # it forgets those that die
        return self._view(observations)

    def step(self, actions: Array) -> tuple[View, Result]:
        before = self._enemy_worth()
        observations, reward, terminated, _, info = self._env.step(actions.tolist())
        credit = (before - self._enemy_worth()).clip(min=0)  # it pays nothing for regrowth
        result = Result(reward, credit, terminated, terminated, info["battle_won"])
        return self._view(observations), result

    def _enemy_worth(self) -> Array:
        """Return the reward that killing each enemy would still bring."""
        worth = [unit.hp and unit.hp + unit.shield + _KILL_REWARD for unit in self._enemies]
        return np.array([each * _BEST_RETURN / self._env.max_reward for each in worth])

    def _view(self, observations: Any) -> View:
        env = self._env
        return View(np.array(observations), env.get_state(), np.array(env.get_avail_actions()))

    def frame(self) -> Array | None:
        with contextlib.redirect_stdout(None):  # pygame's greeting
            return np.array(self._env.render())

    def close(self) -> None:
        self._env.close()


def make_team(config: QMIXConfig, copies: int) -> Team:
    """Make copies of a SMAClite map, or raise BadInput with how to install SMAClite."""
    require_known(config.task, (f"smaclite/{name}" for name in LIMITS))
    name = config.task.partition("/")[2]
    compiled = _wants_compiled_collisions(config)
    try:
        from smaclite.env import SMACliteEnv
        from smaclite.env.maps.map import MapPreset
        from smaclite.env.rvo2 import neighbour_finder
    except ModuleNotFoundError as error:
        raise BadInput(
            f"SMAClite is not installed (no module {error.name}). Run: {_INSTALL}"
        ) from error
    except OSError as error:  # it pins an Rtree that has no wheels after Python 3.10
        raise BadInput(f"SMAClite cannot load: {error}. Run: pip install -U rtree") from error
    layout = next(preset.value for preset in MapPreset if preset.value.name == name)
    neighbour_finder.KDTree = _searchable

    def make_game(index: int) -> Game:
        try:
            with contextlib.redirect_stdout(None):  # each copy says how it avoids collisions
                env = SMACliteEnv(map_info=layout, use_cpp_rvo2=compiled, render_mode="rgb_array")
        except ModuleNotFoundError as error:
            raise BadInput(
                f"use_cpp_rvo2 needs the module {error.name}. Build it from {_COMPILED}, "
                "or leave out --env_kwargs."
            ) from error
        return Battle(env, LIMITS[name])

    return Games(make_game, copies)


def _searchable(points: list[Array]) -> Any:
    """Return a neighbour search over these points, in place of SMAClite's `KDTree`."""
    if len(points) <= MOST_POINTS:
        return FewPoints(points)
    from sklearn.neighbors import KDTree

    return KDTree(points)


def _wants_compiled_collisions(config: QMIXConfig) -> bool:
    """Return `use_cpp_rvo2` from --env_kwargs, and refuse any other argument.

    SMAClite itself accepts any argument, and would ignore a misspelt one.
    """
    options = config.env_options()
    compiled = options.pop("use_cpp_rvo2", False)
    if options or not isinstance(compiled, bool):
        raise BadInput(
            'the only --env_kwargs for smaclite is {"use_cpp_rvo2": true} or false, '
            f"not {config.env_kwargs}."
        )
    return compiled
