"""DQN's flags, and the tasks that have defaults of their own."""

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

PRESETS: dict[str, dict[str, Any]] = {
    "CartPole-v1": {
        "total_steps": 80_000,
        "lr": 2.3e-3,
        "lr_schedule": "linear",
        "train_steps": 256,
        "updates": 128,
        "target_steps": 256,
        "exploration_steps": 8000,
        "epsilon_end": 0.04,
    },
}
FAMILY_PRESETS: dict[Family, dict[str, Any]] = {
    "minatar": {
        "total_steps": 500_000,
        "num_envs": 8,
        "hidden_dims": (128,),
        "lr": 2e-3,
        "lr_schedule": "linear",
        "gamma": 0.97,
        "learning_starts": 5000,
        "train_steps": 8,
        "target_steps": 500,
        "exploration_steps": 100_000,
        "epsilon_end": 0.01,
        "eval_episodes": 50,
    },
    "atari": {
        "total_steps": 10_000_000,
        "hidden_dims": (512,),
        "lr": 1e-4,
        "batch_size": 32,
        "learning_starts": 80_000,
        "exploration_steps": 1_000_000,
        "epsilon_end": 0.01,
        "eval_episodes": 10,
        "eval_epsilon": 0.01,
        "checkpoint_seconds": 600.0,
    },
}


@dataclass(frozen=True, kw_only=True)
class DQNConfig(OnlineConfig):
    """Train DQN. CartPole-v1, MinAtar and Atari change some defaults."""

    task: Annotated[str, tyro.conf.arg(aliases=["-t"])] = "CartPole-v1"
    """A Gymnasium id with Discrete actions, such as MinAtar/Breakout-v1 or ALE/Breakout-v5."""
    total_steps: int = 200_000
    """Environment steps to train for, rounded up to a multiple of num_envs."""

    double: bool = False
    """The online network chooses the next action, and the target network values it."""
    dueling: bool = False
    """Q is a state's value plus each action's centred advantage."""
    prioritized: bool = False
    """Replay transitions in proportion to their errors."""
    priority_alpha: float = 0.6
    """The power of the error in a priority."""
    priority_beta: float = 0.4
    """The power of the importance weights at the start. It rises to 1 by the end."""

    hidden_dims: tuple[int, ...] = (256, 256)
    """The hidden layers, after the convolutions if the task is seen as images."""
    lr: float = 5e-4
    """Adam's learning rate."""
    lr_schedule: Literal["linear", "constant"] = "constant"
    """Whether the learning rate falls to 0 over the run."""
    gamma: float = 0.99
    """Discount."""
    max_grad_norm: float = 10.0
    """Gradients are clipped to this norm; 0 turns that off."""
    batch_size: int = 64
    """Transitions in an update."""
    buffer_size: int = 100_000
    """Transitions that are kept."""
    learning_starts: int = 1000
    """Steps of random play before the first update."""
    train_steps: int = 4
    """Environment steps between rounds of updates, rounded up to a multiple of num_envs."""
    updates: int = 1
    """Updates in a round."""
    target_steps: int = 1000
    """Environment steps between copies to the target network."""
    exploration_steps: int = 20_000
    """Steps over which epsilon falls from 1 to epsilon_end."""
    epsilon_end: float = 0.05
    """The last chance of a random action."""
    eval_epsilon: float = 0.0
    """The chance of a random action in evaluations."""
    checkpoint_replay: bool = True
    """Keep the replay in checkpoints. Without it, a resumed run first refills learning_starts."""

    FREE_ON_RESUME = OnlineConfig.FREE_ON_RESUME | {"eval_epsilon", "checkpoint_replay"}

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "hidden_dims", "lr", "batch_size", "buffer_size", "train_steps")
        require_positive(self, "updates", "target_steps", "exploration_steps")
        require_non_negative(self, "learning_starts", "max_grad_norm")
        require_fraction(self, "gamma", "priority_alpha", "priority_beta")
        require_fraction(self, "epsilon_end", "eval_epsilon")
        require_switch(self, "prioritized", "priority_alpha", "priority_beta")

    @property
    def widest_layers(self) -> tuple[int, ...]:
        return self.hidden_dims

    def schedules(self) -> dict[str, list[str]]:
        names = []
        if self.lr_schedule == "linear":
            names.append("the learning rate")
        if self.prioritized and self.priority_beta < 1:
            names.append("the power of the importance weights")
        if not names:
            return {}
        return {"total_steps": names}

    def epsilon(self, step: int) -> float:
        """Return the chance of a random action at this step."""
        if step < self.learning_starts:
            return 1.0
        return max(self.epsilon_end, 1 - (1 - self.epsilon_end) * step / self.exploration_steps)

    def beta(self, step: int) -> float:
        """Return the power of the importance weights at this step."""
        return self.priority_beta + (1 - self.priority_beta) * min(1, step / self.total_steps)


def parse_flags(argv: Sequence[str] | None = None) -> DQNConfig:
    """Parse DQN's flags, over the defaults of the task that they name."""
    return parse_config(
        DQNConfig,
        argv,
        prog="python -m gen_sweep.algorithms.dqn",
        presets=lambda c: PRESETS.get(c.task) or FAMILY_PRESETS.get(family(c.task), {}),
    )
