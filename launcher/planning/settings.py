"""Every setting of a sweep, each declared once: its name, type, check, default and meaning.

`Sweep` joins these groups. A plan stores `Resources`, `Policy`, `Session` and `Measure` whole, so a
field that is added to one of them reaches experiment files, the run folder, hosts and workers. The
other groups are only ever parts of a `Sweep`. They turn off the methods that `dataclass` generates,
because generating them is slow.
"""

import dataclasses
import itertools
import os
import types
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Union, get_args, get_origin

from ..parameters import checks
from ..parameters.metric import Declared, read_metrics
from ..parameters.styles import StyleSetting, read_style
from .slurm import read_slurm

Refine = Callable[[dict[str, Any]], Mapping[str, Any] | bool | None]

DEFAULT_MONITORS = ("htop", "watch -n 1 nvidia-smi")


@dataclass(frozen=True, init=False, repr=False, eq=False)
class CommandLine:
    """These settings say what a job runs."""

    name: Annotated[str, checks.folder_name]
    """The sweep's name. Its state and results go to `runs/<name>/`."""
    command: str
    """The program to run. It is split into words as a shell would split it, but no shell runs it.

    `{python}` stands for gen-sweep's own interpreter.
    """
    _: dataclasses.KW_ONLY
    shell: Annotated[bool, checks.flag] = False
    """Run `command` with bash. The arguments go at `{args}`, or else at its end."""
    style: Annotated[StyleSetting, lambda _, names: read_style(names)] = None
    """How parameters become arguments, such as "hydra" or ["equals", "negate"].

    A dict gives parameters styles of their own, with "*" for the rest.
    """
    positional: Annotated[Sequence[str], checks.texts] = ()
    """Parameters that are passed first, with no key."""


@dataclass(frozen=True, kw_only=True, init=False, repr=False, eq=False)
class Space:
    """These settings say which jobs there are."""

    base: Annotated[Mapping[str, Any], checks.mapping] = field(default_factory=dict)
    """Parameters that every job has."""
    exclusive: Annotated[Mapping[str, Iterable[Any]], checks.mapping] = field(default_factory=dict)
    """Axes whose every combination is a job. The first varies slowest."""
    aligned: Annotated[Mapping[str, Iterable[Any]], checks.mapping] = field(default_factory=dict)
    """Lists of one length, zipped into a last axis."""
    grids: Annotated[Sequence[Mapping[str, Any]], checks.mappings] = ()
    """Several grids to join. The base, exclusive and aligned of each override the sweep's own."""
    good_config: Annotated[Mapping[Any, Mapping[str, Any]], checks.mapping_of(checks.mapping)] = (
        field(default_factory=dict)
    )
    """Parameters for each value of `good_config_key`, or for a glob of them."""
    good_config_key: Annotated[str, checks.kind(str, "a parameter's name")] = "task"
    """The parameter that names a job's task."""
    ablate: Annotated[Mapping[str, Mapping[str, Any]], checks.mapping_of(checks.mapping)] = field(
        default_factory=dict
    )
    """Variants of every job, by name. Their values override everything but `--set`."""
    defaults: Annotated[Mapping[str, Any], checks.mapping] = field(default_factory=dict)
    """What a job without a parameter ran with. A job with that value has the same id as it."""
    templates: Annotated[Mapping[str, str], checks.mapping_of(checks.kind(str, "text"))] = field(
        default_factory=dict
    )
    """Parameters made from others, such as "models/{task}_seed_{seed}"."""
    exclude: Annotated[Sequence[Mapping[str, Any]], checks.mappings] = ()
    """Rules for dropping jobs. Each drops the jobs that have all of its values."""
    refine: Annotated[Refine | None, checks.kind(Callable, "a function of a job's dict")] = None
    """A function that edits a job's parameters in place, returns new ones, or returns False.

    Returning False drops the job.
    """
    sample: Annotated[int | None, checks.whole(1)] = None
    """Keep this many jobs, at random. A larger sample holds every smaller one."""
    sample_groups: Annotated[bool, checks.flag] = False
    """`sample` counts groups of jobs that differ only in seed, and keeps each group whole."""
    sample_seed: Annotated[int, checks.kind(int, "a whole number")] = 0
    """The random seed of `sample`, and of the draws of `search`."""
    shuffle_seed: Annotated[int | None, checks.kind(int, "a whole number or None")] = 42
    """The seed that shuffles jobs before they are cut into shares. None keeps grid order."""


@dataclass(frozen=True, kw_only=True, init=False, repr=False, eq=False)
class Searching:
    """These settings say which values are drawn and how the best are found. See docs/tuning.md."""

    search: Annotated[Mapping[str, Any], checks.mapping] = field(default_factory=dict)
    """For each parameter, a list or a range such as {"from": 1e-5, "to": 1e-1, "log": True}."""
    trials: Annotated[int | None, checks.whole(1)] = None
    """The number of draws from `search`. Each draw is crossed with the grid."""
    tune: Annotated[Mapping[str, Any] | None, checks.mapping] = None
    """Find each task's best candidate within a `budget` of runs, pausing those that lag."""
    settle: Annotated[Mapping[str, Any] | None, checks.mapping] = None
    """Add seeds until each column has a verdict against a `baseline`. See docs/seeds.md."""


@dataclass(frozen=True, kw_only=True, init=False, repr=False, eq=False)
class Environment:
    """These settings say where a job runs, and with which environment variables."""

    directory: Annotated[str | os.PathLike[str], checks.kind(str | os.PathLike, "a path")] = "."
    """The folder where jobs run, relative to where gen-sweep is called."""
    env: Annotated[Mapping[str, str | int | float | os.PathLike[str]], checks.variables] = field(
        default_factory=dict
    )
    """Environment variables of every job."""
    carry_env: Annotated[Sequence[str], checks.texts, checks.no_secrets] = ()
    """More of the caller's variables to pass to jobs, as names or globs."""
    own_folder: Annotated[bool, checks.flag] = False
    """Run each job in its own folder, for a script that writes where it is run."""
    wandb_config: Annotated[bool | None, checks.flag] = None
    """Put the parameters in `wandb.config`. This is the default if a script reads no arguments."""


@dataclass(frozen=True, kw_only=True)
class Measure:
    """These settings say what jobs are scored by, and which of them are averaged."""

    metric: Annotated[Declared, lambda _, declared: read_metrics(declared)] = None
    """The metric that scores a job, or a list of metrics.

    Each is a name, or a dict with `name` and any of the other keys in docs/metrics.md.
    """
    seed_key: Annotated[str | Sequence[str] | None, checks.names] = None
    """The parameter that is the seed, or a list of several.

    The default is the one axis whose name ends in seed, or else `seed`.
    """


@dataclass(frozen=True, kw_only=True)
class Resources:
    """These settings say how many jobs run at once, and on which GPUs."""

    parallel: Annotated[int | None, checks.worker_count] = None
    """The number of jobs that run at once.

    The default is `jobs_per_gpu` for each GPU, or else one for each core.
    """
    gpus: Annotated[Sequence[int | str] | None, checks.gpus] = None
    """The GPUs to use, as nvidia-smi's indices or UUIDs. The default is all visible ones."""
    jobs_per_gpu: Annotated[int | str | None, checks.count_or_auto] = None
    """The most jobs of this sweep on one GPU, or "auto" for as many as its memory holds."""
    gpu_cap: Annotated[int | None, checks.worker_count] = None
    """The most jobs of all your sweeps on any GPU that has one of this sweep's."""
    avoid_used_gpus: Annotated[bool, checks.flag] = False
    """Start no job on a GPU that has processes other than your gen-sweep jobs."""
    gpus_per_job: Annotated[int, checks.worker_count] = 1
    """The number of GPUs that each job is given."""
    min_free_memory: Annotated[str | float | None, checks.memory_in_mib] = None
    """A job waits for a GPU with this much room: "8G", "500M", or a number of MiB."""
    pack: Annotated[int, checks.worker_count] = 1
    """The most jobs, differing only in seed, that one process is given. See docs/packs.md."""

    @property
    def gpu_names(self) -> list[str] | None:
        """Return `gpus` as strings, or None if the sweep does not name its GPUs."""
        if self.gpus is None:
            return None
        return [str(gpu) for gpu in self.gpus]

    @property
    def min_free_mib(self) -> int:
        return checks.memory_in_mib("min_free_memory", self.min_free_memory or 0)


@dataclass(frozen=True, kw_only=True)
class Policy:
    """These settings say what a worker does when a job fails, overruns or ends."""

    retries: Annotated[int, checks.whole(0)] = 0
    """The number of further attempts that a failed job gets."""
    retry_backoff: Annotated[float, checks.seconds(0)] = 30
    """Seconds before the first retry. Each later one waits twice as long, up to an hour."""
    timeout: Annotated[float | None, checks.seconds(0.001)] = None
    """Seconds after which an attempt is ended, and counts as failed."""
    silence_timeout: Annotated[float | None, checks.seconds(1)] = None
    """Seconds that an attempt may go without printing or writing in its folder, before it fails."""
    max_failures: Annotated[int | None, checks.whole(1)] = None
    """A launch starts no more jobs once this many have failed and used up their retries."""
    pause: Annotated[float, checks.seconds(0)] = 0
    """Seconds between one worker's jobs."""
    grace: Annotated[float, checks.seconds(0)] = 30
    """Seconds that a job has to save, between SIGTERM and SIGKILL."""
    on_finish: Annotated[str | None, checks.kind(str, "a shell command"), checks.passable] = None
    """A shell command to run once, when the sweep ends."""


@dataclass(frozen=True, kw_only=True, init=False, repr=False, eq=False)
class Modes:
    """These settings are for other ways to launch: from a snapshot, as a smoke test or on Slurm."""

    snapshot: Annotated[bool, checks.flag] = False
    """Run jobs from a copy of the code, frozen at launch."""
    smoke: Annotated[Mapping[str, Any], checks.mapping] = field(default_factory=dict)
    """Parameters that make a job tiny, for `--smoke`."""
    slurm: Annotated[Mapping[str, Any], lambda _, given: read_slurm(given)] = field(
        default_factory=dict
    )
    """The resources that `--slurm` asks for. docs/slurm.md lists the keys."""


@dataclass(frozen=True, kw_only=True)
class Session:
    """These settings say how the tmux session looks."""

    layout: Annotated[str, checks.layout] = "tiled"
    """The tmux layout that arranges the panes of a window."""
    panes_per_window: Annotated[int, checks.worker_count] = 6
    """The most workers' panes in one tmux window."""
    monitors: Annotated[Sequence[str], checks.texts] = DEFAULT_MONITORS
    """Shell commands for the last window. Those that are not installed are left out."""
    windows: Annotated[Mapping[str, Sequence[str]], checks.mapping_of(checks.texts)] = field(
        default_factory=dict
    )
    """More tmux windows, by name, with a shell command for each pane."""
    window_names: Annotated[Sequence[str], checks.texts] = ()
    """Names for the windows that hold the workers' panes."""

    @property
    def typed_lines(self) -> list[str]:
        """Return the user's commands that are typed into panes."""
        return [*self.monitors, *itertools.chain(*self.windows.values())]


def alternatives(annotation: Any) -> tuple[Any, ...]:
    """Return the types that a field may have, such as `(int, NoneType)` for `int | None`.

    Any checks that the field is annotated with are ignored.
    """
    if get_origin(annotation) is Annotated:
        annotation = get_args(annotation)[0]
    if get_origin(annotation) in (Union, types.UnionType):
        return get_args(annotation)
    return (annotation,)


def check_settings(settings: Any) -> None:
    """Run the checks that each field is annotated with. None passes where the type allows it."""
    for setting in dataclasses.fields(settings):
        value = getattr(settings, setting.name)
        if value is None and types.NoneType in alternatives(setting.type):
            continue
        for check in getattr(setting.type, "__metadata__", ()):
            check(setting.name, value)
