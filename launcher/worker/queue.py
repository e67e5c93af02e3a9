"""The order in which a worker tries attempts: its plan's, then those of later launches.

A later launch on the same host replaces the grants of its jobs, so that its settings hold.
"""

import functools
import itertools
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ..gpus.nvidia_smi import Gpu
from ..launch.order import longest_first
from ..parameters.jobs import Needs
from ..state.inputs import Inputs
from ..store.attempts import Attempt
from ..store.events import is_halted, known_seconds, takes_packs
from ..store.folder import RunFolder
from ..store.plans import Plan, PlannedJob, plan_ids, plan_order, read_jobs, read_plans
from ..store.processes import this_host
from ..store.stops import Stops
from ..store.workers import slot_group
from .waitlist import Waitlist

if TYPE_CHECKING:
    from .tuner import Tuner
    from .watch import Watch

_SOON_SECONDS = 1  # the retries of one pack fall due a moment apart


class Grant(NamedTuple):
    """Permission to start one attempt. Every worker has it, and the one that claims it runs it."""

    plan: Plan
    job: PlannedJob
    attempt: Attempt
    retried: int = 0
    """How many of this plan's attempts at the job have failed."""
    inputs: Inputs | None = None
    """From when it is claimed."""

    @property
    def as_run(self) -> PlannedJob:
        return self.inputs.job if self.inputs else self.job


class _Search(NamedTuple):
    tuner: "Tuner"
    name: str
    needs: Needs


class Queue:
    def __init__(self, folder: RunFolder, plan: Plan, group: str) -> None:
        self._folder, self._first, self._slot_group = folder, plan, group
        self.stops = Stops(folder)
        self.waitlist: Waitlist[Grant | _Search] = Waitlist(folder)
        self._tuners: dict[str, Tuner] = {}
        self._barred_as_of = 0
        self._seen_later: list[Plan] = []
        self._grants = [self._begin(plan)]
        """The last is an urgent plan's, if there is one."""
        self._latest: dict[str, tuple[Plan, bool]] = {}
        """By job, a later launch on this host that has it, and whether that grants it anew."""
        self._later_plans: list[Plan] = []
        self._plans = [plan]
        self._plans_seen: set[str] = set()
        self._withdrawn_by: dict[str, tuple[int, str]] = {}
        self._retries: list[tuple[float, Grant]] = []
        self._groups: tuple[Plan, dict[str, list[Grant]]] | None = None

    def take(self) -> Grant | None:
        """One whose needs are not done waits aside, and the others go on."""
        while grant := self._next():
            needs = grant.job.needs
            if not needs or grant.plan.tuning or grant.attempt.is_claimed():
                return grant
            if self.waitlist.admits(grant.plan, needs, grant):
                return grant
        return None

    def supplied(self, grant: Grant) -> Grant | None:
        """With its inputs, just before it is claimed. None if they are no longer there."""
        if not grant.job.needs:
            return grant
        inputs = self.waitlist.supply.inputs(grant.plan, grant.job)
        return inputs and grant._replace(inputs=inputs)

    def put_back(self, grant: Grant) -> None:
        """What it needs is being run again."""
        if (tuner := self.tuner_of(grant.plan)) and grant.job.role:
            name = grant.job.role.search
            self._hold(_Search(tuner, name, tuner.needs().get(name, {})))
        else:
            self._grants.append(iter([grant]))

    def awaits_needs(self) -> bool:
        return self.waitlist.has_hope(self.is_wanted)

    def is_wanted(self, item: Grant | _Search) -> bool:
        if isinstance(item, Grant):
            return self.is_open(item)
        return item.tuner.has_search(item.name) and not is_halted(self._folder, item.tuner.plan)

    def _hold(self, search: _Search) -> None:
        is_ready = self.waitlist.admits(search.tuner.plan, search.needs, search)
        (search.tuner.held.discard if is_ready else search.tuner.held.add)(search.name)

    def _next(self) -> Grant | None:
        for index, (due, grant) in enumerate(self._retries):
            if due <= time.time():
                del self._retries[index]
                return grant
        while freed := self.waitlist.freed():
            if isinstance(freed, Grant):
                return freed
            self._hold(freed)
        while self._grants or self.has_later_plans():
            if not self._grants:
                self._grants.append(self._begin(self._later_plans.pop(0)))
            if found := next(self._grants[-1], None):
                return found
            self._grants.pop()
        return self._handed_back() or self._tuned()

    def is_overtaken(self, grant: Grant) -> bool:
        """Whether an urgent plan has come since this was taken. If so, it is put back."""
        urgent = [plan for plan in self._later_plans if plan.is_urgent]
        if urgent:
            self._later_plans = [plan for plan in self._later_plans if not plan.is_urgent]
            self._grants += [iter([grant]), *map(self._begin, urgent)]
        return bool(urgent)

    def evicts(self, grant: Grant, gpus: Sequence[Gpu]) -> bool:
        """Whether a later launch wants this running job to save, and start again by its rules."""
        self._read_new_plans()
        plan = self._plan_in_force(grant)
        if plan is grant.plan or not plan.evicts:
            return False
        names = plan.resources.gpu_names
        is_off = names is not None and not all(any(map(gpu.is_named, names)) for gpu in gpus)
        return plan.is_paused or is_off

    def tuner_of(self, plan: Plan) -> "Tuner | None":
        return self._tuners.get(plan.id)

    def watch(self, grant: Grant, began: float) -> "Watch | None":
        if not (tuner := self.tuner_of(grant.plan)):
            return None
        from .watch import Watch

        return Watch(tuner, grant.job.id, grant.attempt.number, began)

    def awaits_a_decision(self) -> bool:
        return any(tuner.is_waiting for tuner in self._tuners.values())

    def companions(self, grant: Grant) -> list[Grant]:
        """Waiting attempts that differ from this one only in seed, up to a full pack."""
        plan, group = grant.plan, grant.plan.group_of(grant.job)
        if plan.resources.pack == 1 or takes_packs(self._folder, plan.id) is False:
            return []
        if tuner := self.tuner_of(plan):
            alike = (Grant(plan, *other) for other in tuner.companions(grant.job))
            return self._startable(alike, plan.resources.pack - 1)
        if self._groups is None or self._groups[0] is not plan:
            self._groups = plan, defaultdict(list)
            for other in self._grants_of(plan):
                self._groups[1][plan.group_of(other.job)].append(other)
        waiting = self._groups[1][group]
        while waiting and waiting[0].attempt.is_claimed():
            del waiting[0]
        due = (other for at, other in self._retries if at <= time.time() + _SOON_SECONDS)
        retried = (o for o in due if o.plan is plan and plan.group_of(o.job) == group)
        others = (other for other in itertools.chain(retried, waiting) if other.job != grant.job)
        return self._startable(others, plan.resources.pack - 1)

    def _startable(self, grants: Iterable[Grant], most: int) -> list[Grant]:
        self.waitlist.supply.look_again()
        supplied = map(self.supplied, filter(self.is_open, grants))
        return list(itertools.islice(filter(None, supplied), most))

    def retry_later(self, grant: Grant, due: float, has_failed: bool) -> None:
        if not grant.plan.tuning:  # where any worker may take it
            self._read_new_plans()
            again = Grant(
                self._plan_in_force(grant),
                grant.job,
                self._after(grant),
                grant.retried + has_failed,
            )
            self._retries.append((due, again))

    def has_retries(self) -> bool:
        self._retries = [retry for retry in self._retries if self.is_open(retry[1])]
        return bool(self._retries)

    def has_later_plans(self) -> bool:
        self._read_new_plans()
        return bool(self._later_plans)

    def is_open(self, grant: Grant) -> bool:
        """Whether the attempt is unclaimed, and neither stopped, withdrawn nor halted."""
        if grant.attempt.is_claimed() or is_halted(self._folder, grant.plan):
            return False
        self._read_new_plans()
        self.stops.refresh()
        return not self._is_barred(grant.plan, grant.job.id)

    def _is_barred(self, plan: Plan, job_id: str) -> bool:
        is_withdrawn = self._withdrawn_by.get(job_id, (0, "")) > plan_order(plan.id)
        later, is_regranted = self._latest.get(job_id, (plan, False))
        is_replaced = is_regranted and plan_order(later.id) > plan_order(plan.id)
        return is_withdrawn or is_replaced or self.stops.bar(job_id, plan.id)

    def _plan_in_force(self, grant: Grant) -> Plan:
        later, _ = self._latest.get(grant.job.id, (grant.plan, False))
        is_ours = slot_group(later) == self._slot_group
        return later if is_ours and plan_order(later.id) > plan_order(grant.plan.id) else grant.plan

    def _begin(self, plan: Plan) -> Iterator[Grant]:
        if not plan.tuning:
            return self._grants_of(plan)
        from .tuner import Tuner  # with all that reads metrics, which other workers do without

        self._tuners[plan.id], self._barred_as_of = Tuner(self._folder, plan), 0
        for later in self._seen_later:
            self._give_way(self._tuners[plan.id], later)
        for name, needs in self._tuners[plan.id].needs().items() if plan.needs else ():
            self._hold(_Search(self._tuners[plan.id], name, needs))
        return iter(())

    def _give_way(self, tuner: "Tuner", later: Plan) -> None:
        if plan_order(later.id) > plan_order(tuner.plan.id):
            tuner.give_way(later, slot_group(later) == self._slot_group)

    def _tuned(self) -> Grant | None:
        if not self._tuners:
            return None
        self.stops.refresh()
        if (requests := self.stops.count + len(self._seen_later)) != self._barred_as_of:
            self._barred_as_of = requests
            for tuner in self._tuners.values():
                tuner.bar(functools.partial(self._is_barred, tuner.plan))
        found = (Grant(t.plan, *one) for t in self._tuners.values() if (one := t.take()))
        return next(found, None)

    def _read_new_plans(self) -> None:
        new = [plan_id for plan_id in plan_ids(self._folder) if plan_id not in self._plans_seen]
        self._plans_seen.update(new)
        # A launch that raced with ours has the same number, and counts on us as a later one does.
        number = plan_order(self._first.id)[0]
        later = (i for i in new if plan_order(i)[0] >= number and i != self._first.id)
        for plan in read_plans(self._folder, later):
            self._withdrawn_by |= dict.fromkeys(plan.withdrawn, plan_order(plan.id))
            self._seen_later.append(plan)
            if (plan.host, plan.backend) == (this_host(), self._first.backend):
                for job in read_jobs(self._folder, plan.id):
                    self._latest[job.id] = plan, job.attempt is not None or plan.tuning is not None
            for tuner in self._tuners.values():
                self._give_way(tuner, plan)
            if slot_group(plan) == self._slot_group:
                self._later_plans.append(plan)
                self._plans.append(plan)

    def _handed_back(self) -> Grant | None:
        """A job from a pack that went unread. Its worker is busy with that pack's first job."""
        for plan in self._plans:
            if plan.resources.pack > 1 and takes_packs(self._folder, plan.id) is False:
                for grant in self._grants_of(plan):
                    outcome = grant.attempt.read_outcome()
                    if outcome and outcome.state == "stopped" and outcome.retry_at:
                        again = grant._replace(attempt=self._after(grant))
                        if self.is_open(again):
                            return again
        return None

    def _after(self, grant: Grant) -> Attempt:
        return Attempt(self._folder, grant.job.id, grant.attempt.number + 1)

    def _grants_of(self, plan: Plan) -> Iterator[Grant]:
        grants = (
            Grant(plan, job, Attempt(self._folder, job.id, job.attempt))
            for job in read_jobs(self._folder, plan.id)
            if job.attempt is not None
        )
        return longest_first(grants, lambda grant: known_seconds(self._folder, plan, grant.job))
