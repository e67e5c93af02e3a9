"""What each task name stands for: its environment, termination rule, score range and file."""

import contextlib
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import gymnasium as gym
import mujoco
import torch
from torch import Tensor

from ...common.environments import Env, make_env
from ...common.exits import BadInput
from . import tank  # noqa: F401  (importing it registers WaterTank-v0)

D4RL_HOST = "http://rail.eecs.berkeley.edu/datasets/offline_rl/gym_mujoco_v2"
NEORL_HOST = "http://datasets.polixir.site/v2"

# Returns of a random and of an expert policy, as D4RL and NeoRL publish them.
D4RL_SCORES = {
    "Hopper": (-20.272305, 3234.3),
    "Walker2d": (1.629008, 4592.3),
    "HalfCheetah": (-280.178953, 12135.0),
}
NEORL_SCORES = {"Hopper": (5, 3294), "Walker2d": (1, 5143), "HalfCheetah": (-298, 12284)}

# Whether an episode goes on, given observations with no x or y position in them.
_HEALTHY: dict[str, Callable[[Tensor], Tensor]] = {
    "Hopper": lambda s: (s[:, 0] > 0.7) & (s[:, 1].abs() < 0.2),
    "Walker2d": lambda s: (s[:, 0] > 0.8) & (s[:, 0] < 2) & (s[:, 1].abs() < 1),
    "Ant": lambda s: (s[:, 0] >= 0.2) & (s[:, 0] <= 1),
    "Humanoid": lambda s: (s[:, 0] > 1) & (s[:, 0] < 2),
    "InvertedPendulum": lambda s: s[:, 1].abs() <= 0.2,
}
_POSITION_COLUMNS = {"Hopper": 1, "Walker2d": 1, "HalfCheetah": 1, "Ant": 2, "Humanoid": 2}
_WITH_POSITION = "exclude_current_positions_from_observation"


@dataclass(frozen=True)
class Task:
    """An offline task: its environment, its published data, and the rules for model rollouts."""

    name: str
    env_id: str
    env_options: Mapping[str, Any] = field(default_factory=dict)
    score_range: tuple[float, float] | None = None
    url: str | None = None
    """The URL of the published dataset, if there is one."""
    state_clip: float | None = None
    reward_clip: float | None = 25
    """A model step's state and reward are clipped to these two sizes, as in polixir/morec."""
    state_bound: float | None = None
    """A model rollout ends once the state, position aside, reaches this size."""

    @property
    def body(self) -> str:
        """The environment's id without its version, such as Hopper."""
        return body_of(self.env_id)

    @property
    def knows_termination(self) -> bool:
        """Whether there is a rule that tells from an observation that an episode has ended."""
        return self.body in _HEALTHY

    def make_env(self) -> Env:
        """Make the real environment, or raise BadInput if SAC cannot take its actions."""
        with silent_mujoco():
            env = make_env(self.env_id, **self.env_options)
        actions = env.action_space
        if not (
            isinstance(actions, gym.spaces.Box) and len(actions.shape) == 1 and actions.is_bounded()
        ):
            raise BadInput(f"{self.env_id} has the actions {actions}. SAC needs a bounded vector.")
        if self.url and self.body == "Hopper":
            # Today's MuJoCo makes contact at twice the distance of the one behind the data.
            simulator: Any = env.unwrapped
            simulator.model.geom_margin[:] /= 2
        return env

    def admitting_rewards(self, rewards: Tensor) -> "Task":
        """Return this task with a reward clip that is wide enough for these rewards.

        The clip is made for MuJoCo's rewards, and must not cut into those of other data.
        """
        largest = rewards.abs().max().item()
        return replace(self, reward_clip=self.reward_clip and max(self.reward_clip, largest))

    def terminates(self, observation: Tensor) -> Tensor:
        """Return a mask [B] of the observations [B, S] at which a model rollout ends."""
        if not self.env_options.get(_WITH_POSITION, True):
            observation = observation[:, _POSITION_COLUMNS.get(self.body, 0) :]
        ended = torch.zeros(len(observation), dtype=torch.bool, device=observation.device)
        if self.knows_termination and self.env_options.get("terminate_when_unhealthy", True):
            ended |= ~_HEALTHY[self.body](observation)
        if self.state_bound:
            ended |= observation.abs().amax(dim=1) >= self.state_bound
        return ended

    def normalized_score(self, episode_return: float) -> float | None:
        """Scale a return so that a random policy scores 0 and an expert 100, if both are known."""
        if self.score_range is None:
            return None
        low, high = self.score_range
        return 100 * (episode_return - low) / (high - low)


@contextlib.contextmanager
def silent_mujoco() -> Iterator[None]:
    """Drop MuJoCo's warnings, which it would print and also log in the current folder.

    It remarks on Gymnasium's own model files, and on the impossible states that a model reaches.
    """
    mujoco.set_mju_user_warning(lambda _message: None)
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(None)


def body_of(env_id: str) -> str:
    """Return an environment's id without its version: Hopper for Hopper-v4."""
    return re.sub(r"-v\d+$", "", env_id)


def gymnasium_task(
    name: str,
    env_id: str | None = None,
    *,
    env_options: Mapping[str, Any] | None = None,
    score_range: tuple[float, float] | None = None,
) -> Task:
    """Return the task for a Gymnasium environment, whose id is `name` unless `env_id` is given."""
    env_id = env_id or name
    bound = 100 if body_of(env_id) in D4RL_SCORES else None
    return Task(name, env_id, env_options or {}, score_range, state_bound=bound)


def _d4rl(body: str, quality: str) -> Task:
    return Task(
        f"{body.lower()}-{quality}-v2",
        f"{body}-v4",
        score_range=D4RL_SCORES[body],
        url=f"{D4RL_HOST}/{body.lower()}_{quality.replace('-', '_')}-v2.hdf5",
        state_clip=25,
        state_bound=100,
    )


def _neorl(body: str, quality: str) -> Task:
    return Task(
        f"{body}-v3-{quality[0].upper()}",
        f"{body}-v4",
        env_options={_WITH_POSITION: False},
        score_range=NEORL_SCORES[body],
        url=f"{NEORL_HOST}/{body}-v3/{body}-v3-{quality}-1000-train-noise.npz",
        reward_clip=None,
        state_bound=None if body == "HalfCheetah" else 100,
    )


PUBLISHED = {
    task.name: task
    for body in D4RL_SCORES
    for task in (
        *(_d4rl(body, q) for q in ("random", "medium", "medium-replay", "medium-expert")),
        *(_neorl(body, q) for q in ("low", "medium", "high")),
    )
}
