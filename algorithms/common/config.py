"""The flags that every trainer takes, and parsing a config dataclass from the command line."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeVar

import tyro

from .exits import BadInput

Config = TypeVar("Config")


@dataclass(frozen=True, kw_only=True)
class TrainerConfig:
    task: Annotated[str, tyro.conf.arg(aliases=["-t"])]
    """What to train on."""
    seed: Annotated[int, tyro.conf.arg(aliases=["-s"])] = 1
    """Seeds the networks, the sampling and the environments."""
    device: str = "auto"
    """cpu, cuda, cuda:N, or auto for CUDA where there is a GPU."""
    information: str = ""
    """A free label, kept in config.json."""
    output_dir: Path | None = None
    """For metrics and checkpoints. Default: the job's folder, or else one under outputs/."""
    checkpoint_seconds: float = 120.0
    """Save a checkpoint this often. SIGTERM and the end of training also save one."""
    tensorboard: bool = False
    """Also write the metrics as TensorBoard events, under tensorboard/."""

    # Flags that may differ between a checkpoint and the run that resumes from it.
    FREE_ON_RESUME: ClassVar[frozenset[str]] = frozenset(
        {"device", "information", "output_dir", "checkpoint_seconds", "tensorboard"}
    )

    def __post_init__(self) -> None:
        require_non_negative(self, "seed", "checkpoint_seconds")


def parse_config(
    config_type: type[Config],
    argv: Sequence[str] | None,
    *,
    prog: str,
    presets: Callable[[Config], Mapping[str, Any]] = lambda _: {},
) -> Config:
    """Parse flags. `presets` gives the defaults that depend on other flags, such as the task."""

    def parse(default: Any) -> Config:
        return tyro.cli(config_type, args=argv, prog=prog, default=default, use_underscores=True)

    config: Any = parse(tyro.MISSING_NONPROP)
    preset = presets(config)
    return parse(dataclasses.replace(config, **preset)) if preset else config


def plain_settings(config: Any) -> dict[str, Any]:
    """A config's fields in JSON's types, which `torch.load(weights_only=True)` also accepts."""

    def plain(value: Any) -> Any:
        if isinstance(value, tuple):
            return list(value)
        return str(value) if isinstance(value, Path) else value

    return {name: plain(value) for name, value in dataclasses.asdict(config).items()}


def differences(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[str]:
    """Describe each stored setting that differs. Ones added by a later release are not stored."""
    return [
        f"{name} is {stored[name]} there and {value} here"
        for name, value in wanted.items()
        if name in stored and stored[name] != value
    ]


def require_positive(config: object, *names: str) -> None:
    _require(config, names, lambda value: 0 < value < math.inf, "above 0")


def require_non_negative(config: object, *names: str) -> None:
    _require(config, names, lambda value: value >= 0, "0 or more")


def require_fraction(config: object, *names: str) -> None:
    _require(config, names, lambda value: 0 <= value <= 1, "between 0 and 1")


def _require(
    config: object, names: Sequence[str], holds: Callable[[float], bool], rule: str
) -> None:
    for name in names:
        setting = getattr(config, name)
        for value in setting if isinstance(setting, tuple) else (setting,):
            if value is not None and not holds(value):
                raise BadInput(f"--{name} must be {rule}, not {value}.")
