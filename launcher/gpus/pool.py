"""Giving each job the least busy GPU that works and has room, and learning what it takes there."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ..records.attempts import Demand, Outcome, Process
from ..records.plans import Plan
from ..state.inputs import Assignment
from ..store.folder import RunFolder
from ..store.hints import known_peak, note_peak
from ..store.processes import ancestors, this_host
from .blame import Stay, demand_of, excuse, is_full
from .cards import read_card, write_card
from .devices import Devices, find_gpus
from .leases import Lease, Leases
from .nvidia_smi import Gpu, NoAnswer, memory_by_process
from .occupancy import GpuProcess, Occupancy

_LOAD_IS_FRESH_SECONDS = 2
_LEARNING_SECONDS = 60  # for which a setting's first job is alone, with jobs_per_gpu="auto"
_HEADROOM = 1.1


class GpuPool:
    """The GPUs of this machine, which all of the user's workers share."""

    why_none = ""

    def __init__(self, folder: RunFolder, plan: Plan, env: Mapping[str, str], worker: Process):
        self._folder, self._resources, self._env, self._worker = folder, plan.resources, env, worker
        self._is_auto = plan.resources.jobs_per_gpu == "auto"
        seen = [
            Gpu(card.device, card.uuid, card.name)
            for card in plan.cards
            if plan.host == this_host()
        ]
        self.devices, self._leases = Devices(tuple(seen)), Leases(worker)
        self._processes: dict[str, list[GpuProcess]] | None = None
        """This has the processes on each GPU, or is None if nvidia-smi did not list them."""
        self._leases_when_asked: list[Lease] = []
        self._due = self._found_at = self._looked_at = 0.0
        self._stay: Stay | None = None
        self._lease: Lease | None = None
        self._peak = 0
        self._refresh()

    def variables(self, gpus: Sequence[Gpu]) -> dict[str, str]:
        return self.devices.variables(gpus, self._env)

    def has_room(self, assignment: Assignment) -> bool:
        if self.devices.gpus or self.devices.trouble:
            self._refresh()
        return not self.devices.gpus or bool(
            self._choose(self._demand(assignment), self._leases.live())
        )

    @contextlib.contextmanager
    def leasing(self, assignment: Assignment) -> Iterator[Sequence[Gpu] | None]:
        """Yield a job's GPUs, or None if too few have room. No other worker chooses meanwhile."""
        self._stay, self._peak = None, 0
        if not self.devices.gpus:
            yield ()
            return
        demand = self._demand(assignment)
        with self._leases.locked() as leases:
            gpus = self._choose(demand, leases)
            if self._is_auto and not self.devices.trouble and self._was_vacated(gpus, leases):
                gpus, self._due = (), 0  # or the job that has left would count as another user
            if gpus:
                self._stay = Stay(gpus, 1 + _most_jobs(gpus, leases), time.monotonic())
                self._lease = self._new_lease(gpus, demand, leases)
                self._leases.hold(self._lease)
            yield gpus or None

    def release(self) -> None:
        if self._lease:
            self._leases.release()
            self._lease = None

    def look(self, assignment: Assignment) -> None:
        if not (self._is_auto and (stay := self._stay) and self._lease):
            return
        seconds = (now := time.monotonic()) - stay.since
        if now - max(self._looked_at, stay.since) < min(seconds / 10, 30):
            return
        self._looked_at, self._due = now, 0
        self._refresh()
        self._peak = max(self._peak, self._held_mib(self._lease))
        if self._peak and seconds > _LEARNING_SECONDS:
            note_peak(self._folder, assignment.plan, assignment.job, self._peak)
            demand = self._demand(assignment)
            self._leases.hold(
                dataclasses.replace(self._lease, reserved_mib=demand.mib, cap=demand.cap)
            )

    def judged(self, assignment: Assignment, outcome: Outcome, log: str) -> Outcome:
        """A fault of the card, or of its other users, is not charged to the job."""
        if not (stay := self._stay):
            return outcome
        demand = demand_of(assignment.attempt)
        outcome = dataclasses.replace(outcome, peak_gpu_memory_mb=self._peak or None)
        if outcome.state == "done" or outcome.is_paused:
            note_peak(self._folder, assignment.plan, assignment.job, self._peak)
            for gpu in self.devices.gpus:
                card = read_card(self._folder, gpu.uuid, gpu.device)
                if gpu.uuid in (own.uuid for own in stay.gpus):
                    write_card(self._folder, card.cleared())
                elif gpu.uuid in demand.died_on:
                    write_card(self._folder, card.struck(demand.died_on[gpu.uuid]))
        if outcome.state != "failed" or not outcome.exit_code:
            return outcome
        self._due = 0
        self._refresh()
        stay = stay._replace(jobs=max(stay.jobs, _most_jobs(stay.gpus, self._leases.live())))
        cards = {gpu: read_card(self._folder, gpu.uuid, gpu.device) for gpu in self.devices.gpus}
        if more := excuse(outcome, log, stay, demand, cards):
            return dataclasses.replace(
                outcome, retry_at=outcome.ended, demand=more, is_excused=True
            )
        return dataclasses.replace(outcome, demand=replace(demand, died_on={}))

    def _new_lease(self, gpus: Sequence[Gpu], demand: Demand, leases: Sequence[Lease]) -> Lease:
        occupancies = {gpu.uuid: self._occupancy(gpu, leases) for gpu in gpus}
        return Lease(
            gpus=list(occupancies),
            sweep=self._folder.path,
            worker=(self._worker.host, self._worker.boot, self._worker.pid, self._worker.start),
            reserved_mib=demand.mib,
            since=time.monotonic(),
            cap=demand.cap,
            is_peak=self._is_auto,
            mib_before={uuid: found.mib_before() for uuid, found in occupancies.items()},
            pids_before={uuid: found.pids_before() for uuid, found in occupancies.items()},
        )

    def _was_vacated(self, gpus: Sequence[Gpu], leases: Sequence[Lease]) -> bool:
        """Return whether our last job has left one of these GPUs since nvidia-smi was asked."""
        return any(
            _most_jobs([gpu], self._leases_when_asked) and not _most_jobs([gpu], leases)
            for gpu in gpus
        )

    def _occupancy(self, gpu: Gpu, leases: Sequence[Lease]) -> Occupancy:
        processes = (self._processes or {}).get(gpu.uuid, [])
        return Occupancy(gpu, processes, [lease for lease in leases if gpu.uuid in lease.gpus])

    def _held_mib(self, lease: Lease) -> int:
        """Return the most memory that this worker's job holds on any of its GPUs."""
        leases = [*self._leases_when_asked, *self._leases.live()]
        neighbours = [other for other in leases if other.pid != lease.pid]
        most = 0
        for gpu in self.devices.gpus:
            if gpu.uuid not in lease.gpus:
                continue
            occupancy = self._occupancy(gpu, [lease])
            held = occupancy.traced_mib(lease)
            # Untraced memory is this job's only if it started alone, and is alone still.
            if not held and lease.cap == 1 and not _most_jobs([gpu], neighbours):
                held = occupancy.untraced_mib() or gpu.used_mib - occupancy.mib_before()
            most = max(most, held)
        return most

    def _demand(self, assignment: Assignment) -> Demand:
        demand, caps = demand_of(assignment.attempt), [self._resources.gpu_cap]
        mib = max(demand.mib, self._resources.min_free_mib)
        if self._is_auto:
            peak = known_peak(self._folder, assignment.plan, assignment.job)
            largest = max(gpu.total_mib or 0 for gpu in self.devices.gpus)
            if 0 < (wanted := math.ceil(_HEADROOM * peak)) < largest / 2:
                mib = max(mib, wanted)
            else:  # until it is known to leave room for another
                caps.append(1)
        return replace(demand, mib=mib, cap=min(filter(None, [*caps, demand.cap]), default=None))

    def _choose(self, demand: Demand, leases: Sequence[Lease]) -> Sequence[Gpu]:
        """Empty if too few have room, and then `why_none` says why."""
        wanted, gpus = self._resources.gpus_per_job, self.devices.gpus
        reasons = {gpu: gpu.fault for gpu in gpus if gpu.fault}
        # Each of these is passed over only as long as enough others remain.
        for reason, is_bad in (
            ("set aside", lambda gpu: read_card(self._folder, gpu.uuid, gpu.device).is_aside),
            ("this job died there", lambda gpu: gpu.uuid in demand.died_on),
            ("others have filled it", lambda gpu: is_full(gpu) and not _most_jobs([gpu], leases)),
        ):
            bad = [gpu for gpu in gpus if gpu not in reasons and is_bad(gpu)]  # type: ignore[no-untyped-call]
            if len(gpus) - len(reasons) - len(bad) >= wanted:
                reasons |= dict.fromkeys(bad, reason)
        for gpu in gpus:
            if gpu not in reasons and (reason := self._lacks(gpu, demand, leases)):
                reasons[gpu] = reason
        self.why_none = "; ".join(f"{g.device[:12]}: {reasons[g]}" for g in gpus if g in reasons)
        best = sorted(
            (gpu for gpu in gpus if gpu not in reasons),
            # Our own jobs come first: one that has just started does not show in nvidia-smi.
            key=lambda gpu: (_most_jobs([gpu], leases), gpu.used_mib // 1024, gpu.utilization),
        )
        return best[:wanted] if len(best) >= wanted else ()

    def _lacks(self, gpu: Gpu, demand: Demand, leases: Sequence[Lease]) -> str:
        resources, here = self._resources, [lease for lease in leases if gpu.uuid in lease.gpus]
        own = sum(lease.sweep == self._folder.path for lease in here)
        if isinstance(resources.jobs_per_gpu, int) and own >= resources.jobs_per_gpu:
            return f"jobs_per_gpu={resources.jobs_per_gpu}"
        caps = [demand.cap, *(lease.cap for lease in here), gpu.is_exclusive]
        if len(here) >= (cap := min(filter(None, caps), default=math.inf)):
            return f"it has its most jobs, {cap:d}"
        if self.devices.trouble and (resources.avoid_used_gpus or (demand.mib and gpu.total_mib)):
            return self.devices.trouble
        occupancy = self._occupancy(gpu, here)
        must_be_ours = resources.avoid_used_gpus or gpu.is_exclusive
        if must_be_ours and (self._processes is None or occupancy.has_other_users()):
            return "others are using it"
        committed = occupancy.committed_mib(self._found_at)
        if demand.mib and gpu.total_mib is not None and gpu.total_mib - committed < demand.mib:
            return f"less than {demand.mib:,} MiB free"
        return ""

    def _refresh(self) -> None:
        if (began := time.monotonic()) < self._due:
            return
        if self.devices.gpus:  # first, so that memory taken between the two counts twice
            self._find_processes()
        self.devices = find_gpus(self._env, self._resources.gpu_names, self.devices.gpus)
        if self._processes is None and self.devices.gpus and not self._found_at:
            self._find_processes()
        self._found_at = time.monotonic()
        # One that hangs must not take most of our time.
        self._due = self._found_at + max(_LOAD_IS_FRESH_SECONDS, 3 * (self._found_at - began))
        for gpu in self.devices.gpus:
            card = read_card(self._folder, gpu.uuid, gpu.device)
            write_card(self._folder, dataclasses.replace(card, fault=gpu.fault))

    def _find_processes(self) -> None:
        self._leases_when_asked = self._leases.live()
        try:
            uses = memory_by_process(self._env)
        except NoAnswer:
            self._processes = None
            return
        self._processes = {}
        for uuid, pid, mib in uses:
            process = GpuProcess(pid, mib, frozenset(ancestors(pid)))
            self._processes.setdefault(uuid, []).append(process)


def _most_jobs(gpus: Sequence[Gpu], leases: Sequence[Lease]) -> int:
    return max(sum(gpu.uuid in lease.gpus for lease in leases) for gpu in gpus)
