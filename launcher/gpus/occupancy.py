"""How much of a GPU our jobs hold, and whether anyone else is on it.

A process is traced to its job through its ancestors. That fails in a container, where nvidia-smi
lists the host's pids or none, and under WSL, where it gives no memory for a process. There, what
has come to the GPU since our first job started on it counts as ours.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .leases import Lease
from .nvidia_smi import Gpu

_ALLOCATING_SECONDS = 300  # by then a job holds what it is going to, and nvidia-smi shows that
_IDLE_MIB = 1024  # a desktop's share


class GpuProcess(NamedTuple):
    """A process that nvidia-smi lists on a GPU."""

    pid: int
    mib: int
    ancestors: frozenset[int]
    """The set is empty if no process here has that pid."""


@dataclass(frozen=True)
class Occupancy:
    """One GPU as nvidia-smi last showed it, with the leases that our jobs now have on it."""

    gpu: Gpu
    processes: Sequence[GpuProcess]
    leases: Sequence[Lease]

    def traced_mib(self, lease: Lease) -> int:
        """Return the memory of the processes that descend from this lease's worker."""
        return sum(process.mib for process in self.processes if lease.pid in process.ancestors)

    def untraced_mib(self) -> int:
        """Estimate what our jobs hold together. This is 0 if their memory can be traced."""
        if not self.leases or any(map(self.traced_mib, self.leases)):
            return 0
        if any(process.mib for process in self.processes):
            return min(self.gpu.used_mib, sum(process.mib for process in self._untraced_arrivals()))
        return self.gpu.used_mib - self.mib_before()

    def mib_before(self) -> int:
        """Return the memory that was in use before the first of our jobs came."""
        uuid = self.gpu.uuid
        recorded = [lease.mib_before[uuid] for lease in self.leases if uuid in lease.mib_before]
        return min([self.gpu.used_mib, *recorded])

    def pids_before(self) -> list[int]:
        """Return the processes that were on the GPU before the first of our jobs came."""
        for lease in self.leases:
            if self.gpu.uuid in lease.pids_before:
                return lease.pids_before[self.gpu.uuid]
        return [process.pid for process in self.processes]

    def has_other_users(self) -> bool:
        """Return whether the GPU has processes, or much memory, that our jobs do not explain."""
        workers = {lease.pid for lease in self.leases}
        strangers = [process for process in self.processes if workers.isdisjoint(process.ancestors)]
        explained = 0
        if len(strangers) == len(self.processes):  # none is traced, so each job may explain one
            explained = min(len(self._untraced_arrivals()), len(self.leases))
        if len(strangers) > explained:
            return True
        if self.gpu.is_unified:
            return False
        ours_mib = sum(map(self.traced_mib, self.leases)) + self.untraced_mib()
        return self.gpu.used_mib - ours_mib > _IDLE_MIB

    def committed_mib(self, now: float) -> int:
        """Return the memory in use, plus what our jobs have reserved and not yet taken."""
        taken = max(self.gpu.used_mib, sum(map(self.traced_mib, self.leases)))
        promised = 0
        for lease in self.leases:
            # nvidia-smi tells nothing of a slice's load, so there too a reservation lasts.
            if lease.is_peak or self.gpu.card or now - lease.since < _ALLOCATING_SECONDS:
                promised += max(0, lease.reserved_mib - self.traced_mib(lease))
        # Any other job may hold more than it reserved, which would hide a neighbour's reservation.
        if all(lease.is_peak for lease in self.leases):
            promised = max(0, promised - self.untraced_mib())
        return taken + promised

    def _untraced_arrivals(self) -> list[GpuProcess]:
        before = self.pids_before()
        arrivals = [process for process in self.processes if process.pid not in before]
        return [process for process in arrivals if not process.ancestors]
