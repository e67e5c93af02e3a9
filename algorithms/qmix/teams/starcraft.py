"""SMAC, on the real StarCraft II."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ...common.environments import Array, derived_seed
from ...common.exits import BadInput
from ..config import QMIXConfig
from .interface import Game, Games, Result, Spec, Team, View, construct, env_options, require_known

_INSTALL = "pip install git+https://github.com/oxwhirl/smac.git"


class Battle(Game):
    """One StarCraft II process. If `credited`, it also tells the reward that each enemy gave."""

    def __init__(self, make: Callable[[], Any], credited: bool) -> None:
        self._make = make
        self._credited = credited
        self._launch()
        info = self._game.get_env_info()
        keys = ("n_agents", "obs_shape", "state_shape", "n_actions", "episode_limit")
        self.spec = Spec(*(info[key] for key in keys))._replace(can_win=True)
        if credited:
            types = tuple(unit.unit_type for unit in self._game.enemies.values())
            self.spec = self.spec._replace(targets=len(types), target_types=types)

    def _launch(self) -> None:
        self._game = self._make()
        try:
            self._game.reset()
        except Exception as error:  # pysc2 raises a different kind in each release
            self._game.close()
            problem = _what_is_missing(self._game.map_name)
            if problem:
                raise BadInput(problem) from error
            raise
        self._untouched = True
        self._has_finished_one = False

    def reset(self, seed: int) -> View:
        """Start an episode. `seed` is not used, because the game takes one seed, at its launch."""
        # Until an episode has run to its end, each reset() of SMAC's starts another game process
        # and adds the enemies' health to the reward's divisor once more.
        if self._has_finished_one:
            self._game.reset()
        elif not self._untouched:
            self._game.close()
            self._launch()
        return self._view()

    def step(self, actions: Array) -> tuple[View, Result]:
        self._untouched = False
        before = self._enemy_worth()
        reward, ended, info = self._game.step(actions.tolist())
        crashed = not info  # SMAC has restarted the game, and its units are gone
        self._has_finished_one |= ended and not crashed
        lost = before - self._enemy_worth()
        # SMAC pays for the size of the net change, so also for shields that regrow. Tasks do not.
        paid = lost.sum()
        if self._game.reward_only_positive:
            paid = abs(paid)
        credit = lost.clip(min=0)
        terminated = ended and not info.get("episode_limit")
        won = info.get("battle_won", False)
        result = Result(reward, credit, terminated, ended, won, crashed, hint=credit.sum() - paid)
        return self._view(), result

    def _enemy_worth(self) -> Array:
        """Return the reward that killing each enemy would still bring."""
        game = self._game
        if not self._credited:
            return np.zeros(0)
        worth = [
            unit.health and unit.health + unit.shield + game.reward_death_value
            for unit in game.enemies.values()
        ]
        scale = 1
        if game.reward_scale:
            scale = game.reward_scale_rate / game.max_reward
        if game.reward_sparse:
            return np.array([0] * len(worth))
        return np.array([scale * each for each in worth])

    def _view(self) -> View:
        game = self._game
        return View(np.array(game.get_obs()), game.get_state(), np.array(game.get_avail_actions()))

    def save_replay(self, path: Path) -> Path | None:
        self._game.replay_dir = str(path.absolute().parent)
        self._game.replay_prefix = path.stem
        self._game.save_replay()
        return path.with_name(f"{path.stem}_*.SC2Replay")  # pysc2 adds the time

    def close(self) -> None:
        self._game.close()


def _what_is_missing(map_name: str) -> str | None:
    """Return how to install the game or the map, or None if both are there."""
    folder = Path(os.environ.get("SC2PATH") or "~/StarCraftII").expanduser()
    if not (folder / "Versions").is_dir():
        return (
            f"StarCraft II is not in {folder}. Unzip the Linux package from "
            "https://github.com/Blizzard/s2client-proto#downloads there, or set SC2PATH to it. "
            f"--task smax/{map_name} needs no game."
        )
    if not (folder / f"Maps/SMAC_Maps/{map_name}.SC2Map").is_file():
        return (
            f"{folder}/Maps/SMAC_Maps has no {map_name}.SC2Map. Unzip https://github.com/oxwhirl/"
            f"smac/releases/download/v0.1-beta1/SMAC_Maps.zip into {folder}/Maps."
        )
    return None


def make_team(config: QMIXConfig, copies: int) -> Team:
    """Launch a StarCraft II process for each copy, or raise BadInput if SMAC is missing."""
    try:
        from smac.env import StarCraft2Env
        from smac.env.starcraft2.maps import smac_maps
    except ModuleNotFoundError as error:
        if error.name == "smac.env":
            raise BadInput(
                "the installed `smac` is PyPI's unrelated optimiser. "
                f"Run: pip uninstall smac && {_INSTALL}"
            ) from error
        raise BadInput(
            f"SMAC is not installed (no module {error.name}). In a virtualenv without jaxmarl, "
            f"whose protobuf it cannot share, run: {_INSTALL}"
        ) from error
    require_known(config.task, (f"smac/{name}" for name in smac_maps.get_smac_map_registry()))
    given = env_options(config, map_name="--task", seed="--seed")
    if not isinstance(given.get("continuing_episode", False), bool):
        raise BadInput("continuing_episode in --env_kwargs must be true or false, without quotes.")

    def make_game(index: int) -> Game:
        options = given | {
            "map_name": config.task.partition("/")[2],
            "seed": derived_seed(config.seed, index) % 2**31,
        }
        return Battle(lambda: construct(StarCraft2Env, **options), config.decomposition != "none")

    return Games(make_game, copies, threaded=True)
