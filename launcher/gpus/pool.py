"""Giving each job the least busy GPU that works and has room, and learning what it takes there."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from ..records.attempts import Demand, Outcome, Process
from ..records.code import GpuModel
from ..records.plans import Plan
from ..state.inputs import Assignment
from ..store.folder import RunFolder
from ..store.hints import known_peak, note_peak
from ..store.processes import ancestors, this_host
from .blame import Stay, demand_of, excuse, is_full
from .cards import Card, read_card, write_card
from .devices import Devices, find_gpus
from .leases import Lease, Leases
from .nvidia_smi import Gpu, NoAnswer, memory_by_process
from .occupancy import GpuProcess, Occupancy
from .sharing import describe_limit, is_at_limit, study_of

_LOAD_IS_FRESH_SECONDS = 2
_LEARNING_SECONDS = 60  # with jobs_per_gpu="auto", a setting's first job is alone for this long
_LONGEST_MEASURING_GAP_SECONDS = 30
_HEADROOM = 1.1


class GpuPool:
    """The GPUs of this machine, which all of the user's workers share. See `DeviceSource`."""

    why_none = ""

    def __init__(self, folder: RunFolder, plan: Plan, env: Mapping[str, str], worker: Process):
        self._folder = folder
        self._plan = plan
        self._study = study_of(plan)
        self._resources = plan.resources
        self._jobs_per_gpu = None
        if isinstance(plan.resources.jobs_per_gpu, int):
            self._jobs_per_gpu = plan.resources.jobs_per_gpu
        self._env = env
        self._worker = worker
        self._is_auto = plan.resources.jobs_per_gpu == "auto"
        self.devices = Devices()
        if plan.host == this_host():
            seen = tuple(Gpu(card.device, card.uuid, card.name) for card in plan.cards)
            self.devices = Devices(seen)
        self._leases = Leases(worker)
        self._processes: dict[str, list[GpuProcess]] | None = None
        """This has the processes on each GPU, or is None if nvidia-smi did not list them."""
        self._leases_when_asked: list[Lease] = []
        self._refresh_due_at = 0.0
        self._refreshed_at = 0.0
        self._measured_at = 0.0
        self._stay: Stay | None = None
        self._lease: Lease | None = None
        self._peak_mib = 0
        self._refresh()

    def variables(self, gpus: Sequence[Gpu]) -> dict[str, str]:
        """Return the variables that show a job these GPUs."""
        return self.devices.variables(gpus, self._env)

    def has_room(self, assignment: Assignment) -> bool:
        """Return whether the attempt could have its GPUs now, within its study's limit."""
        if self.devices.gpus or self.devices.trouble:
            self._refresh()
        if not (self.devices.gpus or self._study):
            return True
        leases = self._leases.live()
        if is_at_limit(self._plan, self.devices.gpus, leases):
            self.why_none = f"Waiting for a turn. At once: {describe_limit(self._plan)}"
            return False
        return not self.devices.gpus or bool(self._choose(self._demand(assignment), leases))

    @contextlib.contextmanager
    def leasing(self, assignment: Assignment) -> Iterator[Sequence[Gpu] | None]:
        """Yield a job's GPUs, or None if too few have room. No other worker chooses meanwhile."""
        self._stay = None
        self._peak_mib = 0
        if not (self.devices.gpus or self._study):
            yield ()
            return
        demand = self._demand(assignment) if self.devices.gpus else Demand()
        with self._leases.locked() as leases:
            gpus = self._free_gpus(demand, leases)
            if gpus:
                self._stay = Stay(gpus, jobs=1 + _most_jobs(gpus, leases), since=time.monotonic())
            if gpus is not None:
                self._lease = self._new_lease(gpus, demand, leases)
                self._leases.hold(self._lease)
            yield gpus

    def models(self, gpus: Sequence[Gpu]) -> Sequence[GpuModel]:
        return [GpuModel(gpu.name, gpu.total_mib) for gpu in gpus]

    def release(self) -> None:
        """Give back the GPUs that were leased."""
        if self._lease:
            self._leases.release()
            self._lease = None

    def look(self, assignment: Assignment) -> None:
        """With jobs_per_gpu="auto", measure the running job's memory, less often as it ages."""
        if not (self._is_auto and self._stay and self._lease):
            return
        now = time.monotonic()
        running_seconds = now - self._stay.since
        gap_seconds = min(running_seconds / 10, _LONGEST_MEASURING_GAP_SECONDS)
        if now - max(self._measured_at, self._stay.since) < gap_seconds:
            return
        self._measured_at = now
        self._refresh_now()
        self._peak_mib = max(self._peak_mib, self._held_mib(self._lease))
        if self._peak_mib and running_seconds > _LEARNING_SECONDS:
            note_peak(self._folder, assignment.plan, assignment.job, self._peak_mib)
            demand = self._demand(assignment)
            self._leases.hold(replace(self._lease, reserved_mib=demand.mib, cap=demand.cap))

    def judged(self, assignment: Assignment, outcome: Outcome, log: str) -> Outcome:
        """Return the outcome, changed to a free retry if the GPU or its users may be at fault."""
        stay = self._stay
        if not stay:
            return outcome
        demand = demand_of(assignment.attempt)
        outcome = replace(outcome, peak_gpu_memory_mb=self._peak_mib or None)
        if outcome.state == "done" or outcome.is_paused:
            note_peak(self._folder, assignment.plan, assignment.job, self._peak_mib)
            self._note_success(stay, demand)
        if outcome.state != "failed" or not outcome.exit_code:
            return outcome
        self._refresh_now()
        stay = stay._replace(jobs=max(stay.jobs, _most_jobs(stay.gpus, self._leases.live())))
        cards = {gpu: self._card(gpu) for gpu in self.devices.gpus}
        next_demand = excuse(outcome, log, stay, demand, cards)
        if next_demand:
            return replace(outcome, retry_at=outcome.ended, demand=next_demand, is_excused=True)
        return replace(outcome, demand=replace(demand, died_on={}))

    def _free_gpus(self, demand: Demand, leases: Sequence[Lease]) -> Sequence[Gpu] | None:
        """Return the GPUs for a job, which are none on the CPU, or None if it has to wait."""
        if is_at_limit(self._plan, self.devices.gpus, leases):
            return None
        if not self.devices.gpus:
            return ()
        gpus = self._choose(demand, leases)
        if self._is_auto and not self.devices.trouble and self._was_vacated(gpus, leases):
            # Ask nvidia-smi again first, or the job that has left would count as another user.
            self._refresh_due_at = 0
            return None
        return gpus or None

    def _note_success(self, stay: Stay, demand: Demand) -> None:
        """Clear the GPUs that the job ran well on, and give a strike to those it died on before."""
        job_uuids = {gpu.uuid for gpu in stay.gpus}
        for gpu in self.devices.gpus:
            card = self._card(gpu)
            if gpu.uuid in job_uuids:
                write_card(self._folder, card.cleared())
            elif gpu.uuid in demand.died_on:
                write_card(self._folder, card.struck(demand.died_on[gpu.uuid]))

    def _card(self, gpu: Gpu) -> Card:
        return read_card(self._folder, gpu.uuid, gpu.device)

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
            mib_before={uuid: usage.mib_before() for uuid, usage in occupancies.items()},
            pids_before={uuid: usage.pids_before() for uuid, usage in occupancies.items()},
            study=self._study,
            jobs_per_gpu=self._jobs_per_gpu,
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
        """Return the free memory that the attempt needs, and the most jobs its GPUs may have."""
        demand = demand_of(assignment.attempt)
        caps = [self._resources.gpu_cap, demand.cap]
        mib = max(demand.mib, self._resources.min_free_mib)
        if self._is_auto:
            peak_mib = known_peak(self._folder, assignment.plan, assignment.job)
            largest_mib = max(gpu.total_mib or 0 for gpu in self.devices.gpus)
            wanted_mib = math.ceil(_HEADROOM * peak_mib)
            if 0 < wanted_mib < largest_mib / 2:
                mib = max(mib, wanted_mib)
            else:  # the job runs alone until it is known to leave room for another
                caps.append(1)
        return replace(demand, mib=mib, cap=_lowest_cap(caps))

    def _choose(self, demand: Demand, leases: Sequence[Lease]) -> Sequence[Gpu]:
        """Return the least busy GPUs with room. If too few have room, return none.

        This also sets `why_none` to the reason against each GPU that was not considered.
        """
        wanted = self._resources.gpus_per_job
        gpus = self.devices.gpus
        reasons = self._reasons_to_avoid(demand, leases)
        for gpu in gpus:
            if gpu not in reasons:
                reason = self._why_no_room(gpu, demand, leases)
                if reason:
                    reasons[gpu] = reason
        self.why_none = "Waiting for a GPU. " + "; ".join(
            f"{gpu.device[:12]}: {reasons[gpu]}" for gpu in gpus if gpu in reasons
        )
        usable = [gpu for gpu in gpus if gpu not in reasons]
        if len(usable) < wanted:
            return ()
        # Our own jobs count first, because one that has just started does not show in nvidia-smi.
        usable.sort(
            key=lambda gpu: (_most_jobs([gpu], leases), gpu.used_mib // 1024, gpu.utilization)
        )
        return usable[:wanted]

    def _reasons_to_avoid(self, demand: Demand, leases: Sequence[Lease]) -> dict[Gpu, str]:
        """Return the faulty GPUs, and the doubtful ones as long as enough others remain."""
        gpus = self.devices.gpus
        reasons = {gpu: gpu.fault for gpu in gpus if gpu.fault}
        doubts: dict[str, Callable[[Gpu], bool]] = {
            "set aside": lambda gpu: self._card(gpu).is_aside,
            "this job died there": lambda gpu: gpu.uuid in demand.died_on,
            "others have filled it": lambda gpu: is_full(gpu) and not _most_jobs([gpu], leases),
        }
        for reason, applies_to in doubts.items():
            doubtful = [gpu for gpu in gpus if gpu not in reasons and applies_to(gpu)]
            if len(gpus) - len(reasons) - len(doubtful) >= self._resources.gpus_per_job:
                reasons |= dict.fromkeys(doubtful, reason)
        return reasons

    def _why_no_room(self, gpu: Gpu, demand: Demand, leases: Sequence[Lease]) -> str:
        """Return why the GPU cannot take the job now, or an empty string if it can."""
        resources = self._resources
        gpu_leases = [lease for lease in leases if gpu.uuid in lease.gpus]
        sweep_jobs = sum(lease.sweep == self._folder.path for lease in gpu_leases)
        others = [lease for lease in gpu_leases if lease.sweep != self._folder.path]
        of_study = [lease for lease in others if self._study and lease.study == self._study]
        most = _lowest_cap([self._jobs_per_gpu, *(lease.jobs_per_gpu for lease in of_study)])
        if most is not None and sweep_jobs + len(of_study) >= most:
            return f"jobs_per_gpu={most}"
        caps = [demand.cap, *(lease.cap for lease in gpu_leases)]
        if gpu.is_exclusive:
            caps.append(1)
        cap = _lowest_cap(caps)
        if cap is not None and len(gpu_leases) >= cap:
            return f"it has its most jobs, {cap:d}"
        if self.devices.trouble and (resources.avoid_used_gpus or (demand.mib and gpu.total_mib)):
            return self.devices.trouble
        occupancy = self._occupancy(gpu, gpu_leases)
        must_be_ours = resources.avoid_used_gpus or gpu.is_exclusive
        if must_be_ours and (self._processes is None or occupancy.has_other_users()):
            return "others are using it"
        committed = occupancy.committed_mib(self._refreshed_at)
        if demand.mib and gpu.total_mib is not None and gpu.total_mib - committed < demand.mib:
            return f"less than {demand.mib:,} MiB free"
        return ""

    def _refresh(self) -> None:
        """Ask nvidia-smi for the GPUs and their processes, unless its last answer is fresh."""
        if time.monotonic() >= self._refresh_due_at:
            self._refresh_now()

    def _refresh_now(self) -> None:
        began = time.monotonic()
        # The processes come first, so that memory taken between the two queries counts twice.
        if self.devices.gpus:
            self._find_processes()
        self.devices = find_gpus(self._env, self._resources.gpu_names, self.devices.gpus)
        if self._processes is None and self.devices.gpus and not self._refreshed_at:
            self._find_processes()
        self._refreshed_at = time.monotonic()
        # An nvidia-smi that hangs must not take most of our time.
        fresh_seconds = max(_LOAD_IS_FRESH_SECONDS, 3 * (self._refreshed_at - began))
        self._refresh_due_at = self._refreshed_at + fresh_seconds
        for gpu in self.devices.gpus:
            write_card(self._folder, replace(self._card(gpu), fault=gpu.fault))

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


def _lowest_cap(caps: Sequence[int | None]) -> int | None:
    return min((cap for cap in caps if cap), default=None)


def _most_jobs(gpus: Sequence[Gpu], leases: Sequence[Lease]) -> int:
    """Return how many of our jobs are on the busiest of these GPUs."""
    return max(sum(gpu.uuid in lease.gpus for lease in leases) for gpu in gpus)
