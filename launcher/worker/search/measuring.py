"""Reading what an attempt of a search has logged, and recording that as a `Result`."""

import contextlib
import time
from dataclasses import replace

from ...errors import ActionFailed, SweepError
from ...metrics.lengths import declared_lengths, unit_of
from ...metrics.reading import Output, Reading, metric_names, no_such_metric, read_metric
from ...metrics.rungs import last_step, rung_scores, smoothed_score
from ...metrics.traces import trace_of
from ...records.attempts import Claim, Outcome
from ...records.plans import Plan
from ...state.states import LastAttempt
from ...store.attempts import Attempt
from ...store.folder import RunFolder
from ...store.plans import read_plan
from ...tuning.records import Result, ResultState, stored_step
from ...tuning.resuming import Span
from ...tuning.settings import END
from ...tuning.standings import scores_by_step
from ..resuming import span_of_ended
from .searches import Searches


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
        is_known = known and known.measure == self._measure and known.state in (state, "discarded")
        # A done job is measured again because a new rung wants it, and it has a score there too.
        if is_known and state != "done":
            return
        reading = self._read_ended(job_id, last, state == "done")
        span = span_of_ended(self._folder, job_id, Attempt(self._folder, job_id, last.number))
        if span and span.fault:
            reading = None
            if not (last.outcome and last.outcome.is_paused):  # or else it reached its rung soundly
                state = "discarded"
        self.record(job_id, last.number, state, reading, span)

    def rescore(self, job_id: str, last: LastAttempt) -> None:
        """Replace the scores that version 0.1.0 has stored for a job, which read logs otherwise.

        It took the last of several values at one step, so its scores cannot be ranked with ours.
        """
        results = self._searches.trial(job_id).results
        known = results.get(last.number)
        if known is None or not known.is_of_format_1 or known.measure != self._measure:
            return
        if known.state not in ("paused", "dropped", "done"):
            return
        is_done = known.state == "done"
        reading = self._read_ended(job_id, last, is_done)
        if reading is None:
            return
        ours = dict(rung_scores(reading, self._metric, self._tuning, is_done))
        stored = scores_by_step(r for _, r in sorted(results.items()) if r.measure == self._measure)
        scores = [(stored_step(step), ours.get(step, score)) for step, score in stored.items()]
        result = replace(known, scores=scores, smoothed=self._smoothed(reading, list(stored)))
        while result != known and not self._searches.try_add(result):
            if self._searches.trial(job_id).results.get(last.number) != known:
                return  # another worker has done it

    def record(
        self,
        job_id: str,
        attempt: int,
        state: ResultState,
        reading: Reading | None,
        span: Span | None,
    ) -> None:
        """Add an attempt's result. Only an attempt that has a `Start` has a span."""
        known = self._searches.trial(job_id).results.get(attempt)
        result = self._result(job_id, attempt, state, reading, span)
        if known and known.measure == result.measure:
            step, cost = max(known.step, result.step), max(known.cost, result.cost)
            result = replace(result, step=step, cost=cost)
            if state != "discarded":
                scores = dict(known.scores) | dict(result.scores)
                smoothed = dict(known.smoothed) | dict(result.smoothed)
                result = replace(result, scores=[*scores.items()], smoothed=[*smoothed.items()])
        while not self._searches.try_add(result):
            newest = self._searches.trial(job_id).results.get(attempt)
            # Once another worker has measured it, what we have read may be the next attempt's.
            if newest and newest is not known and newest.state != "running":
                return

    def _read_ended(self, job_id: str, last: LastAttempt, is_done: bool) -> Reading | None:
        """Return what an attempt that has ended logged, or None if that cannot be read."""
        began = 0.0
        if last.claim:
            began = last.claim.first_file_time
        with contextlib.suppress(SweepError, ActionFailed):
            return self.read(job_id, last.number, began, is_done)
        return None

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
        span: Span | None,
    ) -> Result:
        search = self._searches.rule_of(job_id).search
        attempt_files = Attempt(self._folder, job_id, attempt)
        claim = attempt_files.read_claim()
        plan = self._plan_of(claim)
        start = attempt_files.read_start()
        first_step = step = 0.0
        scores = []
        if reading:
            step = last_step(reading.curve, self._tuning)
            scores = self._scores(job_id, attempt, reading, state == "done", start is not None)
        fault = None
        if span:
            first_step, fault = span.first_step, span.fault
            if reading is None or reading.step_key is None:
                step = max(step, span.last_step)
        elif self._tuning.early_terminate:
            first_step = self.step_before(job_id, attempt)
        cost = 0.0
        if plan.tuning:  # or else a plain launch has paid for it
            cost = self._cost(job_id, attempt, state, reading, Span(first_step, step, fault))
        if state == "done" and not scores:
            state = "failed"
            plan = self._plan
        trace = None
        if reading and state == "done":
            lengths = declared_lengths({}, (claim and claim.argv) or ())
            unit = unit_of(reading.step_key)
            ends = [each.value for each in lengths if each.is_sure and each.unit == unit]
            trace = trace_of(reading.curve)._replace(declared_end=max(ends, default=0))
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
            smoothed=self._smoothed(reading, [at for at, _ in scores]),
            best=self._best(reading),
            restarted=start is not None and start.is_again,
            time=time.time(),
            seconds=_seconds(claim, attempt_files.read_outcome()),
            code=code,
            fault=fault,
            trace=trace,
        )

    def _cost(
        self, job_id: str, attempt: int, state: ResultState, reading: Reading | None, span: Span
    ) -> float:
        """Return what an attempt has cost, in full-length runs."""
        tuning = self._tuning
        if not tuning.steps:  # each job is one run, however many attempts it takes
            return float(min(self._searches.trial(job_id).results, default=attempt) == attempt)
        if span.fault:  # its steps may lie past the end of a run
            return tuning.share(max(0, span.last_step - span.first_step))
        end = tuning.share(span.last_step)
        if state == "done" and not self._has_stopped_early(job_id, reading, span.last_step):
            end = 1
        return max(0, end - tuning.share(span.first_step))

    def _has_stopped_early(self, job_id: str, reading: Reading | None, step: float) -> bool:
        """Say whether a done job's last step shows how much of a run it took.

        Otherwise `steps` may be wrong, and then the budget holds only if it is charged in full.
        """
        if reading is None or reading.step_key is None or self._tuning.early_terminate:
            return False
        furthest = self._searches.rule_of(job_id).search.furthest_step
        has_seen_longer_run = furthest > step and furthest >= self._tuning.rungs[0].step
        return self._metric.early_stop or has_seen_longer_run

    def _scores(
        self, job_id: str, attempt: int, reading: Reading, is_done: bool, has_start: bool
    ) -> list[tuple[float, float | None]]:
        """Return the scores at the rungs reached. One that the job was paused for stands."""
        results = sorted(self._searches.trial(job_id).results.items())
        earned = scores_by_step(
            result
            for number, result in results
            if result.measure == self._measure
            # An earlier attempt that is still said to be running was never judged.
            and (number == attempt or (has_start and result.state != "running"))
        )
        scores = dict(rung_scores(reading, self._metric, self._tuning, is_done))
        for step, score in earned.items():
            if step in scores and step != END and score is not None:
                scores[step] = score
        return list(scores.items())

    def _smoothed(
        self, reading: Reading | None, steps: list[float]
    ) -> list[tuple[float | None, float]]:
        if reading is None or self._tuning.early_terminate:
            return []
        means = {step: smoothed_score(reading.curve, self._metric, step) for step in steps}
        return [(stored_step(step), mean) for step, mean in means.items() if mean is not None]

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
