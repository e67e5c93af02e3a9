"""Following a running attempt's metric, to pause it at its rung."""

import bisect
import contextlib
from dataclasses import replace

from ...errors import ActionFailed, SweepError
from ...metrics.reading import Reading
from ...metrics.rungs import last_pause, last_step
from ...records.attempts import Outcome
from ...state.inputs import Assignment
from ...store.folder import RunFolder
from ...tuning.resuming import Mark, has_jumped, mark_of
from ...tuning.settings import END
from ..resuming import ResumeWatch
from .measuring import Measurer
from .searches import Searches


class RungWatch(ResumeWatch):
    """This records an attempt's score at its rung, once the attempt is known to have resumed."""

    def __init__(
        self,
        folder: RunFolder,
        searches: Searches,
        measurer: Measurer,
        assignment: Assignment,
        began: float,
    ) -> None:
        super().__init__(folder, assignment.job.id, assignment.attempt)
        searches.refresh()
        self._searches = searches
        self._measurer = measurer
        self._began = began
        self._rule = searches.rule_of(self._job_id)
        self._step_before = measurer.step_before(self._job_id, self._attempt.number)
        self._recorded_step = 0.0
        self._paused_at: Mark | None = None

    def judged(self, outcome: Outcome) -> Outcome:
        """Also find fault with a script that, on being paused, logs as if it had finished.

        Its pause and its rung's score stand, but nothing that it has logged since.
        """
        outcome = super().judged(outcome)
        mark = self._paused_at
        reading = None
        if mark and outcome.is_paused:
            with contextlib.suppress(SweepError, ActionFailed, OSError):
                reading = self._read()
        if mark is None or reading is None:
            return outcome
        steps = reading.curve.steps
        later_steps = steps[bisect.bisect_right(steps, mark.step) :]
        if not has_jumped(mark, later_steps, self._rule.search.tuning.steps):
            return outcome
        first_step = outcome.first_step or 0
        return replace(outcome, first_step=first_step, last_step=mark.step, fault="jumped")

    def _look(self) -> bool:
        if super()._look():
            return True
        search = self._rule.search
        tuning = search.tuning
        asked = search.of_job[self._job_id].asked
        if not self._has_gone_on() or (asked == END and not tuning.early_terminate):
            return False
        reading = self._read()
        if reading is None:
            return False
        step = last_step(reading.curve, tuning)
        if tuning.early_terminate:
            # Until the count changes, it is still the last attempt's.
            return step != self._step_before and self._is_behind(reading, step)
        if asked > last_pause(reading, tuning) or step < asked:
            return False
        if tuning.share(step) == 1:  # at its last step, it is left to end
            return False
        if reading.curve.diverged and self._start and self._start.was_interrupted:
            return True  # the pause may be to blame, so the candidate must not lose by this score
        self._record(reading)
        is_asked_further = search.of_job[self._job_id].asked > asked
        if is_asked_further or self._searches.send_on(self._job_id):
            return False
        self._paused_at = mark_of(reading.curve.steps, reading.step_key)
        return True

    def _read(self) -> Reading | None:
        return self._measurer.read(self._job_id, self._attempt.number, self._began, is_done=False)

    def _is_behind(self, reading: Reading, step: float) -> bool:
        """Record each of W&B's bands as it is passed, and say whether the job lags there."""
        bands = self._rule.search.tuning.rungs
        if any(self._recorded_step < band.step <= step for band in bands):
            self._recorded_step = step
            self._record(reading)
        self._searches.refresh()
        return self._rule.is_behind(self._job_id)

    def _record(self, reading: Reading) -> None:
        self._measurer.record(self._job_id, self._attempt.number, "running", reading, self.span)
