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
    """Make an Atari game with the usual preprocessing.

    An episode starts with up to 30 no-ops. A step lasts 4 frames, of which the last two are pooled.
    An observation is a stack of 4 grey images of 84 x 84.
    """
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
    """Make a MinAtar game, whose observations are bytes [C, H, W]."""
    try:
        import minatar.gym
    except ModuleNotFoundError as error:
        raise BadInput(missing_extra(error, "minatar")) from None
    if "MinAtar/Breakout-v1" not in gym.registry:
        minatar.gym.register_envs()
    return channels_first(_ForgetsLastAction(make_env(env_id, flat=False)))


def is_image(space: gym.Space[Any]) -> bool:
    """Return whether this space holds images: bytes or booleans, with two or three axes."""
    if not isinstance(space, gym.spaces.Box) or space.dtype not in (np.uint8, np.bool_):
        return False
    return len(space.shape) in (2, 3) and sorted(space.shape)[-2] >= _SMALLEST_IMAGE


def channels_first(env: Env) -> Env:
    """Wrap an environment so that its images are bytes of the shape [C, H, W]."""
    box: Any = env.observation_space

    def arranged(image: Any) -> Any:
        image = image.view(np.uint8)
        if image.ndim == 2:
            return image[None]
        if image.shape[0] < min(image.shape[1:]):  # the channels are first already
            return image
        return image.transpose(2, 0, 1)

    space = gym.spaces.Box(0, int(box.high.max()), arranged(box.high).shape, np.uint8)
    return gym.wrappers.TransformObservation(env, arranged, space)


class _Lives(gym.Wrapper[Any, Any, Any, Any]):
    """Reports each lost life, and presses FIRE where a game would otherwise wait for ever."""

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**options)
        game: Any = self.unwrapped
        self._lives = info["lives"]
        self._fires = game.get_action_meanings()[1] == "FIRE"
        self._is_waiting = True
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        if self._fires and self._is_waiting:
            action = 1  # FIRE
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._is_waiting = info["lives"] < self._lives
        self._lives = info["lives"]
        if self._is_waiting:
            info = {**info, LIFE_LOST: True}
        return observation, reward, terminated, truncated, info


class _ForgetsLastAction(gym.Wrapper[Any, Any, Any, Any]):
    """Clears MinAtar's sticky action at a reset.

    It would otherwise outlive a seeded reset, and evaluations would not repeat.
    """

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        game: Any = self.unwrapped
        game.game.last_action = 0
        return self.env.reset(**options)
