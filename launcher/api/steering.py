"""`steer`: changing a sweep while it runs, by launching its live jobs again with other settings."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence

from ..backends.protocol import Options, ProgressCallback
from ..errors import SweepError, suggest
from ..launch.relaunching import as_launched
from ..launch.steering import Steering, check_released
from ..loading.sources import Source
from ..parameters import checks
from ..parameters.overrides import Assignments, as_assignments, read_value, split_assignment
from ..parameters.values import as_number
from ..planning.settings import Policy, Resources
from ..records.plans import Plan
from ..state.selection import Filters, Names, Selection
from ..state.states import JobStatus
from .arguments import public
from .launches import Gpus
from .looking import launched_jobs
from .starting import Launch, launch, parts_of

_SETTINGS = [setting.name for group in (Resources, Policy) for setting in dataclasses.fields(group)]


@public
def steer(
    source: Source,
    ids: Names = None,
    *,
    set: Assignments = None,
    where: Assignments = None,
    state: Names = None,
    host: str | None = None,
    stage: str | None = None,
    parallel: int | None = None,
    gpus: Gpus = None,
    change: Assignments = None,
    env: Assignments = None,
    release: Gpus = None,
    first: bool = False,
    pause: bool = False,
    resume: bool = False,
    after: bool = False,
    progress: ProgressCallback | None = None,
) -> Launch:
    """Change how the chosen jobs will run, wherever they are. Those that have ended are left alone.

    `change` gives settings such as {"timeout": 3600}, and `env` gives variables. `release` gives
    GPUs back, and `pause` holds jobs until `resume`. For both, running jobs save and start again
    later, unless `after` lets them finish. `first` moves jobs to the front of the queue.
    """
    settings = _read_settings(change)
    if parallel is not None:
        settings["parallel"] = parallel
    if gpus is not None:
        settings["gpus"] = checks.gpu_names("--gpus", gpus)
    variables = _read_variables(env)
    released = []
    if release is not None:
        released = checks.gpu_names("--release", release)
    if not (settings or variables or released or first or pause or resume):
        raise SweepError("say what to change, as with --parallel 2. `steer --help` lists the ways.")
    if pause and resume:
        raise SweepError("--pause does not go with --continue.")
    if after and not (pause or released):
        raise SweepError("--after goes with --pause or --release.")
    is_paused = None
    if pause or resume:
        is_paused = pause
    evicts = bool(pause or released) and not after
    steering = Steering(settings, variables, released, first, is_paused, evicts)

    selection = Selection(source, Filters(ids, set, where, state, host, stage))
    if first and not selection.names_jobs:
        raise SweepError("--first needs jobs to put first: give their ids, or --where.")
    launched = launched_jobs(selection)
    live = {
        folder: [status for status in statuses if status.is_live]
        for folder, statuses in selection.at_least_one(launched).items()
    }
    _check(steering, [status for statuses in live.values() for status in statuses])
    options = Options(progress=progress or Options.progress, writes_file=False)
    parts = []
    for folder, statuses in live.items():
        is_only_sweep = selection.sweeps == [folder]
        change_plan = functools.partial(_steered, steering, launched[folder], is_only_sweep)
        make_draft = functools.partial(as_launched, folder, change=change_plan)
        parts += parts_of(folder, statuses, options, make_draft)
    return launch(parts, options)


def _steered(
    steering: Steering,
    every: Sequence[JobStatus],
    is_only_sweep: bool,
    plan: Plan,
    chosen: Sequence[JobStatus],
) -> Plan:
    steered = steering.applied(plan, chosen, every)
    if not is_only_sweep and plan.resources.gpu_names == []:  # it stays on the CPU
        return steered.with_resources([], steered.resources.parallel)
    return steered


def _check(steering: Steering, live: Sequence[JobStatus]) -> None:
    if not live:
        raise SweepError("none of these jobs is pending or running. `run` starts them again.")
    if steering.is_urgent and any(status.search for status in live):
        raise SweepError("a search chooses its own order, so it takes no --first.")
    chooses_gpus = steering.released or "gpus" in steering.settings
    if chooses_gpus and any(status.entry.plan_in_force.is_scheduled for status in live):
        raise SweepError("a scheduler chooses these jobs' GPUs. --pause or --parallel frees some.")
    if steering.released:
        check_released(live, steering.released)


def _read_settings(given: Assignments) -> dict[str, object]:
    if not isinstance(given, Mapping):
        pairs = (split_assignment("--change", text) for text in as_assignments(given))
        given = {key: as_number(read_value(text)) for key, text in pairs}
    for key in given:
        if key not in _SETTINGS:
            raise SweepError(f"--change cannot set {key!r}. {suggest(key, _SETTINGS)}")
    return dict(given)


def _read_variables(given: Assignments) -> dict[str, str]:
    if not isinstance(given, Mapping):
        given = dict(split_assignment("--env", text) for text in as_assignments(given))
    checks.variables("env", given)
    return {name: str(value) for name, value in given.items()}
