"""Which of this user's jobs are on which GPU, over all sweeps.

A worker holds a lease, a small file in the host's temporary folder, while its job runs. One whose
worker has died counts for nothing. These files are local and need not last, so flock is safe.
"""

import contextlib
import fcntl
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field

from ..errors import ActionFailed
from ..records.attempts import Process
from ..store import files
from ..store.encoding import read_record, write_record
from ..store.processes import is_alive, this_host


@dataclass(frozen=True)
class Lease:
    gpus: list[str]
    sweep: str
    worker: tuple[str, str, int, int]
    """These are the fields of the worker's `Process`."""
    reserved_mib: int
    since: float
    cap: int | None = None
    """The most jobs, of any sweep, that its GPUs may have while it is there."""
    is_peak: bool = False
    """What it has reserved is a peak that may come at any time, so the reservation lasts."""
    mib_before: dict[str, int] = field(default_factory=dict)
    """For each of its GPUs, this is the memory that was in use before any of our jobs came."""
    pids_before: dict[str, list[int]] = field(default_factory=dict)
    """For each of its GPUs, these are the processes that were there before any of our jobs."""

    @property
    def pid(self) -> int:
        return Process(*self.worker).pid


class Leases:
    def __init__(self, worker: Process) -> None:
        self._folder = f"{tempfile.gettempdir()}/gen-sweep-{os.getuid()}-{this_host()}"
        self._own = f"{self._folder}/{worker.pid}.json"

    @contextlib.contextmanager
    def locked(self) -> Iterator[list[Lease]]:
        """No other worker chooses meanwhile, so nothing slow may be done here."""
        os.makedirs(self._folder, mode=0o700, exist_ok=True)  # a cleaner may have removed it
        if os.lstat(self._folder).st_uid != os.getuid():
            raise ActionFailed(
                f"{self._folder} is another user's. Set TMPDIR to a folder of yours."
            )
        with open(f"{self._folder}/lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield self.live()

    def live(self) -> list[Lease]:
        leases = []
        for name in filter(lambda name: name.endswith(".json"), files.names(self._folder)):
            lease = read_record(f"{self._folder}/{name}", Lease)
            if lease and is_alive(Process(*lease.worker)):
                leases.append(lease)
            elif lease:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(f"{self._folder}/{name}")
        return leases

    def hold(self, lease: Lease) -> None:
        write_record(self._own, lease)

    def release(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self._own)
