"""The collector's flags."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ...common.config import file_name, parse_config, require_non_negative, require_positive
from ...common.exits import BadInput


@dataclass(frozen=True, kw_only=True)
class CollectConfig:
    """Record a dataset in D4RL's format, for --dataset."""

    task: str
    """A Gymnasium id with continuous actions."""
    kind: Literal["random", "policy", "scripted", "medium", "medium-replay"] = "random"
    """random: uniform actions. policy: --policy. scripted: the environment's own controller.
    medium: SAC, trained up to --target_return. medium-replay: all that SAC met on its way there."""
    transitions: int | None = None
    """Steps to record. Default: 1,000,000. Not for medium-replay."""
    output: Path | None = None
    """Default: datasets/collected-<task>-<kind>-seed<seed>.hdf5"""
    seed: int = 1
    """Seeds the environment, the actions and SAC."""
    policy: Path | None = None
    """A checkpoint.pt of this trainer's, or a Stable-Baselines3 SAC actor as .npz."""
    noise: float = 0.0
    """The deviation of Gaussian noise on the policy's actions, where 1 is half their range."""
    target_return: float | None = None
    """Where SAC stops. Default for Hopper, Walker2d and HalfCheetah: a third of an expert's."""
    train_steps: int | None = None
    """SAC stops here at the latest. Default: 1,000,000."""

    def __post_init__(self) -> None:
        require_positive(self, "transitions", "train_steps")
        require_non_negative(self, "seed", "noise")
        if self.kind == "policy" and not self.policy:
            raise BadInput("--kind policy needs --policy FILE.")
        trained = ("medium", "medium-replay")
        for flag, given, kinds in (
            ("policy", self.policy, ("policy",)),
            ("noise", self.noise, ("policy", "scripted", "medium")),
            ("transitions", self.transitions, ("random", "policy", "scripted", "medium")),
            ("target_return", self.target_return is not None, trained),
            ("train_steps", self.train_steps, trained),
        ):
            if given and self.kind not in kinds:
                raise BadInput(f"--{flag} is for --kind {' or '.join(kinds)}, not {self.kind}.")

    @property
    def path(self) -> Path:
        """The file to write: --output, or else a name made from the task, kind and seed."""
        task = file_name(self.task)
        default = Path("datasets", f"collected-{task}-{self.kind}-seed{self.seed}.hdf5")
        return (self.output or default).expanduser()


def parse_flags(argv: Sequence[str] | None = None) -> CollectConfig:
    return parse_config(CollectConfig, argv, prog="python -m gen_sweep.algorithms.morec.collect")
