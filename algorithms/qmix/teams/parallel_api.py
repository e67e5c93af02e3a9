"""Any environment with PettingZoo's parallel API."""

import contextlib
import fnmatch
import importlib
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from ...common.environments import Array
from ...common.exits import BadInput
from ..config import QMIXConfig
from .interface import Game, Games, Result, Spec, Team, View, construct

Opponent = Callable[[Any, str], Any]
"""An opponent chooses the action of an agent outside the team, from the environment and the agent's
name."""


def act_at_random(env: Any, agent: str) -> Any:
    return env.action_space(agent).sample()


class ParallelGame(Game):
    """A PettingZoo parallel environment, in which the agents that match the glob `team` learn.

    The team's reward is the mean of its agents' rewards. Unequal spaces are padded to the largest.
    """

    def __init__(self, env: Any, team: str, opponent: Opponent, limit: int | None) -> None:
        self._env = env
        self._opponent = opponent
        self._team = fnmatch.filter(env.possible_agents, team)
        if not self._team:
            raise BadInput(f"--team {team} matches none of {', '.join(env.possible_agents)}.")
        actions = [env.action_space(agent) for agent in self._team]
        if not all(isinstance(space, gym.spaces.Discrete) for space in actions):
            raise BadInput(f"QMIX needs Discrete actions, but the team's are {actions}.")
        limit = limit or getattr(env.unwrapped, "max_cycles", None)
        if not limit:
            raise BadInput("this environment has no max_cycles. Give --episode_limit.")
        self._spaces = {agent: _unmasked(env.observation_space(agent)) for agent in self._team}
        self._shape = len(self._team), max(map(gym.spaces.flatdim, self._spaces.values()))
        self._actions = max(int(space.n) for space in actions)
        self._has_state = True
        state = self.reset(0).state
        self.spec = Spec(*self._shape, len(state), self._actions, limit)

    def reset(self, seed: int) -> View:
        observations, infos = self._env.reset(seed=seed)
        for number, agent in enumerate(self._env.possible_agents):
            if agent not in self._team:
                self._env.action_space(agent).seed(seed + number)
        return self._view(observations, infos, {})

    def step(self, actions: Array) -> tuple[View, Result]:
        env = self._env
        chosen = dict(zip(self._team, actions.tolist(), strict=True))
        joint = {}
        for agent in env.agents:
            if agent in chosen:
                joint[agent] = chosen[agent] + int(env.action_space(agent).start)
            else:
                joint[agent] = self._opponent(env, agent)
        observations, rewards, terminations, truncations, infos = env.step(joint)
        reward = sum(rewards.get(agent, 0) for agent in chosen) / len(chosen)
        ended = chosen.keys().isdisjoint(env.agents)
        cut_short = any(truncations.get(agent) and not terminations.get(agent) for agent in chosen)
        view = self._view(observations, infos, terminations)
        return view, Result(reward, np.zeros(0), ended and not cut_short, ended)

    def _view(
        self, observations: Mapping[str, Any], infos: Mapping[str, Any], dead: Mapping[str, bool]
    ) -> View:
        seen = np.zeros(self._shape, dtype=np.float32)
        available = np.zeros((len(seen), self._actions), dtype=bool)
        for row, agent in enumerate(self._team):
            if agent not in observations or dead.get(agent):
                available[row, 0] = True
                continue
            observation = observations[agent]
            mask = infos.get(agent, {}).get("action_mask", True)
            if isinstance(observation, Mapping) and "action_mask" in observation:
                observation, mask = observation["observation"], observation["action_mask"]
            flat = np.asarray(gym.spaces.flatten(self._spaces[agent], observation))
            seen[row, : len(flat)] = flat
            available[row, : self._env.action_space(agent).n] = mask
        return View(seen, self._state(seen), available)

    def _state(self, seen: Array) -> Array:
        """Return the environment's global state, or all the observations if it has none."""
        if self._has_state:
            with contextlib.suppress(NotImplementedError):  # PettingZoo's way to say it has none
                return np.ravel(self._env.state())
        self._has_state = False
        return seen.ravel()

    def frame(self) -> Array | None:
        self._env.unwrapped.render_mode = "rgb_array"
        if "rgb_array" not in self._env.metadata.get("render_modes", ()):
            return None
        return np.asarray(self._env.render())

    def close(self) -> None:
        self._env.close()


def _unmasked(space: gym.Space[Any]) -> gym.Space[Any]:
    """Return the space of the observation itself, without any action mask beside it."""
    if isinstance(space, gym.spaces.Dict) and "action_mask" in space.spaces:
        return space["observation"]
    return space


def make_team(config: QMIXConfig, copies: int) -> Team:
    """Make copies of the environment that pettingzoo/MODULE[:FUNCTION] names."""
    module, _, function = config.task.partition("/")[2].partition(":")
    try:
        make = getattr(importlib.import_module(module), function or "parallel_env")
    except (ImportError, AttributeError, ValueError) as error:
        raise BadInput(
            f"cannot load {config.task}: {error}. Name a module on PYTHONPATH that has "
            "parallel_env(), or write pettingzoo/MODULE:FUNCTION."
        ) from error

    def make_game(_index: int) -> Game:
        env = construct(make, **config.env_options())
        if hasattr(env, "agent_iter"):
            raise BadInput(f"{config.task} takes turns. QMIX needs PettingZoo's parallel API.")
        return ParallelGame(env, config.team or "*", act_at_random, config.episode_limit)

    return Games(make_game, copies)
