"""Stopping jobs on every backend at once."""

import contextlib
import threading
from collections.abc import Collection, Mapping, Sequence

from ..errors import ActionFailed
from ..store.folder import RunFolder
from ..store.stops import request_stop
from .protocol import Backend
from .registry import LOCAL, SSH, open_backend, remote_backends


def stop_jobs(
    job_ids: Mapping[RunFolder, Sequence[str]],
    now: bool,
    *,
    everything: Collection[RunFolder] = (),
    through_plan: int | None = None,
    waits: bool = True,
    ssh: bool = False,
) -> list[str]:
    """Stop these jobs of each stage, and return those that were waited for and would not end.

    In the folders of `everything`, the request also covers any job that is not named.
    """
    backends = []
    on_hosts = []
    # The requests come first, so that a worker which claims a job after the backends look sees one.
    for folder in reversed(list(job_ids)):
        if folder in everything:
            request_stop(folder, None, now, through_plan)
        else:
            request_stop(folder, job_ids[folder], now, through_plan)
        remote = remote_backends(folder, ssh)
        backends += [open_backend(LOCAL, folder), *remote.values()]
        if SSH in remote:
            on_hosts.append(remote[SSH])
    if now and waits and len(on_hosts) > 1:
        # A host hears of each stage apart, and one's job must not start in another's freed slot.
        with contextlib.suppress(ActionFailed):  # the second round reports that
            _stop_on(on_hosts, job_ids, now=False)
    return _stop_on(backends, job_ids, now and waits)


def _stop_on(
    backends: Sequence[Backend], job_ids: Mapping[RunFolder, Sequence[str]], now: bool
) -> list[str]:
    unended: set[str] = set()
    errors: list[Exception] = []

    def stop_on(backend: Backend) -> None:
        try:
            unended.update(backend.stop(job_ids[backend.folder], now))
        except Exception as error:
            errors.append(error)

    # This is no pool, since one would sit out the grace period after Ctrl-C.
    threads = [threading.Thread(target=stop_on, args=[each], daemon=True) for each in backends]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    if errors:
        raise errors[0]
    return sorted(unended)
