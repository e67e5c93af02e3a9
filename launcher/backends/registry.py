"""The backends by name, and what is done on all that a sweep has used."""

import hashlib
import importlib
import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ..errors import ActionFailed, SweepError
from ..runtime import log
from ..state.settings import plan_in_force
from ..state.status import JobStatus
from ..store import files
from ..store.files import json_line
from ..store.folder import RunFolder
from ..store.hosts import known_hosts
from ..store.plans import Plan
from ..store.processes import this_host
from ..store.stops import request_stop

if TYPE_CHECKING:
    from .protocol import Backend, Options  # which a worker has no use for

LOCAL = "local"
BACKENDS: dict[str, tuple[str, str | None]] = {
    # Its folder here: its class, and the subfolder by which a run folder shows that it was used.
    "slurm": ("SlurmBackend", "slurm"),
    "ssh": ("SshBackend", "hosts"),
    LOCAL: ("LocalBackend", None),
}


def open_backend(name: str, folder: RunFolder, options: "Options | None" = None) -> "Backend":
    from .protocol import Options

    kind = getattr(_module(name, "backend"), BACKENDS[name][0])
    backend: Backend = kind(folder, options or Options())
    return backend


def run_worker(folder: RunFolder, plan: Plan, pane: int | None, shared: bool) -> bool:
    """Be one of the plan's workers. Returns whether the jobs that it ran are done."""
    return bool(_module(plan.backend, "worker").work(folder, plan, pane, shared))


def ask_to_be_woken(folder: RunFolder, plan: Plan) -> None:
    """For a backend that has no worker to look for itself while its jobs wait for their needs."""
    for upstream in filter(RunFolder.exists, map(folder.beside, plan.needs.values())):
        record = json_line(
            {"folder": os.path.relpath(folder.path, upstream.path), "backend": plan.backend}
        )
        name = hashlib.sha256(record.encode()).hexdigest()[:16]
        files.replace(f"{upstream.needed_by}/{name}.json", [record], durable=True)


def wake_later_stages(folder: RunFolder) -> list[str]:
    """Returns a sentence for each that could not be."""
    troubles = []
    for name in files.names(folder.needed_by):
        match files.read_record(f"{folder.needed_by}/{name}"):
            case {"folder": str(place), "backend": str(backend)}:
                try:
                    if open_backend(backend, later := folder.beside(place)).wake():
                        troubles += wake_later_stages(later)
                except (SweepError, ActionFailed, OSError) as error:
                    troubles.append(f"{place} may go on waiting until `status` is run. {error}")
    return troubles


def _module(name: str, part: str) -> ModuleType:
    """Only now is it imported, so that a call pays only for what it uses."""
    if name not in BACKENDS:
        raise SweepError(f"a plan names the backend {name!r}, which is unknown. Upgrade gen-sweep.")
    return importlib.import_module(f".{name}.{part}", __package__)


def remote_backends(folder: RunFolder, ssh: bool = True) -> dict[str, "Backend"]:
    """Those that the sweep has used, and that know what its folder may not."""
    used = (
        name
        for name, (_, sign) in BACKENDS.items()
        if sign and os.path.isdir(f"{folder.path}/{sign}")
    )
    return {name: open_backend(name, folder) for name in used if ssh or name != "ssh"}


def by_backend(folder: RunFolder, statuses: Iterable[JobStatus]) -> dict[str, list[JobStatus]]:
    """The jobs under the backend that has them, in the order of `BACKENDS`."""
    others = {name for name, known in known_hosts(folder).items() if known.machine != this_host()}
    found: dict[str, list[JobStatus]] = {name: [] for name in BACKENDS}
    for status in statuses:
        is_on_host = status.is_remote or status.host in others
        found.setdefault("ssh" if is_on_host else plan_in_force(status).backend, []).append(status)
    return {name: own for name, own in found.items() if own}


def refresh(backends: Iterable["Backend"]) -> list[str]:
    return [trouble for backend in backends for trouble in backend.refresh()]


def fetch(backends: Iterable["Backend"], statuses: Sequence[JobStatus]) -> None:
    for backend in backends:
        for failure in backend.fetch(statuses):
            log.warning(failure)


def stop_jobs(folder: RunFolder, job_ids: Sequence[str], now: bool, **how: Any) -> list[str]:
    return stop_stages({folder: job_ids}, now, **how)


def stop_stages(
    job_ids: Mapping[RunFolder, Sequence[str]],
    now: bool,
    *,
    everything: bool = False,
    through_plan: int | None = None,
    waits: bool = True,
    ssh: bool = False,
) -> list[str]:
    """On all backends at once. Returns the jobs that were waited for, and would not end."""
    backends = []
    # First, so that a worker which claims a job later than the backends look sees the request.
    for folder in reversed(list(job_ids)):
        request_stop(folder, None if everything else job_ids[folder], now, through_plan)
        backends += [open_backend(LOCAL, folder), *remote_backends(folder, ssh).values()]
    unended: set[str] = set()
    errors: list[Exception] = []

    def stop(backend: "Backend") -> None:
        try:
            unended.update(backend.stop(job_ids[backend.folder], now and waits))
        except Exception as error:
            errors.append(error)

    # Not a pool, which would sit out the grace period after Ctrl-C.
    threads = [threading.Thread(target=stop, args=[each], daemon=True) for each in backends]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    if errors:
        raise errors[0]
    return sorted(unended)
