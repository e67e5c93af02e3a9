"""A worker's part in a plan's searches: deciding what runs next, and measuring what has run.

Any worker does any of it, from the run folder alone, so one that dies takes nothing with it.
"""

import contextlib
import dataclasses
import itertools
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ..errors import ActionFailed, SweepError
from ..launch.stops import end_orphans
from ..metrics.reading import Output, Reading, metric_names, no_such_metric, read_metric
from ..metrics.rungs import last_step, rung_scores
from ..parameters.jobs import Needs
from ..state.needs import joined_needs
from ..state.status import Inspector, LastAttempt
from ..store.attempts import Attempt, Outcome
from ..store.decisions import Decisions
from ..store.events import is_halted, note_halt
from ..store.folder import RunFolder
from ..store.plans import Plan, PlannedJob, read_jobs, read_plans
from ..tuning.records import Ask, Close, Result, stored_step
from ..tuning.rules import rule_for
from ..tuning.rules.base import Rule, in_order
from ..tuning.sampler import Sampler
from ..tuning.settings import END
from ..tuning.standings import Standings


class Next(NamedTuple):
    job: PlannedJob
    attempt: Attempt
    retried: int


class Tuner:
    def __init__(self, folder: RunFolder, plan: Plan) -> None:
        assert plan.tuning
        self.plan, self._folder, self._tuning, self._metric = plan, folder, plan.tuning, plan.metric
        self._void = Inspector(folder).void
        self._decisions = Decisions(folder)
        self._decisions.forget(self._void)
        by_search = defaultdict(list)
        self._jobs = {job.id: job for job in read_jobs(folder, plan.id)}
        for job in self._jobs.values():
            by_search[job.role and job.role.search].append(job)
        self._rules: dict[str, Rule] = {}
        for name, jobs in by_search.items():
            search = Standings(plan.search_setup, jobs)
            search.update(self._decisions.trials, list(self._decisions.trials))
            choose = Sampler(search) if plan.tuning.sampler else in_order
            self._rules[name or ""] = rule_for(search, choose)
        self._searches = {job: rule for rule in self._rules.values() for job in rule.search.jobs}
        self._idle: set[Rule] = set()
        self.held: set[str] = set()
        """The searches whose needs are not done."""
        self.is_waiting = False
        """Whether, when `take` last had nothing, a running job or a retry might yet bring more."""

    def needs(self) -> dict[str, Needs]:
        return {
            name: joined_needs(self._jobs[job] for job in rule.search.jobs)
            for name, rule in self._rules.items()
        }

    def has_search(self, name: str) -> bool:
        return name in self._rules

    def take(self) -> Next | None:
        """Finish what has been decided, and else decide, in the search that has spent least."""
        while True:
            self.refresh()
            self.is_waiting, seen = False, self._decisions.count
            rules = [] if is_halted(self._folder, self.plan) else list(self._rules.items())
            rules = [(name, rule) for name, rule in rules if name not in self.held]
            if found := next((one for _, rule in rules for one in self._ready(rule.search)), None):
                return found
            if self._decisions.count == seen and not any(
                self._decide(name, rule)
                for name, rule in sorted(rules, key=lambda item: item[1].search.spent)
            ):
                return None

    def companions(self, job: PlannedJob) -> Iterator[Next]:
        """Other seeds that run from the start to the end, as this job does."""
        search = self._searches[job.id].search

        def is_whole(job_id: str) -> bool:
            return search.of_job[job_id].asked == END and not search.of_job[job_id].reached

        if is_whole(job.id) and not self._tuning.early_terminate:
            for other in self._ready(search):
                is_alike = search.roles[other.job.id][:3] == search.roles[job.id][:3]
                if is_alike and other.job != job and is_whole(other.job.id):
                    yield other

    def bar(self, is_barred: Callable[[str], bool]) -> None:
        """A search goes on without jobs that were stopped, unless that is all that it has left."""
        for name, rule in list(self._rules.items()):
            search = rule.search
            if barred := set(filter(is_barred, search.jobs)):
                search.bar(barred)
                self._idle.discard(rule)
                others = search.jobs.keys() - barred - search.open.keys()
                if all(search.of_job[job_id].has_ended for job_id in others):
                    del self._rules[name]

    def give_way(self, later: Plan, is_ours_to_run: bool) -> None:
        """A later launch takes over the searches that it has, unless it only joins in from afar."""
        for job in read_jobs(self._folder, later.id):
            if job.id in self._searches:
                name = self._searches[job.id].search.roles[job.id].search
                if is_ours_to_run or later.searches.get(name) != self.plan.searches.get(name):
                    self._rules.pop(name, None)

    def rule_of(self, job_id: str) -> Rule:
        return self._searches[job_id]

    def checked(self, job_id: str, attempt: int, began: float, outcome: Outcome) -> Outcome:
        """A job that ends without the metric has failed. If none has had it, no more start."""
        try:
            if outcome.state != "done" or self.read(job_id, attempt, began, is_done=True):
                return outcome
            names = sorted(metric_names(self._folder.job_dir(job_id), self._metric.file))
            error = f"it ended without {no_such_metric(self._metric, names)}"
        except (SweepError, ActionFailed) as problem:
            error = str(problem)
        self.refresh()
        if not any(self._searches[job_id].search.scored):
            note_halt(self._folder, self.plan.id)
        return dataclasses.replace(outcome, state="failed", error=error)

    def read(self, job_id: str, attempt: int, began: float, is_done: bool) -> Reading | None:
        output = Output(self._folder.job_dir(job_id), is_done, attempt, began)
        return read_metric(output, self._metric)

    def refresh(self) -> None:
        changed = defaultdict(list)
        for job_id in self._decisions.refresh():
            if rule := self._searches.get(job_id):
                changed[rule].append(job_id)
        for rule, job_ids in changed.items():
            rule.search.update(self._decisions.trials, job_ids)
            self._idle.discard(rule)
        is_open = (Close(name, self.plan.id) not in self._decisions.closed for name in self._rules)
        self._rules = dict(itertools.compress(self._rules.items(), is_open))

    def go_on(self, job_id: str) -> bool:
        """Whether a job that has reached its rung is sent further at once."""
        rule = self._searches[job_id]
        while rule in self._rules.values() and (ask := rule.going_on(job_id)):
            if self._try_add(ask):
                return job_id in ask.jobs
        return False

    def step_before(self, job_id: str, attempt: int) -> float:
        results = self._decisions.trials[job_id].results
        earlier = [number for number in results if number < attempt]
        return results[max(earlier)].step if earlier else 0

    def record(
        self, job_id: str, attempt: int, state: Any, reading: Reading | None, first: float | None
    ) -> None:
        """`first` is the step from which the attempt ran, if its worker has lived to say."""
        results = self._decisions.trials[job_id].results
        known, result = results.get(attempt), self._result(job_id, attempt, state, reading, first)
        if known and known.measure == result.measure:  # what it was paused for stands
            scores = [*(dict(known.scores) | dict(result.scores)).items()]
            result = dataclasses.replace(result, scores=scores, cost=max(known.cost, result.cost))
        while not self._try_add(result):
            # Once another has measured it, the next attempt may be what we have read.
            if results.get(attempt) is not known and results[attempt].state != "running":
                return

    def _result(
        self, job_id: str, attempt: int, state: Any, reading: Reading | None, first: float | None
    ) -> Result:
        tuning, search = self._tuning, self._searches[job_id].search
        before, is_done = self.step_before(job_id, attempt), state == "done"
        step = last_step(reading.curve, tuning) if reading else 0
        has_restarted = first == 0 < before
        if first is None:
            first = 0 if search.restarted and reading and reading.is_from_last_attempt else before
        files = Attempt(self._folder, job_id, attempt)
        claim, outcome = files.read_claim(), files.read_outcome()
        [plan, *_] = [*read_plans(self._folder, [claim.plan] if claim else []), self.plan]
        if not plan.tuning:  # a plain launch has paid for it
            cost = 0.0
        elif tuning.steps and before and reading and reading.step_key is None:
            cost, has_restarted = max(0, step - first) / tuning.steps, False  # its count of values
        elif tuning.steps:
            cost = max(0, (1 if is_done else tuning.share(step)) - tuning.share(first))
        else:  # each job is one run, however many attempts it takes
            cost = float(min(self._decisions.trials[job_id].results, default=attempt) == attempt)
        scores = list(rung_scores(reading, self._metric, tuning, is_done)) if reading else []
        if reading and reading.step_key is None:  # a later attempt's count may start anywhere
            scores = [
                pair
                for pair in scores
                if pair[0] == END or pair[0] not in search.of_job[job_id].scores
            ]
        if is_done and not scores:
            state, plan = "failed", self.plan
        best = min if self._metric.minimize else max
        return Result(
            job_id,
            attempt,
            plan.id,
            self.plan.measure_name,
            state,
            cost,
            step,
            stored_step(search.of_job[job_id].asked),
            [(stored_step(at), score) for at, score in scores],
            best(reading.curve.values if reading else (), default=None),
            has_restarted,
            time.time(),
            max(0, (outcome.ended if outcome else time.time()) - claim.started) if claim else 0,
        )

    def _decide(self, name: str, rule: Rule) -> bool:
        """Whether the records have changed."""
        if rule in self._idle:
            return False
        record: Ask | Close | None = rule.next()
        if not (record or rule.search.open):
            record = Close(name, self.plan.id, rule.search.winning_jobs())
        if record:
            self._try_add(record)
        else:
            self._idle.add(rule)
        return record is not None

    def _try_add(self, record: Ask | Result | Close) -> bool:
        was_added = self._decisions.try_add(record)
        self.refresh()
        return was_added

    def _ready(self, search: Standings) -> Iterator[Next]:
        """The attempts that open jobs need. Those that have ended are measured on the way."""
        inspector = Inspector(self._folder)
        for job_id in list(search.open):
            last = self._last_attempt(job_id, inspector)
            if last.orphans:
                end_orphans(self._folder, [job_id], self.plan.policy.grace)
                last = self._last_attempt(job_id, Inspector(self._folder))
            if last.state == "running" or last.heartbeat_age is not None:
                self.is_waiting |= last.state == "running"  # one that is silent may never end
                continue
            if last.number > self._void.get(job_id, 0):
                self._settle(job_id, last)
            if job_id not in search.open:
                continue
            if last.outcome and (last.outcome.retry_at or 0) > time.time():
                self.is_waiting = True
            else:
                following = Attempt(self._folder, job_id, last.number + 1)
                yield Next(self._jobs[job_id], following, self._failures(job_id, last.number))

    def _last_attempt(self, job_id: str, inspector: Inspector) -> LastAttempt:
        """With no listing of the folder, which grows with the search."""
        void = self._void.get(job_id, 0)
        number = max(self._decisions.trials[job_id].results, default=void)
        while Attempt(self._folder, job_id, number + 1).is_claimed():
            number += 1
        return inspector.attempt(job_id, number, number == void) if number else LastAttempt()

    def _settle(self, job_id: str, last: LastAttempt) -> None:
        outcome, claim = last.outcome, last.claim
        state = {"done": "done", "stale": "done", "failed": "failed"}.get(last.state, "paused")
        if state == "failed" and outcome and outcome.retry_at:
            state = "retrying"
        elif self._tuning.early_terminate and outcome and outcome.is_paused:
            state = "dropped"
        known = self._decisions.trials[job_id].results.get(last.number)
        is_known = known and (known.measure, known.state) == (self.plan.measure_name, state)
        if is_known and state != "done":  # which is open only for a new rung, and has a score there
            return
        reading = None
        with contextlib.suppress(SweepError, ActionFailed):
            began = claim.first_file_time if claim else 0
            reading = self.read(job_id, last.number, began, state == "done")
        self.record(job_id, last.number, state, reading, outcome.first_step if outcome else None)

    def _failures(self, job_id: str, last: int) -> int:
        attempts = (Attempt(self._folder, job_id, number) for number in range(1, last + 1))
        failed = (
            one
            for one in attempts
            if (end := one.read_outcome()) and end.state == "failed" and not end.is_excused
        )
        return sum(
            (claim := one.read_claim()) is not None and claim.plan == self.plan.id for one in failed
        )
