"""Reading what an attempt of a search has logged, and recording that as a `Result`."""

import contextlib
import time
from dataclasses import replace
from typing import Literal

from ...errors import ActionFailed, SweepError
from ...metrics.reading import Output, Reading, metric_names, no_such_metric, read_metric
from ...metrics.rungs import last_step, rung_scores
from ...records.attempts import Claim, Outcome
from ...records.plans import Plan
from ...state.states import LastAttempt
from ...store.attempts import Attempt
from ...store.folder import RunFolder
from ...store.plans import read_plan
from ...tuning.records import Result, stored_step
from ...tuning.settings import END
from .searches import Searches

ResultState = Literal["running", "paused", "dropped", "done", "retrying", "failed"]


class Measurer:
    """This turns the output of one plan's jobs into the records that its rules decide by."""

    def __init__(self, folder: RunFolder, searches: Searches) -> None:
        self._folder = folder
        self._searches = searches
        self._plan = searches.plan
        self._tuning = searches.plan.search_setup.tuning
        self._measure = searches.plan.search_setup.measure
        self._metric = searches.plan.metric

    def read(self, job_id: str, attempt: int, began: float, is_done: bool) -> Reading | None:
        output = Output(self._folder.job_dir(job_id), is_done, attempt, began)
        reading = read_metric(output, self._metric)
        uses_steps = self._tuning.steps and not self._tuning.early_terminate
        if reading and (uses_steps or self._metric.at is not None):
            reading.curve.check_steps()
        return reading

    def why_no_metric(self, job_id: str, attempt: int, began: float) -> str | None:
        """Return why a job that is done has no score, or None if it has one."""
        try:
            if self.read(job_id, attempt, began, is_done=True):
                return None
            names = sorted(metric_names(self._folder.job_dir(job_id), self._metric.file))
            return f"it ended without {no_such_metric(self._metric, names)}"
        except (SweepError, ActionFailed) as problem:
            return str(problem)

    def step_before(self, job_id: str, attempt: int) -> float:
        """Return the step that the job had reached before this attempt."""
        results = self._searches.trial(job_id).results
        earlier = [number for number in results if number < attempt]
        if not earlier:
            return 0
        return results[max(earlier)].step

    def measure_ended(self, job_id: str, last: LastAttempt) -> None:
        """Record what an attempt that has ended came to, unless that is known already."""
        state = self._state_of(last)
        known = self._searches.trial(job_id).results.get(last.number)
        is_known = known and (known.measure, known.state) == (self._measure, state)
        # A done job is measured again because a new rung wants it, and it has a score there too.
        if is_known and state != "done":
            return
        began = 0.0
        if last.claim:
            began = last.claim.first_file_time
        reading = None
        with contextlib.suppress(SweepError, ActionFailed):
            reading = self.read(job_id, last.number, began, state == "done")
        first_step = None
        if last.outcome:
            first_step = last.outcome.first_step
        self.record(job_id, last.number, state, reading, first_step)

    def record(
        self,
        job_id: str,
        attempt: int,
        state: ResultState,
        reading: Reading | None,
        first_step: float | None,
    ) -> None:
        """Add an attempt's result. `first_step` is None if its worker did not live to tell it."""
        known = self._searches.trial(job_id).results.get(attempt)
        result = self._result(job_id, attempt, state, reading, first_step)
        if known and known.measure == result.measure:  # the score that it was paused for stands
            scores = dict(known.scores) | dict(result.scores)
            result = replace(result, scores=[*scores.items()], cost=max(known.cost, result.cost))
        while not self._searches.try_add(result):
            newest = self._searches.trial(job_id).results.get(attempt)
            # Once another worker has measured it, what we have read may be the next attempt's.
            if newest and newest is not known and newest.state != "running":
                return

    def _state_of(self, last: LastAttempt) -> ResultState:
        outcome = last.outcome
        if last.state == "failed" and outcome and outcome.retry_at:
            return "retrying"
        if self._tuning.early_terminate and outcome and outcome.is_paused:
            return "dropped"
        if last.state in ("done", "stale"):
            return "done"
        if last.state == "failed":
            return "failed"
        return "paused"

    def _result(
        self,
        job_id: str,
        attempt: int,
        state: ResultState,
        reading: Reading | None,
        first_step: float | None,
    ) -> Result:
        search = self._searches.rule_of(job_id).search
        attempt_files = Attempt(self._folder, job_id, attempt)
        claim = attempt_files.read_claim()
        plan = self._plan_of(claim)
        step = 0.0
        scores = []
        if reading:
            step = last_step(reading.curve, self._tuning)
            scores = self._scores(job_id, reading, state == "done")
        before = self.step_before(job_id, attempt)
        has_restarted = first_step == 0 and before > 0
        if first_step is None:
            first_step = before
            if search.restarted and reading and reading.is_from_last_attempt:
                first_step = 0

        tuning = self._tuning
        if not plan.tuning:  # a plain launch has paid for it
            cost = 0.0
        elif tuning.steps and before and reading and reading.step_key is None:
            # With no steps logged, `step` counts values, and that count may start anywhere.
            cost = max(0, step - first_step) / tuning.steps
            has_restarted = False
        elif tuning.steps and state == "done":
            cost = 1 - tuning.share(first_step)
        elif tuning.steps:
            cost = max(0, tuning.share(step) - tuning.share(first_step))
        else:  # each job is one run, however many attempts it takes
            cost = float(min(self._searches.trial(job_id).results, default=attempt) == attempt)

        if state == "done" and not scores:
            state = "failed"
            plan = self._plan
        versions = self._searches.code.versions
        code = versions.of_attempt(attempt_files, job_id)
        versions.store(code)
        return Result(
            job=job_id,
            attempt=attempt,
            plan=plan.id,
            measure=self._measure,
            state=state,
            cost=cost,
            step=step,
            asked=stored_step(search.of_job[job_id].asked),
            scores=[(stored_step(at), score) for at, score in scores],
            best=self._best(reading),
            restarted=has_restarted,
            time=time.time(),
            seconds=_seconds(claim, attempt_files.read_outcome()),
            code=code,
        )

    def _scores(
        self, job_id: str, reading: Reading, is_done: bool
    ) -> list[tuple[float, float | None]]:
        scores = list(rung_scores(reading, self._metric, self._tuning, is_done))
        if reading.step_key is not None:
            return scores
        # A later attempt's count of values may start anywhere, so earlier scores stand.
        known = self._searches.rule_of(job_id).search.of_job[job_id].scores
        return [(step, score) for step, score in scores if step == END or step not in known]

    def _best(self, reading: Reading | None) -> float | None:
        if reading is None:
            return None
        if self._metric.minimize:
            return min(reading.curve.values, default=None)
        return max(reading.curve.values, default=None)

    def _plan_of(self, claim: Claim | None) -> Plan:
        """Return the plan that made an attempt, or this plan if that cannot be told."""
        if claim and claim.plan != self._plan.id:
            with contextlib.suppress(SweepError):
                return read_plan(self._folder, claim.plan)
        return self._plan


def _seconds(claim: Claim | None, outcome: Outcome | None) -> float:
    if claim is None:
        return 0
    if outcome is None:
        return max(0, time.time() - claim.started)
    return max(0, outcome.ended - claim.started)
