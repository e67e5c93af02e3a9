"""Following a running attempt's metric, to pause it at its rung and to see where it began."""

import contextlib
import time

from ..errors import ActionFailed, SweepError
from ..metrics.rungs import last_pause, last_step
from ..tuning.settings import END
from .tuner import Tuner

_SOONEST_SECONDS, _LATEST_SECONDS = 0.02, 5


class Watch:
    def __init__(self, tuner: Tuner, job_id: str, attempt: int, began: float) -> None:
        tuner.refresh()
        self._tuner, self._rule, self._job_id = tuner, tuner.rule_of(job_id), job_id
        self._attempt, self._began = attempt, began
        self._before = self.first_step = tuner.step_before(job_id, attempt)
        self._step = self._recorded = self._took = 0.0
        self._watched_since = self.due = time.monotonic()
        """When to look next: often at first, and never for over a twentieth of the time."""

    def should_pause(self) -> bool:
        if (now := time.monotonic()) < self.due:
            return False
        pause = False
        # A file that is half written, or a file server's hiccup, must not end the job.
        with contextlib.suppress(SweepError, ActionFailed, OSError):
            pause = self._look()
        gap = min(max((now - self._watched_since) / 200, _SOONEST_SECONDS), _LATEST_SECONDS)
        before, self._took = self._took, time.monotonic() - now
        self.due = now + max(gap, 20 * min(before, self._took))  # one look may be slow by chance
        return pause

    def _look(self) -> bool:
        tuner, job_id, search = self._tuner, self._job_id, self._rule.search
        tuning, asked = search.tuning, search.of_job[job_id].asked
        is_start_known = self._step > self._before or not self.first_step
        if asked == END and is_start_known and not tuning.early_terminate:
            return False
        reading = tuner.read(job_id, self._attempt, self._began, is_done=False)
        self._step = step = last_step(reading.curve, tuning) if reading else 0
        if step < self.first_step:
            # It is back at a checkpoint, or so far back that it must have begun from nothing.
            is_restart = step < self._before / 2 or (reading and len(reading.curve.steps) == 1)
            self.first_step = 0 if is_restart else step
        if step == self._before == self.first_step:  # that is still the last attempt's
            return False
        if tuning.early_terminate:
            if any(self._recorded < band <= step for band, _ in tuning.rungs):
                self._recorded = step
                tuner.record(job_id, self._attempt, "running", reading, self.first_step)
            tuner.refresh()
            return self._rule.is_behind(job_id)
        if not reading or asked > last_pause(reading, tuning):
            return False
        if step < asked or tuning.share(step) == 1:  # at its last step, it is left to end
            return False
        tuner.record(job_id, self._attempt, "running", reading, self.first_step)
        return not (search.of_job[job_id].asked > asked or tuner.go_on(job_id))
