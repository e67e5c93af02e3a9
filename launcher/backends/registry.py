"""The backends by name, and what is done on all those that a sweep has used."""

import importlib
import math
import os
import types
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ..errors import SweepError
from ..records.plans import Plan
from ..runtime import log
from ..state.facts import Allocation
from ..state.states import JobStatus
from ..state.study import Study
from ..store.folder import RunFolder
from ..store.hosts import known_hosts
from ..store.processes import this_host

if TYPE_CHECKING:
    from .protocol import Backend, Options  # which a worker has no use for

LOCAL = "local"
SSH = "ssh"


class _Registered(NamedTuple):
    class_name: str
    subfolder: str | None
    """A run folder that has used the backend has this subfolder."""


BACKENDS = {
    "slurm": _Registered("SlurmBackend", "slurm"),
    SSH: _Registered("SshBackend", "hosts"),
    LOCAL: _Registered("LocalBackend", None),
}
"""Each name is also that of the backend's package."""


def open_study(since: float = math.inf) -> Study:
    """Return a `Study` that asks each plan's backend where its scheduled workers are."""
    return Study(read_allocations, since)


def read_allocations(folder: RunFolder, plan: Plan) -> Sequence[Allocation]:
    if not plan.is_scheduled:
        return ()
    allocations: Sequence[Allocation] = _module(plan.backend, "tasks").allocations_of(folder, plan)
    return allocations


def open_backend(name: str, folder: RunFolder, options: "Options | None" = None) -> "Backend":
    from .protocol import Options

    backend_class = getattr(_module(name, "backend"), BACKENDS[name].class_name)
    backend: Backend = backend_class(folder, options or Options())
    return backend


def run_worker(folder: RunFolder, plan: Plan, pane: int | None, shared: bool) -> bool:
    """Be one of the plan's workers, and return whether the jobs that it ran are done."""
    return bool(_module(plan.backend, "worker").work(folder, plan, pane, shared))


def remote_backends(folder: RunFolder, ssh: bool = True) -> dict[str, "Backend"]:
    """Return the backends that the sweep has used, and that know what its folder may not."""
    backends = {}
    for name, registered in BACKENDS.items():
        is_used = registered.subfolder and os.path.isdir(f"{folder.path}/{registered.subfolder}")
        if is_used and (ssh or name != SSH):
            backends[name] = open_backend(name, folder)
    return backends


def by_backend(folder: RunFolder, statuses: Iterable[JobStatus]) -> dict[str, list[JobStatus]]:
    """Return the jobs under the backend that has them, in the order of `BACKENDS`."""
    others = {name for name, known in known_hosts(folder).items() if known.machine != this_host()}
    groups: dict[str, list[JobStatus]] = {name: [] for name in BACKENDS}
    for status in statuses:
        if status.is_remote or status.host in others:
            groups[SSH].append(status)
        else:
            groups.setdefault(status.entry.plan_in_force.backend, []).append(status)
    return {name: group for name, group in groups.items() if group}


def refresh(backends: Iterable["Backend"]) -> list[str]:
    """Ask each backend for its news, and return a sentence for each place that did not answer."""
    return list(dict.fromkeys(trouble for backend in backends for trouble in backend.refresh()))


def fetch(backends: Iterable["Backend"], statuses: Sequence[JobStatus]) -> None:
    """Bring the jobs' output into their run folder, and warn of what could not be brought."""
    for backend in backends:
        for failure in backend.fetch(statuses):
            log.warning(failure)


def _module(name: str, part: str) -> types.ModuleType:
    """Import part of a backend only now, so that a call pays only for what it uses."""
    if name not in BACKENDS:
        raise SweepError(f"a plan names the backend {name!r}, which is unknown. Upgrade gen-sweep.")
    return importlib.import_module(f".{name}.{part}", __package__)
