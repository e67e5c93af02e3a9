"""The order in which a worker tries attempts: its plan's, then those of later launches."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from ..state.attempts import Attempt
from ..state.folder import RunFolder
from ..state.plans import Plan, PlannedJob, plan_ids, plan_order, read_jobs, read_plans
from ..state.stops import Stops
from ..state.tallies import is_halted, known_seconds
from ..state.workers import crew_name


class Ticket(NamedTuple):
    """Leave to start one attempt. Every worker holds it, and the one that claims it runs it."""

    plan: Plan
    job: PlannedJob
    attempt: Attempt
    retried: int = 0
    """How many of this plan's attempts at the job have failed."""


class Queue:
    def __init__(self, folder: RunFolder, plan: Plan, crew: str) -> None:
        self._folder, self._first, self._crew = folder, plan, crew
        self.stops = Stops(folder)
        self._tickets = self._tickets_of(plan)
        self._later_plans: list[Plan] = []
        self._plans_seen: set[str] = set()
        self._withdrawn_by: dict[str, tuple[int, str]] = {}
        self._retries: list[tuple[float, Ticket]] = []

    def take(self) -> Ticket | None:
        for index, (due, ticket) in enumerate(self._retries):
            if due <= time.time():
                del self._retries[index]
                return ticket
        while (found := next(self._tickets, None)) is None and self.has_later_plans():
            self._tickets = self._tickets_of(self._later_plans.pop(0))
        return found

    def retry_later(self, ticket: Ticket, due: float) -> None:
        attempt = Attempt(self._folder, ticket.job.id, ticket.attempt.number + 1)
        self._retries.append((due, ticket._replace(attempt=attempt, retried=ticket.retried + 1)))

    def has_retries(self) -> bool:
        self._retries = [retry for retry in self._retries if self.is_open(retry[1])]
        return bool(self._retries)

    def has_later_plans(self) -> bool:
        self._read_new_plans()
        return bool(self._later_plans)

    def is_open(self, ticket: Ticket) -> bool:
        """Whether the attempt is still to be had."""
        if ticket.attempt.is_claimed() or is_halted(self._folder, ticket.plan):
            return False
        self._read_new_plans()
        self.stops.refresh()
        withdrawn = self._withdrawn_by.get(ticket.job.id, (0, "")) > plan_order(ticket.plan.id)
        return not (withdrawn or self.stops.bar(ticket.job.id, ticket.plan.id))

    def _read_new_plans(self) -> None:
        new = [plan_id for plan_id in plan_ids(self._folder) if plan_id not in self._plans_seen]
        self._plans_seen.update(new)
        # A launch that raced with ours has the same number, and counts on us as a later one does.
        number = plan_order(self._first.id)[0]
        later = (i for i in new if plan_order(i)[0] >= number and i != self._first.id)
        for plan in read_plans(self._folder, later):
            self._withdrawn_by |= dict.fromkeys(plan.withdrawn, plan_order(plan.id))
            if crew_name(plan) == self._crew:
                self._later_plans.append(plan)

    def _tickets_of(self, plan: Plan) -> Iterator[Ticket]:
        """Jobs of unknown length first, in the plan's order. Then the rest, longest first."""
        known: list[tuple[float, Ticket]] = []
        for job in read_jobs(self._folder, plan.id):
            if job.attempt is not None:
                ticket = Ticket(plan, job, Attempt(self._folder, job.id, job.attempt))
                if "seed" in job.coordinates and (seconds := known_seconds(self._folder, job)):
                    known.append((seconds, ticket))
                else:
                    yield ticket
        yield from (ticket for _, ticket in sorted(known, key=lambda entry: -entry[0]))
