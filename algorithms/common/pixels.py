"""Tasks that are seen as images. Each gives bytes, with the channels first."""

from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from .environments import LIFE_LOST, Env, make_env
from .exits import BadInput, missing_extra

ATARI_STACK = 4
_SMALLEST_IMAGE = 3  # the side of a convolution
_ATARI_STEPS = 27_000  # half an hour of play


def make_atari(env_id: str) -> Env:
    """Up to 30 no-ops, 4 frames a step with the last two pooled, 84 x 84 grey, stacks of 4."""
    try:
        import ale_py
        import cv2  # noqa: F401
    except ModuleNotFoundError as error:
        raise BadInput(missing_extra(error, "atari")) from None
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    env: Env = gym.wrappers.AtariPreprocessing(make_env(env_id, flat=False, frameskip=1))
    env = gym.wrappers.FrameStackObservation(_Lives(env), ATARI_STACK)
    return gym.wrappers.TimeLimit(env, _ATARI_STEPS)


def make_minatar(env_id: str) -> Env:
    try:
        import minatar.gym
    except ModuleNotFoundError as error:
        raise BadInput(missing_extra(error, "minatar")) from None
    if "MinAtar/Breakout-v1" not in gym.registry:
        minatar.gym.register_envs()
    return channels_first(_ForgetsLastAction(make_env(env_id, flat=False)))


def is_image(space: gym.Space[Any]) -> bool:
    if not isinstance(space, gym.spaces.Box) or space.dtype not in (np.uint8, np.bool_):
        return False
    return len(space.shape) in (2, 3) and sorted(space.shape)[-2] >= _SMALLEST_IMAGE


def channels_first(env: Env) -> Env:
    box: Any = env.observation_space

    def arranged(image: Any) -> Any:
        image = image.view(np.uint8)
        if image.ndim == 2:
            return image[None]
        is_first = image.shape[0] < min(image.shape[1:])
        return image if is_first else image.transpose(2, 0, 1)

    space = gym.spaces.Box(0, int(box.high.max()), arranged(box.high).shape, np.uint8)
    return gym.wrappers.TransformObservation(env, arranged, space)


class _Lives(gym.Wrapper[Any, Any, Any, Any]):
    """Tells of each lost life, and presses FIRE where a game would otherwise wait for ever."""

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**options)
        game: Any = self.unwrapped
        self._lives, self._fires = info["lives"], game.get_action_meanings()[1] == "FIRE"
        self._is_waiting = True
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        *result, info = self.env.step(1 if self._fires and self._is_waiting else action)
        self._is_waiting, self._lives = info["lives"] < self._lives, info["lives"]
        return *result, {**info, LIFE_LOST: True} if self._is_waiting else info  # type: ignore[return-value]


class _ForgetsLastAction(gym.Wrapper[Any, Any, Any, Any]):
    """MinAtar's sticky action outlives a seeded reset, so evaluations would not repeat."""

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        game: Any = self.unwrapped
        game.game.last_action = 0
        return self.env.reset(**options)
