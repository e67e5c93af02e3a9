"""A task as PlaNet sees it: actions from -1 to 1, and vectors or images of 64 x 64."""

import os
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
import torch
from torch.nn import functional

from ..common.environments import Array, Env, make_env
from ..common.exits import BadInput
from ..common.tasks import WITHOUT_VELOCITIES, Task
from .config import IMAGE_SIDE, PlaNetConfig


class ControlTask(Task):
    """A task with bounded Box actions, whose images, if it has any, are resized to 64 x 64."""

    def __init__(self, config: PlaNetConfig) -> None:
        self._config = config
        super().__init__(config)
        box = self.actions
        if not (isinstance(box, gym.spaces.Box) and box.is_bounded()):
            raise BadInput(f"PlaNet takes bounded Box actions, but {config.task} has {box}.")
        for name in ("conv_channels", "conv_stride"):
            if not self.brightest and getattr(config, name) != getattr(PlaNetConfig, name):
                raise BadInput(f"--{name} needs --pixels, or a task that is seen as images.")
        self._box = box
        self.action_size = box.low.size
        if config.pixels:
            self._as_arrays = None  # they draw nothing

    def make(self) -> Env:
        if self._config.pixels:
            return _Rendered(self._config)
        env = super().make()
        box: Any = env.observation_space
        if len(box.shape) == 1:
            return env
        space = gym.spaces.Box(
            0, int(box.high.max()), (box.shape[0], IMAGE_SIDE, IMAGE_SIDE), np.uint8
        )
        return gym.wrappers.TransformObservation(env, resized, space)

    def in_own_units(self, action: Array) -> Array:
        """Map actions [N, A] from between -1 and 1 to the task's own bounds."""
        box = self._box
        share = (action.reshape(-1, *box.shape) + 1) / 2
        return np.asarray(box.low + share * (box.high - box.low), box.dtype)


def resized(image: Array) -> Array:
    """Resize an image of bytes from [C, H, W] to [C, 64, 64]."""
    batch = torch.from_numpy(image.copy(order="K"))[None]
    return functional.interpolate(batch, IMAGE_SIDE, mode="bilinear", antialias=True)[0].numpy()


class _Rendered(gym.Wrapper[Any, Any, Any, Any]):
    """A task that is observed through its rendered frames.

    Drawing is slow, so the frames that a repeated action skips are not drawn.
    """

    def __init__(self, config: PlaNetConfig) -> None:
        if config.env_id in WITHOUT_VELOCITIES:
            whole = WITHOUT_VELOCITIES[config.env_id][0]
            raise BadInput(f"a frame shows no velocity anyway. Use --pixels with --task {whole}.")
        if "rgb_array" not in make_env(config.env_id, flat=False).metadata.get("render_modes", ()):
            raise BadInput(f"--pixels needs a task that renders rgb_array. {config.task} does not.")
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")  # or pygame looks for a display
        super().__init__(make_env(config.env_id, flat=False, render_mode="rgb_array"))
        if config.env_id == "Pendulum-v1":  # whose 500 x 500 takes three times as long
            self.set_wrapper_attr("screen_dim", 2 * IMAGE_SIDE)
        self._repeat = config.action_repeat
        self.observation_space = gym.spaces.Box(0, 255, (3, IMAGE_SIDE, IMAGE_SIDE), np.uint8)

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        _, info = self.env.reset(**options)
        self._age = 0
        self._frame = self._draw()
        return self._frame, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        _, reward, terminated, truncated, info = self.env.step(action)
        self._age += 1
        if terminated or truncated or self._age % self._repeat == 0:
            self._frame = self._draw()
        return self._frame, reward, terminated, truncated, info

    def _draw(self) -> Array:
        try:
            frame: Any = self.env.render()
        except gym.error.DependencyNotInstalled as error:
            raise BadInput(f"--pixels cannot draw this task: {error}") from error
        return resized(frame.transpose(2, 0, 1))
