"""The flags that every trainer takes, and parsing a config dataclass from the command line."""

import dataclasses
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, TypeVar

import tyro

from .exits import BadInput

Config = TypeVar("Config")
Family = Literal["atari", "minatar", "other"]


@dataclass(frozen=True, kw_only=True)
class TrainerConfig:
    """The flags that every trainer takes."""

    task: Annotated[str, tyro.conf.arg(aliases=["-t"])]
    """What to train on."""
    seed: Annotated[int, tyro.conf.arg(aliases=["-s"])] = 1
    """Seeds the networks, the sampling and the environments."""
    device: str = "auto"
    """cpu, cuda, cuda:N, or auto for CUDA where there is a GPU."""
    information: str = ""
    """A free label, kept in config.json."""
    output_dir: Path | None = None
    """The folder for metrics and checkpoints. Default: the job's, or else one under outputs/."""
    checkpoint_seconds: float = 120.0
    """Save a checkpoint this often. SIGTERM and the end of training also save one."""
    tensorboard: bool = False
    """Also write the metrics as TensorBoard events, under tensorboard/."""
    cuda_graphs: bool = True
    """On a GPU, replay each whole update as one CUDA graph."""
    compile: bool = False
    """Fuse the operations of the losses with torch.compile, which takes a while at the start."""

    # Flags that may differ between a checkpoint and the run that resumes from it.
    FREE_ON_RESUME: ClassVar[frozenset[str]] = frozenset(
        ("device", "information", "output_dir", "checkpoint_seconds", "tensorboard")
    ) | {"cuda_graphs", "compile"}

    def __post_init__(self) -> None:
        require_non_negative(self, "seed", "checkpoint_seconds")

    def free_in_a_pack(self) -> set[str]:
        """Return the flags that may differ between seeds that train together."""
        return {"seed", "output_dir", "information"}

    def schedules(self) -> dict[str, list[str]]:
        """Map each flag that gives the run's length to the schedules that span that length."""
        return {}


@dataclass(frozen=True, kw_only=True)
class OnlineConfig(TrainerConfig):
    """The flags of the trainers that play Gymnasium tasks."""

    total_steps: int = 1_000_000
    """Environment steps to train for, rounded up to a multiple of num_envs."""
    num_envs: int = 1
    """Environments stepped together."""
    evaluations: int = 10
    """Evaluations, spread evenly; the last is at the end."""
    eval_episodes: int = 20
    """Episodes in an evaluation."""
    stepping: Literal["arrays", "gymnasium"] = "arrays"
    """arrays steps all copies of Pendulum-v1 or CartPole-v1 in one go, by the same equations."""
    threads: int = 0
    """CPU threads. 0 means one, or OMP_NUM_THREADS if the task is seen as images."""

    FREE_ON_RESUME = TrainerConfig.FREE_ON_RESUME | {
        *("total_steps", "evaluations", "eval_episodes", "stepping", "threads")
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "total_steps", "num_envs", "evaluations", "eval_episodes")
        require_non_negative(self, "threads")

    @property
    def env_id(self) -> str:
        """The Gymnasium id that --task stands for."""
        return self.task

    @property
    def length(self) -> int:
        """The length of the run, in the unit that its progress is counted in."""
        return self.total_steps

    @property
    def copies(self) -> int:
        """The number of copies of the environment that each seed trains in."""
        return self.num_envs

    @property
    def widest_layers(self) -> tuple[int, ...]:
        """The hidden layers of the largest network."""
        return ()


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

    config = parse(tyro.MISSING_NONPROP)
    preset = presets(config)
    if not preset:
        return config
    # Parse again over the new defaults, so that a flag that was given overrides its preset.
    defaults: Any = config  # mypy cannot tell that `Config` is a dataclass
    return parse(dataclasses.replace(defaults, **preset))


def plain_settings(config: Any) -> dict[str, Any]:
    """Return a config's fields in JSON's types, which a `weights_only` load also accepts."""
    return {name: _plain(value) for name, value in dataclasses.asdict(config).items()}


def default_settings(config: Any) -> dict[str, Any]:
    """Return the default of each of a config's fields that has one, as `plain_settings` would."""
    return {
        field.name: _plain(field.default)
        for field in dataclasses.fields(config)
        if field.default is not dataclasses.MISSING
    }


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(value)
    if isinstance(value, Path):
        return str(value)
    return value


def family(env_id: str) -> Family:
    """Return the family of tasks that a Gymnasium id belongs to.

    The id may begin with the module that registers it, as in ale_py:Breakout-v4.
    """
    module, _, name = env_id.rpartition(":")
    if module == "ale_py" or name.startswith("ALE/") or "NoFrameskip-v" in name:
        return "atari"
    if name.startswith("MinAtar/"):
        return "minatar"
    return "other"


def file_name(task: str) -> str:
    """Return the task's name in a form that is safe as part of a file name."""
    return re.sub(r"[^\w.-]+", "_", task)


def differences(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[str]:
    """Describe each stored setting that differs from the wanted one."""
    return [
        f"{name} is {stored[name]} there and {value} here"
        for name, value in wanted.items()
        if name in stored and stored[name] != value
    ]


def require_switch(config: object, switch: str, *names: str) -> None:
    """Raise BadInput if a flag in `names` is set while `switch`, which it needs, is off."""
    for name in names:
        if not getattr(config, switch) and getattr(config, name) != getattr(type(config), name):
            raise BadInput(f"--{name} needs --{switch}.")


def require_positive(config: object, *names: str) -> None:
    _require(config, names, lambda value: 0 < value < math.inf, "above 0")


def require_non_negative(config: object, *names: str) -> None:
    _require(config, names, lambda value: value >= 0, "0 or more")


def require_fraction(config: object, *names: str) -> None:
    _require(config, names, lambda value: 0 <= value <= 1, "between 0 and 1")


def _require(
    config: object, names: Sequence[str], holds: Callable[[float], bool], rule: str
) -> None:
    """Raise BadInput unless each named setting, or each item of a tuple, is None or valid."""
    for name in names:
        setting = getattr(config, name)
        if not isinstance(setting, tuple):
            setting = (setting,)
        for value in setting:
            if value is not None and not holds(value):
                raise BadInput(f"--{name} must be {rule}, not {value}.")
