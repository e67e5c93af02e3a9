"""PlaNet's flags, and the tasks that have defaults of their own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import tyro

from ..common.config import OnlineConfig, parse_config, require_non_negative, require_positive
from ..common.exits import BadInput

IMAGE_SIDE = 64
SHORT_NAMES = {"pendulum": "Pendulum-v1"}

_PENDULUM = {
    "total_steps": 5000,
    "evaluations": 5,
    "eval_episodes": 20,
    "action_repeat": 3,
    "belief_size": 64,
    "state_size": 8,
    "hidden_size": 64,
    "batch_size": 32,
    "chunk_length": 8,
    "lr": 2e-3,
    "free_nats": 1.0,
    "observation_weight": 300.0,
    "reward_weight": 100.0,
    "horizon": 6,
    "candidates": 50,
    "elites": 6,
    "iterations": 3,
}
_PENDULUM_PIXELS = _PENDULUM | {
    "total_steps": 10_000,
    "num_envs": 2,
    "seed_episodes": 10,
    "conv_channels": (16, 32),
    "conv_stride": 4,
    "updates": 120,
    "batch_size": 16,
    "observation_weight": 3.0,
    "overshooting": 5,  # without it, imagined rewards go astray after three steps
}
# By the task, and whether it is rendered.
PRESETS: dict[tuple[str, bool], dict[str, Any]] = {
    ("Pendulum-v1", False): _PENDULUM,
    ("PendulumNoVel-v1", False): _PENDULUM | {"lr": 1e-3},
    ("Pendulum-v1", True): _PENDULUM_PIXELS,
}


@dataclass(frozen=True, kw_only=True)
class PlaNetConfig(OnlineConfig):
    """Train PlaNet. Pendulum-v1 and PendulumNoVel-v1 have far smaller defaults than these."""

    task: Annotated[str, tyro.conf.arg(aliases=["-t"])] = "pendulum"
    """A Gymnasium id with bounded Box actions, PendulumNoVel-v1, or pendulum."""
    pixels: bool = False
    """See the task's rendered frames at 64 x 64, in place of its observations."""
    total_steps: int = 1_000_000
    """Environment steps to train for, repeats included. The last episodes are played out."""
    num_envs: int = 1
    """Episodes in a round, played side by side."""
    eval_episodes: int = 10
    """Episodes in an evaluation."""

    seed_episodes: int = 5
    """Episodes of random play before the first update, rounded up to a multiple of num_envs."""
    action_repeat: int = 2
    """Environment steps that each action is held for."""
    action_noise: float = 0.3
    """The deviation of the noise on a training episode's actions, which span -1 to 1."""
    buffer_size: int = 100_000
    """Observations that are kept. There is one for each action, however often it is repeated."""

    belief_size: int = 200
    """Units of the GRU, the deterministic part of the latent state."""
    state_size: int = 30
    """Dimensions of the stochastic part."""
    hidden_size: int = 200
    """Units of each hidden layer."""
    conv_channels: tuple[int, ...] = (32, 64, 128, 256)
    """Filters of each 4 x 4 convolution, for images. The decoder mirrors them."""
    conv_stride: Literal[2, 4] = 2
    """The stride of those convolutions. At 4 the windows do not overlap, which is far cheaper."""

    updates: int = 100
    """Updates before each round of planned episodes."""
    batch_size: int = 50
    """Chunks in an update."""
    chunk_length: int = 50
    """Consecutive observations in a chunk."""
    lr: float = 1e-3
    """Adam's learning rate."""
    max_grad_norm: float = 1000.0
    """Gradients are clipped to this norm; 0 turns that off."""
    free_nats: float = 3.0
    """A step's KL from the posterior to the prior costs nothing up to this."""
    observation_weight: float = 1.0
    """Weight of the reconstruction loss, relative to the KL."""
    reward_weight: float = 10.0
    """Weight of the losses on rewards and terminations, relative to the KL."""
    overshooting: int = 0
    """Also predict this many rewards from each latent by the prior alone, as a plan does."""

    horizon: int = 12
    """Actions in a plan."""
    candidates: int = 1000
    """Plans that are drawn in each iteration of the cross-entropy method."""
    elites: int = 100
    """The best plans, to which the next iteration's Gaussian is fitted."""
    iterations: int = 10
    """Iterations of the cross-entropy method for each action."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "seed_episodes", "action_repeat", "buffer_size", "belief_size")
        require_positive(self, "state_size", "hidden_size", "conv_channels", "updates", "lr")
        require_positive(self, "batch_size", "reward_weight", "horizon", "candidates", "elites")
        require_positive(self, "iterations")
        require_non_negative(self, "action_noise", "max_grad_norm", "free_nats")
        require_non_negative(self, "observation_weight", "overshooting")
        if self.chunk_length < 2:
            raise BadInput(f"--chunk_length must be 2 or more, not {self.chunk_length}.")

    def require_agreement(self) -> None:
        """Raise BadInput if the flags contradict each other.

        This is not in `__post_init__`, because a preset must first fill in the flags that were not
        given.
        """
        if self.buffer_size < self.chunk_length:
            raise BadInput(f"--buffer_size must hold a chunk of {self.chunk_length}.")
        if self.overshooting >= self.chunk_length:
            raise BadInput(f"--overshooting must be below the --chunk_length, {self.chunk_length}.")
        if self.elites >= self.candidates:
            raise BadInput(f"--elites must be fewer than the {self.candidates} --candidates.")
        if not 1 < self.conv_stride ** len(self.conv_channels) <= IMAGE_SIDE:
            most = 6 if self.conv_stride == 2 else 3
            raise BadInput(
                f"--conv_channels takes 1 to {most} layers at --conv_stride {self.conv_stride}."
            )

    @property
    def env_id(self) -> str:
        return SHORT_NAMES.get(self.task, self.task)


def parse_flags(argv: Sequence[str] | None = None) -> PlaNetConfig:
    """Parse PlaNet's flags, over the defaults of the task that they name."""
    return parse_config(
        PlaNetConfig,
        argv,
        prog="python -m gen_sweep.algorithms.planet",
        presets=lambda config: PRESETS.get((config.env_id, config.pixels), {}),
    )
