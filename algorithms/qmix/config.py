"""The trainer's flags, and the tasks that have defaults of their own."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import tyro

from ..common.config import (
    TrainerConfig,
    parse_config,
    require_fraction,
    require_non_negative,
    require_positive,
)
from ..common.exits import BadInput

Decomposition = Literal["none", "task_rnn", "task_rnn_max", "task_rnn_all", "task_rnn_all_wo_task"]

_MATRIX = {"num_envs": 32, "updates_per_episode": 0.25, "eval_interval": 1000, "eval_episodes": 1}
_MPE = {
    "total_steps": 100_000,
    "epsilon_steps": 30_000,
    "gamma": 0.9,
    "target_update_episodes": 80,
    "eval_interval": 25_000,
    "eval_episodes": 96,
}

# By task, or else by the family before the slash.
PRESETS: dict[str, dict[str, Any]] = {
    # Exploration stays uniform, as in the QMIX paper, and so returns must not follow it.
    "matrix/two_step": {**_MATRIX, "total_steps": 6000, "epsilon_end": 1.0, "td_lambda": 0.0},
    "matrix/dependency": {
        **_MATRIX,
        "total_steps": 15_000,
        "epsilon_steps": 10_000,
        "gamma": 0.8,  # nothing else makes it pay to finish sooner
        "target_update_episodes": 64,
    },
    "smax": {
        "total_steps": 1_000_000,
        "num_envs": 64,
        "updates_per_episode": 0.125,
        "reward_scale": 10.0,
        "eval_interval": 50_000,
        "eval_episodes": 128,
    },
    # Steps cost more than updates here, so each episode is learned from more often.
    "smaclite": {
        "updates_per_episode": 2.0,
        "target_update_episodes": 64,
        "epsilon_steps": 50_000,
        "eval_interval": 25_000,
    },
    "mpe": _MPE,
    "mpe/simple_tag": {**_MPE, "distance_penalty": 2.0},
}


@dataclass(frozen=True, kw_only=True)
class QMIXConfig(TrainerConfig):
    """Train QMIX, VDN or IQL. The matrix, smaclite, smax and mpe tasks change some defaults."""

    task: Annotated[str, tyro.conf.arg(aliases=["-t"])] = "matrix/two_step"
    """smac/MAP, smaclite/MAP, smax/MAP, mpe/simple_tag, mpe/simple_spread, matrix/two_step,
    matrix/dependency, or pettingzoo/MODULE[:FUNCTION] for a parallel environment of your own."""
    checkpoint_seconds: float = 600.0
    """Save a checkpoint this often. SIGTERM and the end of training also save one."""
    checkpoint_replay: bool = True
    """Keep the replay in checkpoints, so that a resumed run goes on exactly."""
    env_kwargs: str = "{}"
    """A JSON object of arguments for the environment."""
    team_size: int | None = None
    """For mpe: the number of agents that learn. Default: 3."""
    evaders: int | None = None
    """For mpe/simple_tag. Default: 1."""
    distance_penalty: float = 0.0
    """For mpe/simple_tag, where a random team almost never scores: each step costs this times the
    pursuers' mean distance to an evader. Reported returns leave it out."""
    team: str | None = None
    """For pettingzoo: a glob of the agents that learn. The rest act at random. Default: all."""
    episode_limit: int | None = None
    """Cut episodes here, as a time-out. Default: the environment's own limit."""

    mixer: Literal["qmix", "vdn", "iql"] = "qmix"
    """How agents' values become the team's: a monotonic network, their sum, or not at all."""
    decomposition: Decomposition = "none"
    """Split the reward into tasks, each with its own mixer. See docs/qmix.md."""
    task_groups: str = "each"
    """The tasks of --decomposition: `each` enemy, each `unit_type`, or a number of blocks."""
    rnn_hidden_dim: int = 64
    """Units in the agents' GRU."""
    mixing_dim: int = 32
    """Units in the mixer."""
    hypernet_dim: int = 64
    """Units in the networks that make the mixer's weights."""

    total_steps: int = 2_000_000
    """Environment steps to train for. The last round of episodes is played to its end."""
    num_envs: int = 8
    """Episodes played at once."""
    updates_per_episode: float = 0.5
    """Updates for each episode that is played."""
    batch_size: int = 32
    """Episodes in an update."""
    buffer_size: int = 5000
    """Episodes in the replay."""
    optimizer: Literal["adam", "rmsprop"] = "adam"
    """rmsprop has pymarl's settings."""
    lr: float = 1e-3
    """The learning rate."""
    max_grad_norm: float = 10.0
    """Gradients are clipped to this norm."""
    gamma: float = 0.99
    """Discount."""
    td_lambda: float = 0.6
    """0 gives one-step targets."""
    double_q: bool = True
    """The live network picks the target's actions."""
    target_update_episodes: int = 200
    """Episodes between copies to the target networks."""
    reward_scale: float = 1.0
    """Rewards are multiplied by this for learning. Reported returns are not."""
    epsilon_start: float = 1.0
    """The chance of a random action, at first."""
    epsilon_end: float = 0.05
    """The chance of a random action after --epsilon_steps."""
    epsilon_steps: int = 100_000
    """Environment steps over which epsilon falls."""

    eval_interval: int = 5000
    """Environment steps between greedy evaluations. There is also one at each end of the run."""
    eval_episodes: int = 32
    """Episodes in an evaluation."""

    FREE_ON_RESUME = TrainerConfig.FREE_ON_RESUME | {
        *("total_steps", "eval_interval", "eval_episodes", "checkpoint_replay", "buffer_size")
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "team_size", "evaders", "episode_limit", "total_steps", "num_envs")
        require_positive(self, "rnn_hidden_dim", "mixing_dim", "hypernet_dim", "batch_size")
        require_positive(self, "updates_per_episode", "buffer_size", "lr", "max_grad_norm")
        require_positive(self, "target_update_episodes", "reward_scale")
        require_positive(self, "eval_interval", "eval_episodes")
        require_non_negative(self, "epsilon_steps", "distance_penalty")
        require_fraction(self, "gamma", "td_lambda", "epsilon_start", "epsilon_end")
        if self.batch_size > self.buffer_size:
            raise BadInput(f"--buffer_size must be at least --batch_size, {self.batch_size}.")
        if self.decomposition != "none" and self.mixer != "qmix":
            raise BadInput("--decomposition trains a mixer for each task. Use --mixer qmix.")
        groups = self.task_groups
        if groups not in ("each", "unit_type") and not (groups.isdecimal() and int(groups)):
            raise BadInput(f"--task_groups must be each, unit_type or a number, not {groups!r}.")
        is_tag = self.task == "mpe/simple_tag"
        for flag, given, applies, needs in (
            ("task_groups", groups != "each", self.decomposition != "none", "--decomposition"),
            ("team_size", self.team_size, self.family == "mpe", "an mpe task"),
            ("evaders", self.evaders, is_tag, "mpe/simple_tag"),
            ("distance_penalty", self.distance_penalty, is_tag, "mpe/simple_tag"),
            ("team", self.team, self.family == "pettingzoo", "a pettingzoo task"),
        ):
            if given and not applies:
                raise BadInput(f"--{flag} needs {needs}.")
        self.env_options()

    @property
    def family(self) -> str:
        """The part of --task before the slash, such as smac."""
        return self.task.partition("/")[0]

    def env_options(self) -> dict[str, Any]:
        """Return --env_kwargs as a dictionary, or raise BadInput if it is no JSON object."""
        try:
            options = json.loads(self.env_kwargs)
        except ValueError:
            options = None
        if not isinstance(options, dict):
            example = '{"difficulty": "7"}'
            raise BadInput(f"--env_kwargs must be JSON, such as {example}, not {self.env_kwargs}.")
        return options

    def epsilon(self, step: int) -> float:
        """Return the chance of a random action at this step."""
        fallen = min(1, step / self.epsilon_steps) if self.epsilon_steps else 1
        return self.epsilon_start + fallen * (self.epsilon_end - self.epsilon_start)


def parse_flags(argv: Sequence[str] | None = None) -> QMIXConfig:
    """Parse QMIX's flags, over the defaults of the task that they name."""
    return parse_config(
        QMIXConfig,
        argv,
        prog="python -m gen_sweep.algorithms.qmix",
        presets=lambda config: PRESETS.get(config.task) or PRESETS.get(config.family, {}),
    )
