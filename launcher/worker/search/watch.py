"""Following a running attempt's metric, to pause it at its rung and to see where it began."""

import contextlib
import time

from ...errors import ActionFailed, SweepError
from ...metrics.reading import Reading
from ...metrics.rungs import last_pause, last_step
from ...state.inputs import Assignment
from ...tuning.settings import END
from ..source import Watch
from .measuring import Measurer
from .searches import Searches

_SOONEST_SECONDS = 0.02
_LATEST_SECONDS = 5


class RungWatch(Watch):
    """This looks often at first, and never spends over a twentieth of the time on looking."""

    def __init__(
        self, searches: Searches, measurer: Measurer, assignment: Assignment, began: float
    ) -> None:
        searches.refresh()
        self._searches = searches
        self._measurer = measurer
        self._job_id = assignment.job.id
        self._attempt = assignment.attempt.number
        self._began = began
        self._rule = searches.rule_of(self._job_id)
        self._step_before = measurer.step_before(self._job_id, self._attempt)
        self.first_step = self._step_before
        self._step = 0.0
        self._recorded_step = 0.0
        self._last_look_took = 0.0
        self._watched_since = time.monotonic()
        self.due = self._watched_since

    def should_pause(self) -> bool:
        now = time.monotonic()
        if now < self.due:
            return False
        should_pause = False
        # A file that is half written, or a file server's hiccup, must not end the job.
        with contextlib.suppress(SweepError, ActionFailed, OSError):
            should_pause = self._look()
        gap = min(max((now - self._watched_since) / 200, _SOONEST_SECONDS), _LATEST_SECONDS)
        took = time.monotonic() - now
        self.due = now + max(gap, 20 * min(took, self._last_look_took))  # one may be slow by chance
        self._last_look_took = took
        return should_pause

    def _look(self) -> bool:
        search = self._rule.search
        tuning = search.tuning
        asked = search.of_job[self._job_id].asked
        is_start_known = self._step > self._step_before or not self.first_step
        if asked == END and is_start_known and not tuning.early_terminate:
            return False
        reading = self._measurer.read(self._job_id, self._attempt, self._began, is_done=False)
        self._note_step(reading)
        if self._step == self._step_before == self.first_step:  # that is still the last attempt's
            return False
        if tuning.early_terminate:
            return self._is_behind(reading)
        if reading is None or asked > last_pause(reading, tuning) or self._step < asked:
            return False
        if tuning.share(self._step) == 1:  # at its last step, it is left to end
            return False
        self._record(reading)
        is_asked_further = search.of_job[self._job_id].asked > asked
        return not (is_asked_further or self._searches.send_on(self._job_id))

    def _note_step(self, reading: Reading | None) -> None:
        self._step = 0
        if reading:
            self._step = last_step(reading.curve, self._rule.search.tuning)
        if self._step < self.first_step:
            # It is back at a checkpoint, or so far back that it must have begun from nothing.
            has_one_value = reading is not None and len(reading.curve.steps) == 1
            if has_one_value or self._step < self._step_before / 2:
                self.first_step = 0
            else:
                self.first_step = self._step

    def _is_behind(self, reading: Reading | None) -> bool:
        """Record each of W&B's bands as it is passed, and say whether the job lags there."""
        bands = self._rule.search.tuning.rungs
        if any(self._recorded_step < band.step <= self._step for band in bands):
            self._recorded_step = self._step
            self._record(reading)
        self._searches.refresh()
        return self._rule.is_behind(self._job_id)

    def _record(self, reading: Reading | None) -> None:
        self._measurer.record(self._job_id, self._attempt, "running", reading, self.first_step)
