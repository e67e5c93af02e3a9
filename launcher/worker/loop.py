"""The worker: claim the next attempt, run it, record how it ended, and repeat."""

import contextlib
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ..code.recording import Recording
from ..gpus.source import DeviceSource
from ..records.attempts import Outcome
from ..records.plans import Plan
from ..state.facts import Allocation
from ..state.inputs import Assignment
from ..state.states import JobStatus
from ..store.events import why_halted
from ..store.folder import RunFolder
from ..store.variables import require_variables
from ..store.workers import register_worker
from ..text import duration, short_id
from .claiming import claim_pack
from .finishing import finish_if_last
from .handle import FolderGone
from .leftovers import adopt_orphans
from .running import PackRun
from .signals import SECOND_CTRL_C_SECONDS
from .source import JobSource
from .station import POLL_SECONDS, Station


@dataclass(frozen=True)
class Sources:
    """What a backend gives its worker."""

    jobs: JobSource
    environment: Callable[[Plan, int], dict[str, str]]
    """This gives the variables of a plan's jobs, when so many of them run at once."""
    devices: Callable[[Plan, Mapping[str, str]], DeviceSource]
    """This gives the source of GPUs for a plan, whose jobs have those variables."""
    wake: Callable[[RunFolder], list[str]]
    """This tells the stages that need this one of its progress, and returns what went wrong."""
    allocation: Allocation | None = None
    """Under a scheduler, the worker runs in this allocation."""


class Worker:
    """This runs one attempt or pack at a time, until its source of jobs has no more."""

    def __init__(self, station: Station, plan: Plan, sources: Sources) -> None:
        self._station = station
        self._sources = sources
        self._tally: Counter[str] = Counter()
        self._has_news = True
        self._rested_at = 0.0
        self._adopt(plan)

    def run(self) -> bool:
        """Work until no job is left. Return whether every job that was seen to its end is done.

        Raises FolderGone if the run folder is moved or deleted meanwhile.
        """
        station = self._station
        adopt_orphans()
        try:
            with station.pane.flowing():
                self._arrive()
                while not station.signals.stop_worker and self._take_turn():
                    pass
                self._leave()
        except (FolderGone, FileNotFoundError):
            if not station.handle.is_gone():
                raise
            station.added.stop()
            station.pane.warn(f"{station.folder.path} was moved or deleted, so this worker stops.")
            raise FolderGone from None
        is_all_well = self._tally.keys() <= {"done", "retried", "paused"}
        return is_all_well and not station.signals.stop_worker

    def finish(self) -> None:
        """Run the sweep's `on_finish`, if this is the last worker to leave."""
        station = self._station
        finish_if_last(station.view.study, station.folder, self._plan, self._env, station.pane)

    def _arrive(self) -> None:
        """Take a slot if one is free, and record that this worker has started."""
        station, plan = self._station, self._plan
        station.when_there_is_room(lambda: station.join(plan))
        station.when_there_is_room(
            lambda: register_worker(station.folder, plan.id, station.process)
        )
        station.pane.opening(f"GPUs: {self._devices.devices}.")

    def _take_turn(self) -> bool:
        """Run one attempt or wait a moment, and return whether there may be more to do."""
        station, jobs = self._station, self._sources.jobs
        assignment = station.when_there_is_room(jobs.next)
        self._pass_on_news()  # after `next`, which is what closes a search
        if assignment:
            self._try(assignment)
            return True
        idle = jobs.idle()
        if idle:
            station.wait(idle.text, is_shown_in_status=idle.why == "retry")
            return True
        if station.slots.is_held:
            # A launch may have counted on this worker, so it looks once more after leaving.
            station.when_there_is_room(station.slots.leave)
            return True
        return False

    def _leave(self) -> None:
        station = self._station
        station.slots.leave()
        station.note_waiting("")
        self._pass_on_news()
        while station.added.running():
            if station.signals.stop_worker:
                station.added.stop()
                time.sleep(POLL_SECONDS)
            else:
                station.wait("Waiting for the workers that share this pane.", False)
        halt = why_halted(station.folder, self._plan)
        if halt:
            station.pane.warn(halt)
        station.pane.leaving(self._tally, station.signals.stop_worker)

    def _adopt(self, plan: Plan) -> None:
        """Take on the settings of a plan."""
        require_variables(plan)
        self._plan = plan
        self._slot_count = self._station.slot_count(plan)
        self._env = self._sources.environment(plan, self._slot_count)
        self._devices = self._sources.devices(plan, self._env)
        self._recording = Recording(self._station.folder, plan)

    def _try(self, assignment: Assignment) -> None:
        """Run the attempt if there is a slot and a GPU for it, and otherwise wait a moment."""
        station, plan = self._station, assignment.plan
        if plan.id != self._plan.id or station.slot_count(plan) != self._slot_count:
            self._adopt(plan)
        twin = station.done_work.twin_of(assignment)
        if twin:
            self._reuse(assignment, twin)
        elif not station.when_there_is_room(lambda: station.join(plan)):
            others = station.slots.count_holders()
            station.wait(f"Standing by: {others} other workers are on these jobs.", False)
        elif time.monotonic() < self._rested_at:
            station.wait(f"Pausing for {duration(plan.policy.pause)}.")
        elif not self._devices.has_room(assignment):
            station.wait(f"{self._devices.why_none}.")
        else:
            try:
                self._claim_and_run(assignment)
            finally:
                self._devices.release()
        if station.signals.stop_job:  # leave time for the second Ctrl-C before the next job
            station.signals.pause(SECOND_CTRL_C_SECONDS)
            station.signals.stop_job = False

    def _reuse(self, assignment: Assignment, twin: JobStatus) -> None:
        """Finish an attempt with the output of a done job that had the same inputs."""
        station = self._station
        outcome = station.when_there_is_room(
            lambda: station.done_work.take_over(assignment, twin, station.process)
        )
        if outcome is None:
            return
        assert twin.last.claim
        concluded = self._sources.jobs.conclude(assignment, twin.last.claim, outcome)
        station.when_there_is_room(lambda: assignment.attempt.write_outcome(concluded, True))
        if outcome.state == "done":
            new, old = short_id(assignment.job.id), short_id(twin.job.id)
            station.pane.waiting(f"kept  {new}, as a copy of {old}, which had the same inputs")
        self._note_outcome(concluded, is_pack_running=False)

    def _claim_and_run(self, assignment: Assignment) -> None:
        station, sources = self._station, self._sources
        claimed = station.when_there_is_room(
            lambda: claim_pack(
                station, sources.jobs, self._devices, assignment, self._env, sources.allocation
            )
        )
        if claimed is None:
            return
        with contextlib.closing(claimed.pack):
            parts = sources.jobs, self._devices, self._recording
            PackRun(station, *parts, claimed, self._note_outcome).run()
        self._rested_at = time.monotonic() + assignment.plan.policy.pause

    def _note_outcome(self, outcome: Outcome, is_pack_running: bool) -> None:
        if outcome.is_paused:
            self._tally["paused"] += 1
        elif outcome.retry_at:
            self._tally["retried"] += 1
        else:
            self._tally[outcome.state] += 1
        self._has_news = True
        if is_pack_running:  # later stages need not wait for the rest of the pack
            self._pass_on_news()

    def _pass_on_news(self) -> None:
        if self._has_news:
            self._has_news = False
            for trouble in self._sources.wake(self._station.folder):
                self._station.pane.warn(trouble)
