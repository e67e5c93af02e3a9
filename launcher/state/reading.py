"""Reading one run folder again and again, without reading anything twice that cannot change."""

import contextlib
import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ..errors import SweepError
from ..records.attempts import Claim, Outcome
from ..records.plans import Plan, PlannedJob, plan_order
from ..store.attempts import Attempt, AttemptNumbers, list_attempts
from ..store.decisions import Decisions
from ..store.folder import RunFolder
from ..store.plans import plan_ids, plan_path, read_jobs, read_plan
from ..store.processes import this_host
from ..store.stops import Stops
from ..tuning.records import Trial
from .facts import Entry, Grant
from .needs import joined_needs


def entries_of(plan: Plan, jobs: Iterable[PlannedJob]) -> Iterator[Entry]:
    """Yield what this plan alone says of each of its jobs."""
    search_needs = {}
    if plan.tuning and plan.needs:
        jobs = list(jobs)
        by_search = defaultdict(list)
        for job in jobs:
            by_search[plan.unit(job)].append(job)
        search_needs = {search: joined_needs(members) for search, members in by_search.items()}
    for job in jobs:
        grant = None
        if job.attempt is not None or job.role:
            grant = Grant(plan, job.attempt, job.allocation)
        needs = job.needs
        if search_needs:
            needs = search_needs[plan.unit(job)]
        yield Entry(job, plan, grant, needs)


class Entries:
    """What a series of plans says of each job. A later plan overrides an earlier one."""

    def __init__(self) -> None:
        self.by_job: dict[str, Entry] = {}
        self._withdrawn_by: dict[str, str] = {}

    def add(self, plan: Plan, jobs: Iterable[PlannedJob]) -> None:
        """Take in a plan that is newer than all so far."""
        self._withdrawn_by |= dict.fromkeys(plan.withdrawn, plan.id)
        for job_id in self.by_job.keys() & plan.withdrawn:
            self.by_job[job_id] = self.by_job[job_id]._replace(grant=None)
        for entry in entries_of(plan, jobs):
            earlier = self.by_job.get(entry.job.id)
            if earlier and entry.grant is None:
                entry = entry._replace(grant=earlier.grant)
            self.by_job[entry.job.id] = entry

    def after(self, earlier: Entry) -> Entry:
        """Return another plan's entry as those of these plans that are newer have left it."""
        order = plan_order(earlier.plan.id)
        if plan_order(self._withdrawn_by.get(earlier.job.id, "0")) > order:
            earlier = earlier._replace(grant=None)
        later = self.by_job.get(earlier.job.id)
        if later is None or plan_order(later.plan.id) <= order:
            return earlier
        if later.grant is None:
            return later._replace(grant=earlier.grant)
        return later


class FolderReader:
    """One run folder's plans, requests to stop, tuning records and ended attempts.

    `refresh` reads only the files that are new. With `first`, it reads only the plans that came
    after that one, and only the jobs of those that are for the same place. A worker needs no more.
    """

    def __init__(self, folder: RunFolder, first: Plan | None = None) -> None:
        self.folder = folder
        self._first = first
        self._start_again()

    def _start_again(self) -> None:
        self.plans: list[Plan] = []
        """These are the plans that could be read, oldest first."""
        self.damaged: set[str] = set()
        """These are the paths of the plans that could not be read to their end."""
        self.stops = Stops(self.folder)
        self.decisions = Decisions(self.folder)
        self._plan_ids: set[str] = set()
        self._entries = Entries()
        self._entered: list[Plan] = []
        self._numbers: AttemptNumbers | None = None
        self._ended: dict[tuple[str, int], tuple[Claim, Outcome]] = {}

    def refresh(self) -> None:
        ids = plan_ids(self.folder)
        if self._first is None and not self._plan_ids.issubset(ids):
            self._start_again()  # a plan was discarded, or the whole folder was replaced
        new_ids = [plan_id for plan_id in ids if plan_id not in self._plan_ids]
        if new_ids:
            self._read_plans(new_ids)
            self._numbers = None  # a launch may have voided attempts
        self.stops.refresh()
        self.decisions.refresh()

    def entries(self) -> Entries:
        """Return what the plans say of each job. Their jobs are read only once this is asked."""
        if len(self._entered) == len(self.plans):
            return self._entries
        if any(map(operator.is_not, self._entered, self.plans)):  # a racing launch came late
            self._entries = Entries()
            self._entered = []
        for plan in self.plans[len(self._entered) :]:
            with contextlib.suppress(FileNotFoundError):  # it has just been discarded
                self._entries.add(plan, self._jobs_of(plan))
            self._entered.append(plan)
        return self._entries

    def list_attempts(self) -> AttemptNumbers:
        """Return the numbers of all attempts, from a new listing of the folder."""
        self._numbers = list_attempts(self.folder)
        return self._numbers

    def listed_attempts(self) -> AttemptNumbers:
        """Return the last listing, which is at least as new as the newest plan."""
        return self._numbers or self.list_attempts()

    def last_number(self, job_id: str, granted: int | None) -> int:
        """Return the number of a job's last attempt, without listing the whole folder again."""
        number = self.listed_attempts().last.get(job_id, 0)
        # A job that comes from another host goes on with its count there, which leaves a gap.
        if granted and granted > number + 1 and Attempt(self.folder, job_id, granted).is_claimed():
            number = granted
        while Attempt(self.folder, job_id, number + 1).is_claimed():
            number += 1
        return number

    def records(self, attempt: Attempt, job_id: str) -> tuple[Claim | None, Outcome | None]:
        """Return an attempt's claim and outcome. Once it has both, they never change."""
        key = job_id, attempt.number
        if key in self._ended:
            return self._ended[key]
        claim = attempt.read_claim()
        outcome = attempt.read_outcome()
        if claim and outcome and self._first is None:  # a worker must not grow with its plan
            self._ended[key] = claim, outcome
        return claim, outcome

    def trial(self, job_id: str) -> Trial:
        """Return what tuning's records say of a job, without the attempts that were voided."""
        trial = self.decisions.trials[job_id]
        last_void = self.listed_attempts().last_void.get(job_id, 0)
        results = {number: result for number, result in trial.results.items() if number > last_void}
        return Trial(trial.asked, results)

    def _read_plans(self, ids: Sequence[str]) -> None:
        first = self._first
        for plan_id in ids:
            # A launch that raced with the first has its number, and counts as a later one.
            if first is None or (plan_order(plan_id)[0] >= first.number and plan_id != first.id):
                try:
                    self.plans.append(read_plan(self.folder, plan_id))
                except SweepError:
                    self.damaged.add(plan_path(self.folder, plan_id))
            self._plan_ids.add(plan_id)
        self.plans.sort(key=lambda plan: plan_order(plan.id))

    def _jobs_of(self, plan: Plan) -> Iterable[PlannedJob]:
        first = self._first
        if first is not None:
            is_same_place = plan.is_scheduled or plan.host == this_host()
            # Hosts that share a disk work through the same jobs side by side.
            if plan.backend != first.backend or not is_same_place:
                return ()
        return read_jobs(self.folder, plan.id, self.damaged)
