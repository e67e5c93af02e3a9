"""Running a claimed pack's process, and recording the outcome of each of its attempts."""

import contextlib
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from ..code.recording import Recording
from ..gpus.source import DeviceSource
from ..records.attempts import Outcome
from ..state.inputs import Assignment
from ..store.attempts import Attempt
from ..store.events import TAKES_NO_PACKS, note_failure, note_packing, takes_packs
from ..store.hints import note_seconds
from ..store.stops import request_stop
from ..text import describe, short_id
from .child import Cause, Command, Exit, Hooks, run_child
from .claiming import Claimed
from .handle import FolderGone
from .outcomes import outcome_of_process, outcome_of_result
from .packs import CannotCopy, resume_watch
from .source import JobSource, Watch
from .station import Station

# An outcome is forced to disk only where losing it in a power cut would cost more than that does.
_WORTH_AN_FSYNC_SECONDS = 1.0
_CANNOT_START = 126  # as a shell reports it


class PackRun:
    """One process, from its start until each of its attempts has an outcome.

    `on_outcome` is told of each outcome, and whether the process is still running.
    """

    def __init__(
        self,
        station: Station,
        jobs: JobSource,
        devices: DeviceSource,
        recording: Recording,
        claimed: Claimed,
        on_outcome: Callable[[Outcome, bool], None],
    ) -> None:
        self._station = station
        self._jobs = jobs
        self._devices = devices
        self._recording = recording
        self._pack, self._claim, self._command, self._gpus = claimed
        self._on_outcome = on_outcome
        self._first = claimed.pack.assignments[0]
        self._plan = self._first.plan
        self._watch: Watch | None = None

    def run(self) -> None:
        station, pack, signals = self._station, self._pack, self._station.signals
        station.note_waiting("")
        for assignment in pack.assignments:
            station.pane.starting(_label(assignment), self._claim.gpu, assignment.attempt.number)
        try:
            command = station.when_there_is_room(self._prepare)
        except CannotCopy as error:
            for assignment in list(pack.open):
                self._record(
                    assignment, Outcome("failed", _CANNOT_START, time.time(), error=str(error))
                )
            return
        self._watch = self._jobs.watch(self._first, self._claim)
        hooks = Hooks(self._look, self._give_notice, station.added.running, self._watch)
        ending = run_child(command, pack, signals, station.pane, hooks)
        if station.handle.is_gone():
            self._record_in_new_place(ending)
            raise FolderGone
        if self._plan.tuning and signals.stop_job and not signals.stop_worker:
            # After Ctrl-C, the search would otherwise take the job up again at once.
            request_stop(station.folder, [each.job.id for each in pack.open], now=False)
        if ending.cause is None and signals.has_reached_job_too():
            ending = replace(ending, cause="stop")
        if pack.is_unread():
            others = pack.keep_first_only(is_running=False)
            if ending.cause != "stop":
                # A program that fails before it reads says nothing of whether it would have.
                self._hand_back(others, ignores_packs=not (ending.cause or ending.exit_code))
        for assignment in list(pack.open):
            outcome = self._outcome_after_exit(assignment, ending)
            outcome = self._judged(assignment, outcome, command.log)
            self._record(assignment, replace(outcome, cpu_seconds=ending.cpu_seconds))

    def _judged(self, assignment: Assignment, outcome: Outcome, log: str) -> Outcome:
        """Return the outcome, changed to a free retry if a GPU or a pause may be to blame."""
        outcome = self._devices.judged(assignment, outcome, log)
        watch = self._watch
        if assignment is not self._first:
            watch = resume_watch(self._station.folder, assignment)
        if watch is None:
            return outcome
        return watch.judged(outcome)

    def _prepare(self) -> Command:
        """Set up the jobs' folders and the record of their code, and return the final command."""
        command = self._command
        env = {**command.env, **self._pack.prepare(self._station.view.here)}
        env |= self._recording.begin(self._pack.assignments, command.argv, env)
        return replace(command, env=env)

    def _with_code(self, assignment: Assignment, outcome: Outcome) -> Outcome:
        if not self._pack.has_started:
            return outcome
        return self._station.when_there_is_room(
            lambda: self._recording.with_code(assignment, outcome, self._devices.models(self._gpus))
        )

    def _outcome_after_exit(self, assignment: Assignment, ending: Exit) -> Outcome:
        station, pack = self._station, self._pack
        if ending.exit_code or pack.uses_files:
            with contextlib.suppress(OSError):  # a file server's hiccup must not lose the outcome
                assignment = station.view.with_newest_retries(assignment)
        if ending.cause is None:
            result = pack.result(assignment, has_exited=True)
            if result:
                note_packing(station.folder, self._plan.id, True)
                return outcome_of_result(assignment, result, ending.peak_memory_mb)
        is_alone = len(pack.assignments) == 1
        outcome = outcome_of_process(assignment, ending, self._command.log, is_alone)
        if ending.cause == "stop":
            was_meant = station.signals.stop_job or station.view.is_stopped(assignment)
            if not was_meant:  # it was evicted, or only shared a process with the job that was
                return replace(outcome, retry_at=outcome.ended)
        return outcome

    def _look(self) -> Cause | None:
        """Return why to end the process, if there is a reason. Also record what has ended in it."""
        station, pack, view = self._station, self._pack, self._station.view
        if station.handle.is_gone():
            return "moved"
        is_evicted = False
        with contextlib.suppress(OSError):  # a file server's hiccup must not end the job
            if pack.has_started:
                view.refresh()
                is_evicted = any(view.is_evicted(each, self._gpus) for each in pack.open)
                self._devices.look(self._first)
            else:
                view.reader.stops.refresh()
            if pack.is_overdue() and not takes_packs(station.folder, self._plan.id):
                self._hand_back(pack.keep_first_only(is_running=True), ignores_packs=True)
        self._record_results_so_far()
        if is_evicted or any(map(view.is_stopped, pack.open)):
            return "stop"
        return None

    def _record_results_so_far(self) -> None:
        """Record the attempts that have a result. The last stays open until the process exits."""
        station, pack = self._station, self._pack
        for assignment in list(pack.open):
            if len(pack.open) == 1:
                return
            result = pack.result(assignment)
            if result and not station.signals.has_reached_job_too():
                note_packing(station.folder, self._plan.id, True)
                outcome = outcome_of_result(assignment, result)
                outcome = self._judged(assignment, outcome, pack.log(assignment))
                self._record(assignment, outcome, is_pack_running=True)

    def _give_notice(self) -> None:
        """Give up the slot while the job saves, so that a launch does not count on this worker."""
        station = self._station
        if station.signals.stop_worker:
            station.added.stop()
            with contextlib.suppress(OSError):
                station.slots.leave()

    def _record_in_new_place(self, ending: Exit) -> None:
        folder = self._station.handle.new_place()
        if folder is None:
            return
        if ending.exit_code or len(self._pack.assignments) > 1:  # it will have lost its files
            ending = replace(ending, cause="moved")
        for assignment in self._pack.open:
            outcome = outcome_of_process(assignment, ending, self._command.log, is_alone=True)
            attempt = Attempt(folder, assignment.job.id, assignment.attempt.number)
            moved = assignment._replace(attempt=attempt)
            outcome = Recording(folder, self._plan).with_code(moved, outcome, ())
            attempt.write_outcome(outcome, durable=True)

    def _hand_back(self, others: Sequence[Assignment], ignores_packs: bool) -> None:
        """Put the jobs of a pack that went unread back in the queue."""
        station = self._station
        if not others:
            return
        if ignores_packs:
            note_packing(station.folder, self._plan.id, False)
            station.pane.warn(TAKES_NO_PACKS)
        for assignment in others:
            now = time.time()
            self._record(assignment, Outcome("stopped", 0, now, retry_at=now))
        if ignores_packs:
            missing = station.slot_count(self._plan) - station.slots.count_holders()
            station.added.add(self._plan.id, min(len(others), missing))

    def _record(
        self, assignment: Assignment, outcome: Outcome, is_pack_running: bool = False
    ) -> None:
        station, plan, job = self._station, assignment.plan, assignment.job
        outcome = self._jobs.conclude(assignment, self._claim, outcome)
        outcome = self._with_code(assignment, outcome)
        seconds = outcome.ended - self._claim.started
        durable = seconds > _WORTH_AN_FSYNC_SECONDS
        station.when_there_is_room(lambda: assignment.attempt.write_outcome(outcome, durable))
        self._pack.open.remove(assignment)
        if outcome.state == "failed" and not outcome.retry_at and plan.policy.max_failures:
            station.when_there_is_room(lambda: note_failure(station.folder, plan.id, job.id))
        if outcome.state == "done":
            note_seconds(station.folder, plan, job, seconds)
        station.pane.ended(_label(assignment), outcome, seconds, self._pack.log(assignment))
        self._on_outcome(outcome, is_pack_running)


def _label(assignment: Assignment) -> str:
    axes = describe(assignment.job.params, assignment.plan.origin.label_keys)
    return f"{short_id(assignment.job.id)} {axes}".rstrip()
