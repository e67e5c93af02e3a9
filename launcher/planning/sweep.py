"""The `Sweep`: the one definition of what an experiment may say."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..errors import SweepError, suggest
from . import checks
from .ranges import is_range, range_values
from .slurm import read_slurm
from .styles import read_style

Refine = Callable[[dict[str, Any]], Mapping[str, Any] | bool | None]

_PARTS = ("base", "exclusive", "aligned")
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

    shell: bool = False
    """Run `command` with bash. The arguments go at `{args}`, or else at its end."""
    style: str | Sequence[str] | None = None
    """How parameters become arguments, such as "hydra" or ["equals", "negate"]."""
    positional: Sequence[str] = ()
    """Parameters that are passed first, with no key."""

    base: Mapping[str, Any] = field(default_factory=dict)
    """Parameters of every job."""
    exclusive: Mapping[str, Iterable[Any]] = field(default_factory=dict)
    """Axes whose every combination is a job. The first varies slowest."""
    aligned: Mapping[str, Iterable[Any]] = field(default_factory=dict)
    """Lists of one length, zipped into a last axis."""
    grids: Sequence[Mapping[str, Any]] = ()
    """Several grids, joined. Each has its own base, exclusive and aligned, over the above."""
    good_config: Mapping[Any, Mapping[str, Any]] = field(default_factory=dict)
    """Parameters for each value of `good_config_key`, or for a glob of them."""
    good_config_key: str = "task"
    templates: Mapping[str, str] = field(default_factory=dict)
    """Parameters made from others, such as "models/{task}_seed_{seed}"."""
    exclude: Sequence[Mapping[str, Any]] = ()
    """Each drops the jobs that have all of its values."""
    refine: Refine | None = None
    """Edits a job's parameters in place or returns new ones. Returning False drops the job."""
    sample: int | None = None
    """Keep this many jobs, at random. A larger sample holds every smaller one."""
    sample_seed: int = 0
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

    pack: int = 1
    """The most jobs, differing only in seed, that one process is given. See docs/packs.md."""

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
    windows: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """More tmux windows, by name, with a shell command for each pane."""
    window_names: Sequence[str] = ()
    """For the workers' windows."""

    def __new__(cls, *positional: Any, **settings: Any) -> "Sweep":
        known = [setting.name for setting in dataclasses.fields(cls)]
        for name in settings:
            if name not in known:
                raise SweepError(f"Sweep has no setting {name!r}. {suggest(name, known)}")
        return super().__new__(cls)

    def __post_init__(self) -> None:
        checks.check_name(self.name)
        checks.check_flag("shell", self.shell)
        checks.check_command(self.command, self.shell)
        read_style(self.style)
        checks.check_list("positional", self.positional, str)
        self._check_grid()
        self._check_running()
        self._check_windows()

    def _check_grid(self) -> None:
        for setting in ("good_config", "templates", "smoke"):
            checks.check_mapping(setting, getattr(self, setting))
        for setting, value in _read_grid({part: getattr(self, part) for part in _PARTS}).items():
            object.__setattr__(self, setting, value)
        checks.check_mappings("grids", self.grids)
        object.__setattr__(self, "grids", [_read_grid(grid) for grid in self.grids])
        checks.check_mappings("exclude", self.exclude)
        if not all(self.exclude):
            raise SweepError("exclude has an empty rule, which would drop every job. Remove it.")
        for key, text in self.templates.items():
            checks.check_type(f"templates[{key!r}]", text, str, "text")
            if key in self.exclusive or key in self.aligned:
                raise SweepError(f"{key!r} is both an axis and a template. Keep one.")
        if self.sample is not None:
            checks.check_at_least("sample", self.sample, 1, int, "a whole number")
        checks.check_type("sample_seed", self.sample_seed, int, "a whole number")
        for value, parameters in self.good_config.items():
            checks.check_mapping(f"good_config[{value!r}]", parameters)
        checks.check_type("good_config_key", self.good_config_key, str, "a parameter's name")
        if self.refine is not None and not callable(self.refine):
            raise SweepError(f"refine must be a function of a job's dict, not {self.refine!r}.")
        checks.check_type("shuffle_seed", self.shuffle_seed, int | None, "a whole number or None")

    def _check_running(self) -> None:
        checks.check_mapping("env", self.env)
        checks.check_type("directory", self.directory, str | os.PathLike, "a path")
        checks.check_list("carry_env", self.carry_env, str)
        checks.check_env(self.env, self.carry_env)
        for setting in ("parallel", "jobs_per_gpu", "gpus_per_job"):
            if getattr(self, setting) is not None:
                checks.check_count(setting, getattr(self, setting))
        checks.check_count("pack", self.pack)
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
        checks.check_flag("snapshot", self.snapshot)
        read_slurm(self.slurm)

    def _check_windows(self) -> None:
        checks.check_layout(self.layout)
        checks.check_count("panes_per_window", self.panes_per_window)
        checks.check_list("monitors", self.monitors, str)
        checks.check_list("window_names", self.window_names, str)
        checks.check_mapping("windows", self.windows)
        for name, lines in self.windows.items():
            checks.check_list(f"windows[{name!r}]", lines, str)


def _read_grid(grid: Mapping[str, Any]) -> dict[str, Any]:
    """With each axis as a list, since a generator could be read only once."""
    for part, values in grid.items():
        if part not in _PARTS:
            raise SweepError(f"one of grids has the key {part!r}. {suggest(str(part), _PARTS)}")
        checks.check_mapping(part, values)
    read = {"base": grid.get("base", {})}
    for part in _PARTS[1:]:
        read[part] = {
            key: (range_values if is_range(values) else checks.as_axis)(f"{part}[{key!r}]", values)
            for key, values in grid.get(part, {}).items()
        }
    checks.check_axes_fit(read["exclusive"], read["aligned"])
    return read
