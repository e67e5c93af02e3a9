"""Stopping jobs on every backend at once."""

import threading
from collections.abc import Collection, Mapping, Sequence

from ..store.folder import RunFolder
from ..store.stops import request_stop
from .protocol import Backend
from .registry import LOCAL, open_backend, remote_backends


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
    # The requests come first, so that a worker which claims a job after the backends look sees one.
    for folder in reversed(list(job_ids)):
        if folder in everything:
            request_stop(folder, None, now, through_plan)
        else:
            request_stop(folder, job_ids[folder], now, through_plan)
        backends += [open_backend(LOCAL, folder), *remote_backends(folder, ssh).values()]
    unended: set[str] = set()
    errors: list[Exception] = []

    def stop_on(backend: Backend) -> None:
        try:
            unended.update(backend.stop(job_ids[backend.folder], now and waits))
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
