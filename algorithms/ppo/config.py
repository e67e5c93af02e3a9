"""PPO's flags, and the tasks that have defaults of their own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import tyro

from ..common.config import (
    Family,
    OnlineConfig,
    family,
    parse_config,
    require_fraction,
    require_non_negative,
    require_positive,
    require_switch,
)
from ..common.exits import BadInput

SHORT_NAMES = {
    "pendulum": "Pendulum-v1",
    "lunar": "LunarLanderContinuous-v3",
    "walker": "BipedalWalker-v3",
}

PRESETS: dict[str, dict[str, Any]] = {
    "Pendulum-v1": {"total_steps": 150_000, "rollout_steps": 125, "gamma": 0.98, "lr": 1e-3},
    "LunarLanderContinuous-v3": {"gamma": 0.999, "gae_lambda": 0.98, "lr": 6e-4},
    "BipedalWalker-v3": {"total_steps": 2_000_000, "rollout_steps": 500, "minibatch_size": 500},
    "CartPole-v1": {"total_steps": 100_000, "rollout_steps": 125, "lr": 1e-3},
    "CartPoleNoVel-v1": {"total_steps": 100_000, "rollout_steps": 125, "lr": 1e-3},
}
_FOR_PIXELS = {"activation": "relu", "entropy_coef": 0.01, "epochs": 4, "rollout_steps": 125}
FAMILY_PRESETS: dict[Family, dict[str, Any]] = {
    "minatar": {**_FOR_PIXELS, "lr": 2e-3, "actor_hidden_dims": (64,), "critic_hidden_dims": (64,)},
    "atari": {
        **_FOR_PIXELS,
        "total_steps": 10_000_000,
        "num_envs": 8,
        "lr": 2.5e-4,
        "clip": 0.1,
        "normalize": "none",
        "actor_hidden_dims": (512,),
        "critic_hidden_dims": (512,),
        "eval_episodes": 10,
    },
}


@dataclass(frozen=True, kw_only=True)
class PPOConfig(OnlineConfig):
    """Train PPO. Pendulum, lunar, walker, CartPole, MinAtar and Atari change some defaults."""

    task: Annotated[str, tyro.conf.arg(aliases=["-t"])] = "pendulum"
    """A Gymnasium id, or pendulum, lunar or walker."""
    num_envs: int = 16
    """Environments stepped together."""
    rollout_steps: int = 250
    """Steps of each environment between updates."""
    episodes: Annotated[int | None, tyro.conf.arg(aliases=["-e"])] = None
    """Train on this many episodes of one environment, updating after each. Replaces total_steps,
    num_envs and rollout_steps."""

    epochs: int = 10
    """Passes over each rollout."""
    minibatch_size: int = 250
    """Rows in a gradient step; 0 is the whole rollout."""
    lr: float = 3e-4
    """Adam's learning rate, for the actor and the critic."""
    lr_schedule: Literal["linear", "constant"] = "linear"
    """Whether the learning rate falls to 0 over the run."""
    gamma: float = 0.99
    """Discount."""
    gae_lambda: float = 0.95
    """GAE's lambda."""
    clip: float = 0.2
    """How far the probability ratio may move from 1."""
    entropy_coef: float = 0.0
    """Weight of the entropy bonus."""
    value_coef: float = 0.5
    """Weight of the critic's loss."""
    max_grad_norm: float = 0.5
    """Gradients are clipped to this norm; 0 turns that off."""
    normalize: Literal["both", "observations", "rewards", "none"] = "both"
    """What is normalised by running moments. Pixels never are."""

    actor_hidden_dims: tuple[int, ...] = (64, 64)
    """The actor's hidden layers."""
    critic_hidden_dims: tuple[int, ...] = (64, 64)
    """The critic's hidden layers."""
    activation: Literal["tanh", "relu"] = "tanh"
    """The activation function of the hidden layers."""
    gaussian: Literal["plain", "bounded"] = "plain"
    """For continuous actions. plain: a linear mean and one learned deviation for all states.
    bounded: a tanh mean scaled to the action bounds, and a softplus deviation for each state."""

    recurrent: bool = False
    """Give the actor and the critic a GRU's memory of the episode."""
    memory_dim: int = 64
    """Units in the GRU of --recurrent."""
    sequence_steps: int = 25
    """The most steps that a gradient flows back through it. The largest divisor of a rollout's
    steps up to this is used."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(
            self, "rollout_steps", "episodes", "epochs", "memory_dim", "sequence_steps"
        )
        require_positive(self, "lr", "clip", "actor_hidden_dims", "critic_hidden_dims")
        require_non_negative(self, "minibatch_size", "entropy_coef", "value_coef", "max_grad_norm")
        require_fraction(self, "gamma", "gae_lambda")
        require_switch(self, "recurrent", "memory_dim", "sequence_steps")
        if self.episodes and (self.recurrent or self.compile):
            raise BadInput("--recurrent and --compile need rollouts of one size. Drop --episodes.")

    @property
    def env_id(self) -> str:
        return SHORT_NAMES.get(self.task, self.task)

    @property
    def length(self) -> int:
        return self.episodes or self.total_steps

    @property
    def copies(self) -> int:
        return 1 if self.episodes else self.num_envs

    @property
    def widest_layers(self) -> tuple[int, ...]:
        return max(self.actor_hidden_dims, self.critic_hidden_dims, key=sum)

    def free_in_a_pack(self) -> set[str]:
        # With --episodes, each seed's rollout has a length of its own.
        if self.episodes:
            return set()
        return super().free_in_a_pack()

    def schedules(self) -> dict[str, list[str]]:
        # --episodes replaces --total_steps, and cannot change on a resume.
        if self.lr_schedule == "constant" or self.episodes:
            return {}
        return {"total_steps": ["the learning rate"]}


def parse_flags(argv: Sequence[str] | None = None) -> PPOConfig:
    """Parse PPO's flags, over the defaults of the task that they name."""
    return parse_config(
        PPOConfig,
        argv,
        prog="python -m gen_sweep.algorithms.ppo",
        presets=lambda config: (
            PRESETS.get(config.env_id) or FAMILY_PRESETS.get(family(config.env_id), {})
        ),
    )
