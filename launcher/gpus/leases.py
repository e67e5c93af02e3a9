"""Which of this user's jobs are on which GPU, over all sweeps.

A worker holds a lease, a small file in the host's temporary folder, while its job runs. A lease
whose worker has died is ignored. These files are local and need not last, so flock is safe.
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
    """One running job's hold on its GPUs."""

    gpus: list[str]
    sweep: str
    worker: tuple[str, str, int, int]
    """These are the fields of the worker's `Process`."""
    reserved_mib: int
    since: float
    cap: int | None = None
    """The GPUs may have at most this many jobs, of any sweep, while this job is there."""
    is_peak: bool = False
    """The reserved memory is a peak that may come at any time, so the reservation lasts."""
    mib_before: dict[str, int] = field(default_factory=dict)
    """For each of its GPUs, this is the memory that was in use before any of our jobs came."""
    pids_before: dict[str, list[int]] = field(default_factory=dict)
    """For each of its GPUs, these are the processes that were there before any of our jobs."""
    study: str | None = None
    """A job of a study has a lease even with no GPU, so that the study's jobs can be counted."""
    jobs_per_gpu: int | None = None
    """The GPUs may have at most this many jobs of its study while this job is there."""

    @property
    def pid(self) -> int:
        return Process(*self.worker).pid


class Leases:
    """One worker's access to the leases on this host. It reads them all, and writes its own."""

    def __init__(self, worker: Process) -> None:
        self._folder = f"{tempfile.gettempdir()}/gen-sweep-{os.getuid()}-{this_host()}"
        self._lease_path = f"{self._folder}/{worker.pid}.json"

    @contextlib.contextmanager
    def locked(self) -> Iterator[list[Lease]]:
        """Yield the live leases under a lock. Other workers wait for it, so do nothing slow."""
        os.makedirs(self._folder, mode=0o700, exist_ok=True)  # a cleaner may have removed it
        if os.lstat(self._folder).st_uid != os.getuid():
            raise ActionFailed(
                f"{self._folder} is another user's. Set TMPDIR to a folder of yours."
            )
        with open(f"{self._folder}/lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield self.live()

    def live(self) -> list[Lease]:
        """Return the leases of live workers, and delete those of dead workers."""
        leases = []
        for name in files.names(self._folder):
            if not name.endswith(".json"):
                continue
            lease = read_record(f"{self._folder}/{name}", Lease)
            if lease and is_alive(Process(*lease.worker)):
                leases.append(lease)
            elif lease:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(f"{self._folder}/{name}")
        return leases

    def hold(self, lease: Lease) -> None:
        """Write this worker's lease, in place of any that it had."""
        write_record(self._lease_path, lease)

    def release(self) -> None:
        """Delete this worker's lease, if it has one."""
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self._lease_path)
