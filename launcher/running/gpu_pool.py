"""Sharing a host's GPUs between workers, so that each job starts on the least busy one.

A worker holds a lease, a small file in the host's temporary folder, while its job runs. Leases of
all this user's sweeps count towards how busy a GPU is. A lease whose worker has died counts for
nothing. These files are local to the host and hold no state that must last, so flock is safe.
"""

import contextlib
import fcntl
import os
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator

from ..errors import ActionFailed
from ..state import files
from ..state.processes import Process, this_host
from ..state.records import json_line
from .gpus import Devices, Gpu

_LOAD_IS_FRESH_SECONDS = 5


class GpuPool:
    def __init__(
        self, find: Callable[[], Devices], worker: Process, sweep: str, jobs_per_gpu: int | None
    ) -> None:
        self._find = find
        self._worker = worker
        self._sweep = sweep
        self._jobs_per_gpu = jobs_per_gpu
        self.devices = find()
        self._found_at = time.monotonic()
        self._folder = _lease_folder() if self.devices.gpus else ""
        self._lease = f"{self._folder}/{worker.pid}.json"

    @contextlib.contextmanager
    def least_busy(self) -> Iterator[Gpu | None]:
        """Yield the best GPU, or None if all are full. No other worker chooses meanwhile."""
        self._refresh()
        with open(f"{self._folder}/lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            everyone, ours = self._count_leases()
            cap = self._jobs_per_gpu
            yield min(
                (gpu for gpu in self.devices.gpus if cap is None or ours[gpu.uuid] < cap),
                # Our own jobs come first: one that has just started does not show in nvidia-smi.
                key=lambda gpu: (everyone[gpu.uuid], gpu.used_mib // 1024, gpu.utilization),
                default=None,
            )

    def lease(self, gpu: Gpu) -> None:
        record = {"gpu": gpu.uuid, "sweep": self._sweep, "worker": list(self._worker)}
        files.replace(self._lease, [json_line(record)])

    def release(self) -> None:
        if self._folder:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self._lease)

    def _refresh(self) -> None:
        if time.monotonic() - self._found_at > _LOAD_IS_FRESH_SECONDS:
            # If nvidia-smi fails once mid-sweep, the remaining jobs must not move to the CPU.
            if (devices := self._find()).gpus:
                self.devices = devices
            self._found_at = time.monotonic()
            _lease_folder()  # a cleaner of /tmp may have removed it during a long job

    def _count_leases(self) -> tuple[Counter[str], Counter[str]]:
        everyone: Counter[str] = Counter()
        ours: Counter[str] = Counter()
        for entry in os.scandir(self._folder):
            if entry.name.endswith(".json") and (lease := files.read_record(entry.path)):
                if Process(*lease["worker"]).is_alive():
                    everyone[lease["gpu"]] += 1
                    ours[lease["gpu"]] += lease["sweep"] == self._sweep
                else:
                    with contextlib.suppress(FileNotFoundError):
                        os.unlink(entry.path)
        return everyone, ours


def _lease_folder() -> str:
    folder = f"{tempfile.gettempdir()}/gen-sweep-{os.getuid()}-{this_host()}"
    os.makedirs(folder, mode=0o700, exist_ok=True)
    if os.lstat(folder).st_uid != os.getuid():
        raise ActionFailed(f"{folder} belongs to another user. Set TMPDIR to a folder of yours.")
    return folder
