"""`steer`: changing a sweep while it runs, by launching its live jobs again with other settings."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from ..backends.protocol import Options, Progress
from ..errors import SweepError, suggest
from ..gpus.nvidia_smi import Gpu
from ..loading.sources import Source
from ..parameters import checks
from ..parameters.overrides import Assignments, as_assignments, read_value, split_assignment
from ..parameters.values import as_number
from ..planning.settings import Policy, Resources, check_settings
from ..state.settings import plan_in_force
from ..state.status import JobStatus
from ..store.plans import Plan
from .arguments import public
from .launches import Gpus
from .selection import Names, Selection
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
    progress: Progress | None = None,
) -> Launch:
    """Change how the chosen jobs will run, wherever they are. Those that have ended are left alone.

    `change` gives settings such as {"timeout": 3600}, and `env` variables. `release` gives GPUs
    back and `pause` holds jobs until `resume`. For both, running jobs save and start again later,
    unless they are let finish with `after`. `first` moves jobs to the front of the queue.
    """
    changes = _settings(change) | ({} if parallel is None else {"parallel": parallel})
    changes |= {} if gpus is None else {"gpus": checks.gpu_names("--gpus", gpus)}
    variables = _variables(env)
    released = [] if release is None else checks.gpu_names("--release", release)
    if not (changes or variables or released or first or pause or resume):
        raise SweepError("say what to change, as with --parallel 2. `steer --help` lists the ways.")
    if pause and resume:
        raise SweepError("--pause does not go with --continue.")
    if after and not (pause or released):
        raise SweepError("--after goes with --pause or --release.")
    selection = Selection(source, ids, set, where, state, host, stage)
    if first and not selection.names_jobs:
        raise SweepError("--first needs jobs to put first: give their ids, or --where.")
    stages = {folder: [s for s in own if s.is_live] for folder, own in selection.chosen().items()}
    if not (live := [status for own in stages.values() for status in own]):
        raise SweepError("none of these jobs is pending or running. `run` starts them again.")
    if first and any(status.trial for status in live):
        raise SweepError("a search chooses its own order, so it takes no --first.")
    if (released or "gpus" in changes) and any(plan_in_force(s).backend != "local" for s in live):
        raise SweepError("a scheduler chooses these jobs' GPUs. --pause or --parallel frees some.")
    changes |= {"is_urgent": True} if first else {}
    changes |= {"is_paused": pause} if pause or resume else {}
    changes["evicts"] = bool(pause or released) and not after

    def steered(plan: Plan, is_last: bool) -> Plan:
        own = changes if is_last or plan.resources.gpu_names != [] else changes | {"gpus": []}
        plan = _without(plan, released).changed(**own, env=plan.program.env | variables)
        check_settings(plan.resources)
        check_settings(plan.policy)
        return plan

    _check_released(live, released)
    options, parts = Options(progress=progress or Options.progress, writes_file=False), []
    for folder, own in stages.items():
        before = {id(plan): plan for plan in map(plan_in_force, own)}
        plans = {key: steered(plan, folder == selection.folder) for key, plan in before.items()}
        chosen = [dataclasses.replace(s, plan=plans[id(plan_in_force(s))]) for s in own]
        parts += parts_of(folder, chosen, options)
    return launch(parts, options)


def _settings(given: Assignments) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        pairs = (split_assignment("--change", text) for text in as_assignments(given))
        given = {key: as_number(read_value(text)) for key, text in pairs}
    for key in given:
        if key not in _SETTINGS:
            raise SweepError(f"--change cannot set {key!r}. {suggest(key, _SETTINGS)}")
    return dict(given)


def _variables(given: Assignments) -> dict[str, str]:
    if not isinstance(given, Mapping):
        given = dict(split_assignment("--env", text) for text in as_assignments(given))
    checks.variables("env", given)
    return {name: str(value) for name, value in given.items()}


def _without(plan: Plan, released: Sequence[str]) -> Plan:
    """The GPUs that are left keep the number of jobs that they had."""
    kept = [
        device
        for device, uuid, name in plan.cards
        if not any(map(Gpu(device, uuid, name).is_named, released))
    ]
    if len(kept) == len(plan.cards):
        return plan
    if not kept:
        raise SweepError(
            f"that would leave {plan.host} no GPU. Use --pause, or --gpus none for the CPU."
        )
    parallel = (plan.resources.parallel or plan.workers) * len(kept) // len(plan.cards)
    return plan.changed(gpus=kept, parallel=max(1, parallel))


def _check_released(live: Sequence[JobStatus], released: Sequence[str]) -> None:
    plans = {id(plan): plan for plan in map(plan_in_force, live)}.values()
    if released and len(hosts := {plan.host for plan in plans}) > 1:
        raise SweepError(f"these jobs are on {len(hosts)} hosts. Say whose GPU with --host.")
    gpus = [Gpu(device, uuid, name) for plan in plans for device, uuid, name in plan.cards]
    for name in released:
        if not any(gpu.is_named(name) for gpu in gpus):
            advice = suggest("", dict.fromkeys(gpu.device for gpu in gpus))
            raise SweepError(f"--release {name}: the sweep has no such GPU. {advice}")
