"""A worker's jobs: those of its plan, and then those of later launches for the same workers."""

from collections.abc import Iterator

from ..records.attempts import Claim, Outcome
from ..records.plans import Plan
from ..state.inputs import Assignment
from .plan_jobs import PlanJobs
from .source import Idle, JobSource, Watch
from .view import View


class Queue(JobSource):
    """This has one source for each plan. An urgent plan's source goes before the others."""

    def __init__(self, view: View, plan: Plan, allocation: int | None = None) -> None:
        self._view = view
        self._allocation = allocation
        self._sources = [self._open(plan)]
        self._plans_seen = {plan.id}
        self._current = self._sources[0]

    def next(self) -> Assignment | None:
        self._view.refresh()
        self._add_later_plans()
        for source in self._sources:
            assignment = source.next()
            if assignment:
                self._current = source
                return assignment
        return None

    def idle(self) -> Idle | None:
        # Every source is asked, so that each can give up on what will not come.
        reasons = [source.idle() for source in self._sources]
        return max(filter(None, reasons), key=lambda idle: idle.is_coming, default=None)

    def companions(self, assignment: Assignment) -> Iterator[Assignment]:
        return self._current.companions(assignment)

    def watch(self, assignment: Assignment, claim: Claim) -> Watch | None:
        return self._current.watch(assignment, claim)

    def conclude(self, assignment: Assignment, claim: Claim, outcome: Outcome) -> Outcome:
        return self._current.conclude(assignment, claim, outcome)

    def _add_later_plans(self) -> None:
        for plan in self._view.reader.plans:
            if plan.id not in self._plans_seen and self._view.is_ours(plan):
                self._plans_seen.add(plan.id)
                if plan.is_urgent:
                    self._sources.insert(0, self._open(plan))
                else:
                    self._sources.append(self._open(plan))

    def _open(self, plan: Plan) -> JobSource:
        if not plan.tuning:
            return PlanJobs(self._view, plan, self._allocation)
        from .search.source import (
            SearchJobs,  # with all that reads metrics, which is slow to import
        )

        return SearchJobs(self._view, plan)
