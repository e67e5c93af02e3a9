"""The `Sweep`: the one definition of what an experiment may say."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..errors import SweepError, suggest
from . import checks
from .slurm import read_slurm

Refine = Callable[[dict[str, Any]], Mapping[str, Any] | bool | None]

DEFAULT_MONITORS = ("htop", "watch -n 1 nvidia-smi")


@dataclass(frozen=True)
class Sweep:
    """A grid of jobs and how to run it. docs/experiments.md describes every setting.

    A parameter's value comes from, lowest first: `base`, `exclusive`, `aligned`, `good_config`,
    `refine`, and `--set` on the command line.
    """

    name: str
    """State and results go to `runs/<name>/`."""
    command: str
    """Split like a shell would, and run with none. `{python}` is gen-sweep's interpreter."""
    _: dataclasses.KW_ONLY

    base: Mapping[str, Any] = field(default_factory=dict)
    """Parameters of every job."""
    exclusive: Mapping[str, Iterable[Any]] = field(default_factory=dict)
    """Axes whose every combination is a job. The first varies slowest."""
    aligned: Mapping[str, Iterable[Any]] = field(default_factory=dict)
    """Lists of one length, zipped into a last axis."""
    good_config: Mapping[Any, Mapping[str, Any]] = field(default_factory=dict)
    """Parameters for each value of `good_config_key`."""
    good_config_key: str = "task"
    refine: Refine | None = None
    """Edits a job's parameters in place or returns new ones. Returning False drops the job."""
    shuffle_seed: int | None = 42
    """Jobs are shuffled before they are cut into shares. None keeps grid order."""

    directory: str | os.PathLike[str] = "."
    """Where jobs run, relative to where gen-sweep is called."""
    env: Mapping[str, str | int | float | os.PathLike[str]] = field(default_factory=dict)
    """Environment variables of every job."""
    carry_env: Sequence[str] = ()
    """More of the caller's variables to pass to jobs, as names or globs."""

    parallel: int | None = None
    """Jobs at once. Default: `jobs_per_gpu` for each GPU, or else one for each core."""
    gpus: Sequence[int | str] | None = None
    """The GPUs that may be used, as nvidia-smi's indices or UUIDs. Default: all visible ones."""
    jobs_per_gpu: int | None = None
    """The most jobs of this sweep on one GPU. Default: as many as `parallel` brings."""
    gpus_per_job: int = 1
    min_free_memory: str | float | None = None
    """A job waits for a GPU with this much room: "8G", "500M", or a number of MiB."""

    retries: int = 0
    """More attempts for a job that fails."""
    retry_backoff: float = 30
    """Seconds before the first retry. Each later one waits twice as long, up to an hour."""
    timeout: float | None = None
    """Seconds after which an attempt is ended, and counts as failed."""
    max_failures: int | None = None
    """A launch starts no more jobs once this many have failed, retries used up."""
    pause: float = 0
    """Seconds between one worker's jobs."""
    grace: float = 30
    """Seconds that a job has to save, between SIGTERM and SIGKILL."""
    on_finish: str | None = None
    """A shell command to run once, when the sweep ends."""
    snapshot: bool = False
    """Run jobs from a copy of the code, frozen at launch."""
    smoke: Mapping[str, Any] = field(default_factory=dict)
    """Parameters that make a job tiny, for `--smoke`."""

    slurm: Mapping[str, Any] = field(default_factory=dict)
    """What `--slurm` asks for: the fields of `Slurm`."""

    layout: str = "tiled"
    panes_per_window: int = 6
    monitors: Sequence[str] = DEFAULT_MONITORS
    """Shell commands for the last window. Those that are not installed are left out."""

    def __new__(cls, *positional: Any, **settings: Any) -> "Sweep":
        known = [setting.name for setting in dataclasses.fields(cls)]
        for name in settings:
            if name not in known:
                raise SweepError(f"Sweep has no setting {name!r}. {suggest(name, known)}")
        return super().__new__(cls)

    def __post_init__(self) -> None:
        checks.check_name(self.name)
        checks.check_command(self.command)
        for setting in ("base", "exclusive", "aligned", "good_config", "env", "smoke"):
            checks.check_mapping(setting, getattr(self, setting))
        for setting in ("exclusive", "aligned"):  # a generator could be read only once
            axes = {
                key: checks.as_axis(f"{setting}[{key!r}]", values)
                for key, values in getattr(self, setting).items()
            }
            object.__setattr__(self, setting, axes)
        checks.check_axes_fit(self.exclusive, self.aligned)
        for value, parameters in self.good_config.items():
            checks.check_mapping(f"good_config[{value!r}]", parameters)
        checks.check_type("good_config_key", self.good_config_key, str, "a parameter's name")
        if self.refine is not None and not callable(self.refine):
            raise SweepError(f"refine must be a function of a job's dict, not {self.refine!r}.")
        checks.check_type("shuffle_seed", self.shuffle_seed, int | None, "a whole number or None")
        checks.check_type("directory", self.directory, str | os.PathLike, "a path")
        checks.check_list("carry_env", self.carry_env, str)
        checks.check_env(self.env, self.carry_env)
        for setting in ("parallel", "jobs_per_gpu", "gpus_per_job"):
            if getattr(self, setting) is not None:
                checks.check_count(setting, getattr(self, setting))
        if self.gpus is not None:
            checks.check_gpus("gpus", self.gpus)
        checks.memory_in_mib(self.min_free_memory)
        checks.check_at_least("retries", self.retries, 0, int, "a whole number")
        if self.max_failures is not None:
            checks.check_at_least("max_failures", self.max_failures, 1, int, "a whole number")
        for setting in ("retry_backoff", "pause", "grace"):
            checks.check_seconds(setting, getattr(self, setting))
        if self.timeout is not None:
            checks.check_seconds("timeout", self.timeout, least=0.001)
        checks.check_type("on_finish", self.on_finish, str | None, "a shell command")
        checks.check_text("on_finish", self.on_finish or "")
        if not isinstance(self.snapshot, bool):
            raise SweepError(f"snapshot must be True or False, not {self.snapshot!r:.80}.")
        read_slurm(self.slurm)
        checks.check_layout(self.layout)
        checks.check_count("panes_per_window", self.panes_per_window)
        checks.check_list("monitors", self.monitors, str)
