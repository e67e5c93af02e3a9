"""All the reasons why a sweep's jobs wait, on this machine and on its hosts."""

from collections.abc import Sequence

from ..gpus.cards import why_set_aside
from ..state.reasons import why_held_back, why_idle, why_stale
from ..state.states import JobStatus
from ..store.events import on_finish_failure
from ..store.folder import RunFolder
from ..store.hosts import HostFiles, known_hosts
from ..store.processes import this_host


def reasons_here(folder: RunFolder, statuses: Sequence[JobStatus]) -> list[str]:
    """Return what only this machine can tell: of its workers, its GPUs, and `on_finish`."""
    sentences = [*why_idle(folder, statuses), *why_set_aside(folder), on_finish_failure(folder)]
    return list(dict.fromkeys(filter(None, sentences)))


def reasons_everywhere(folder: RunFolder, statuses: Sequence[JobStatus]) -> list[str]:
    """Return this machine's reasons, and then what each host last said of itself."""
    sentences = [*why_held_back(folder, statuses), *why_stale(folder, statuses)]
    sentences += reasons_here(folder, statuses)
    for name, known in known_hosts(folder).items():
        if known.machine != this_host():
            said = HostFiles(folder, name).read_contact().reasons
            sentences += [f"{name}: {reason}" for reason in said if reason not in sentences]
    return sentences
