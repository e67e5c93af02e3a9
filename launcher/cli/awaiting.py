"""The end of a launch on other hosts or under Slurm: what to do next, or `--wait`."""

import time
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Collection, Sequence

from ..backends.ssh.connection import patience
from ..backends.updates import Poller
from ..state.folder import RunFolder
from ..state.hosts import HostFiles, known_hosts
from ..state.overview import read_overview
from ..state.status import JobStatus, State
from .flags import warn
from .selecting import bring_outputs
from .starting import show_waiting, status_command
from .summary import say_next

_READ_SECONDS = 0.5
_TIMEOUTS_UNTIL_GIVEN_UP = 15


def conclude(folder: RunFolder, job_ids: Collection[str], arguments: Namespace) -> int:
    if not arguments.wait:
        say_next("Follow it with:", status_command(arguments.experiment))
        return 0
    try:
        return show_waiting(
            lambda report: _wait(folder, set(job_ids), report), arguments.experiment
        )
    except KeyboardInterrupt:
        say_next("No longer waiting. The jobs go on.")
        raise


def _wait(
    folder: RunFolder, job_ids: set[str], report: Callable[[Counter[State]], None]
) -> Counter[State]:
    poller, answered = Poller(folder, warn=warn), time.monotonic()
    while True:
        poller.poll()
        began = time.monotonic()
        answered = answered if poller.troubles else began
        statuses = [status for status in read_overview(folder) if status.job.id in job_ids]
        counts = Counter(status.state for status in statuses)
        report(counts)
        has_given_up = began - answered > _TIMEOUTS_UNTIL_GIVEN_UP * patience()
        if not _may_advance(folder, statuses, has_given_up):
            break
        time.sleep(max(_READ_SECONDS, 10 * (time.monotonic() - began)))
    bring_outputs(folder, statuses)
    counts["pending"] += len(job_ids) - len(statuses)  # a host has refused these
    return counts


def _may_advance(folder: RunFolder, statuses: Sequence[JobStatus], has_given_up: bool) -> bool:
    """A host or a Slurm that does not answer is given a while, because lines come back."""
    contacts = {name: HostFiles(folder, name).read_contact() for name in known_hosts(folder)}
    at_work = {
        name
        for name, facts in contacts.items()
        if facts.get("attended") and not (facts["trouble"] and has_given_up)
    }
    for status in statuses:
        if status.host:
            if status.host in at_work and status.state in ("pending", "running"):
                return True
        elif status.state == "running":
            if not status.last.orphans:
                return True
        elif status.state == "pending" and status.task is not None and not has_given_up:
            return True
    return False
