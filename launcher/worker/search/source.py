"""The jobs of a tuned plan, as its searches ask for them."""

from collections.abc import Iterator
from dataclasses import replace

from ...launch.stops import end_orphans
from ...records.attempts import Claim, Outcome
from ...records.plans import Plan, plan_order
from ...state.facts import Entry
from ...state.inputs import Assignment, assignment_of
from ...state.reasons import PAUSED
from ...state.states import JobStatus, Ready, Waiting
from ...store.events import NO_METRIC, halt_tuning
from ...store.plans import read_jobs
from ...tuning.rules.base import Rule
from ...tuning.settings import END
from ...tuning.standings import Standings
from ..source import Idle, JobSource, Watch
from ..view import View
from ..waitlist import Waitlist
from .code import CODE_HAS_CHANGED
from .measuring import Measurer
from .searches import Searches
from .watch import RungWatch


class SearchJobs(JobSource):
    """This finishes what has been decided, and otherwise decides what runs next."""

    def __init__(self, view: View, plan: Plan) -> None:
        self._view = view
        self._plan = plan
        self._searches = Searches(view, plan)
        self._measurer = Measurer(view.folder, self._searches)
        self._version = -1
        self._plans_seen = {plan.id}
        self._waitlist = Waitlist(view)
        self._waiting_for_needs: set[str] = set()
        self._idle: Idle | None = None
        self._has_outdated_search = False
        self._rescore()

    def next(self) -> Assignment | None:
        searches = self._searches
        if self._version != self._view.version:
            self._reconsider()
        for entry in self._waitlist.take_freed():
            self._wait_if_needed(entry)
        while True:
            searches.refresh()
            self._idle = None
            records_seen = searches.records_seen
            rules = self._rules_that_may_run()
            self._has_outdated_search = False
            for name, rule in rules.items():
                ready = list(self._ready(rule.search))  # which measures every job that has ended
                if ready and searches.code.are_current(searches.versions_of(name)):
                    return ready[0]
                if ready or not searches.can_rank(name):
                    self._has_outdated_search = True
            if searches.records_seen == records_seen:
                least_spent_first = sorted(rules, key=lambda name: rules[name].search.spent)
                if not any(map(searches.decide, least_spent_first)):
                    return None

    def idle(self) -> Idle | None:
        if not self._searches.open:
            return None
        idle = self._idle or self._waitlist.idle()
        if idle is None and self._has_outdated_search:
            halt_tuning(self._view.folder, self._plan.id, CODE_HAS_CHANGED)
        return idle

    def companions(self, assignment: Assignment) -> Iterator[Assignment]:
        """Yield the other seeds that run from the start to the end, if this job does."""
        job_id = assignment.job.id
        search = self._searches.rule_of(job_id).search

        def is_whole_run(job_id: str) -> bool:
            return search.of_job[job_id].asked == END and not search.of_job[job_id].reached

        if not is_whole_run(job_id) or search.tuning.early_terminate:
            return
        role = search.roles[job_id]
        for other in self._ready(search):
            other_role = search.roles[other.job.id]
            is_alike = (other_role.candidate, other_role.task) == (role.candidate, role.task)
            if is_alike and other.job.id != job_id and is_whole_run(other.job.id):
                yield other

    def watch(self, assignment: Assignment, claim: Claim) -> Watch | None:
        return RungWatch(
            self._view.folder, self._searches, self._measurer, assignment, claim.first_file_time
        )

    def conclude(self, assignment: Assignment, claim: Claim, outcome: Outcome) -> Outcome:
        """Fail a job that ends without the metric. If no job has had it, start no more."""
        if outcome.state != "done":
            return outcome
        job_id = assignment.job.id
        error = self._measurer.why_no_metric(
            job_id, assignment.attempt.number, claim.first_file_time
        )
        if error is None:
            return outcome
        self._searches.refresh()
        if not any(self._searches.rule_of(job_id).search.scored):
            halt_tuning(self._view.folder, self._plan.id, NO_METRIC)
        return replace(outcome, state="failed", error=error)

    def _rescore(self) -> None:
        """Bring the scores of an earlier release up to date, before any rule ranks them."""
        self._searches.refresh()
        for rule in list(self._searches.open.values()):
            for job_id in list(rule.search.jobs):
                results = self._searches.trial(job_id).results.values()
                if any(result.is_of_format_1 for result in results):
                    self._measurer.rescore(job_id, self._view.here.last_attempt(job_id))

    def _reconsider(self) -> None:
        """Take account of the launches and requests to stop that have come since the last look."""
        view, searches = self._view, self._searches
        self._version = view.version
        for later in view.reader.plans:
            if later.id not in self._plans_seen and plan_order(later.id) > plan_order(
                self._plan.id
            ):
                self._plans_seen.add(later.id)
                searches.give_way(later, read_jobs(view.folder, later.id), view.is_ours(later))
        searches.bar(self._is_barred)
        self._waitlist.take_all()
        for rule in searches.open.values():
            self._wait_if_needed(searches.entries[next(iter(rule.search.jobs))])

    def _is_barred(self, entry: Entry) -> bool:
        """Say whether a job has been stopped, withdrawn, or taken over by a later launch."""
        grant = self._view.latest(entry).grant
        if grant is None or grant.plan.id != self._plan.id:
            return True
        return self._view.reader.stops.bar(entry.job.id, self._plan.id)

    def _wait_if_needed(self, entry: Entry) -> None:
        """Keep a search aside while its needs are not done. Any of its entries stands for it."""
        assert entry.job.role
        if self._waitlist.add(entry):
            self._waiting_for_needs.add(entry.job.role.search)
        else:
            self._waiting_for_needs.discard(entry.job.role.search)

    def _rules_that_may_run(self) -> dict[str, Rule]:
        if self._view.here.halt(self._plan):
            return {}
        if self._plan.is_paused:
            self._idle = Idle("pause", PAUSED)
            return {}
        rules = self._searches.open.items()
        return {name: rule for name, rule in rules if name not in self._waiting_for_needs}

    def _ready(self, search: Standings) -> Iterator[Assignment]:
        """Yield the attempts that the search has asked for, and measure those that have ended."""
        view = self._view
        for job_id in list(search.open):
            entry = self._searches.entries[job_id]
            status = self._measured_status(entry)
            state = status.state
            if job_id not in search.open:
                continue
            if isinstance(state, Ready):
                assignment = assignment_of(view.here, entry, state.attempt)
                yield assignment._replace(starts_again=search.cannot_resume)
            elif isinstance(state, Waiting) and state.why == "needs":  # they are being run again
                self._wait_if_needed(entry)
                return
            elif isinstance(state, Waiting) and state.why == "pause":
                self._idle = self._idle or Idle("pause", PAUSED)
            elif status.is_live:
                text = "Waiting for other workers' jobs, whose scores may bring more."
                self._idle = Idle("search", text)

    def _measured_status(self, entry: Entry) -> JobStatus:
        """Return a job's status under this plan, once its last attempt has been measured."""
        view = self._view
        status = view.here.status(entry)
        if status.last.orphans:
            end_orphans(view.study, view.folder, [entry.job.id], self._plan.policy.grace)
            view.refresh()
            status = view.here.status(entry)
        last = status.last
        may_be_running = last.state == "running" or last.heartbeat_age is not None
        if not last.number or last.is_void or may_be_running:
            return status
        self._measurer.measure_ended(entry.job.id, last)
        measured = view.here.status(entry)
        if measured.last.number != last.number:  # another worker has run it meanwhile
            return self._measured_status(entry)
        return measured
