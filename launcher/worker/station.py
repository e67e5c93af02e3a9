"""What the parts of a worker share: its pane, signals and slot, and the way that it waits."""

import os
from collections.abc import Callable
from typing import TypeVar

from ..parameters.checks import MAX_WORKERS
from ..records.plans import Plan
from ..store.events import ignores_packs
from ..store.files import NO_ROOM
from ..store.processes import identify
from ..store.workers import Slots, note_waiting
from .added import AddedWorkers
from .handle import FolderHandle
from .pane import Pane
from .reusing import DoneWork
from .signals import Signals
from .view import View

POLL_SECONDS = 0.25

Written = TypeVar("Written")


class Station:
    """One worker's place in a run folder. An extra worker does not count against `parallel`."""

    def __init__(self, view: View, pane: Pane, signals: Signals, is_extra: bool) -> None:
        self.view = view
        self.folder = view.folder
        self.pane = pane
        self.signals = signals
        self.process = identify(os.getpid())
        self.handle = FolderHandle(view.folder)
        self.slots = Slots(view.folder, view.group)
        self.added = AddedWorkers(view.folder)
        self.done_work = DoneWork(view.study, view.folder)
        self._is_extra = is_extra
        self._plan_counted_for = ""
        self._waiting_for = ""

    def slot_count(self, plan: Plan) -> int:
        """Return how many workers may run: one for each pack, or more if packs go unread."""
        if ignores_packs(self.folder, plan) and not plan.is_scheduled:
            return plan.resources.parallel or plan.workers
        return plan.workers

    def join(self, plan: Plan) -> bool:
        """Take a slot, and return whether this worker has one.

        After a launch has lowered `parallel`, idle workers stand by until few enough have a job.
        """
        if self._is_extra:
            return self.slots.join(self.process, 2 * MAX_WORKERS)
        # `plan.workers` may be fewer, if the launch could not yet see an earlier one's workers.
        most = max(self.slot_count(plan), plan.resources.parallel or 0)
        if plan.id != self._plan_counted_for:
            others = self.slots.count_holders() - self.slots.is_held
            if others >= most:
                self.slots.leave()
                return False
        if not self.slots.join(self.process, most):
            return False
        self._plan_counted_for = plan.id
        return True

    def wait(self, why: str, is_shown_in_status: bool = True) -> None:
        """Say why the worker is waiting, and wait a moment."""
        self.handle.check()
        self.pane.waiting(why)
        if is_shown_in_status:
            self.note_waiting(why)
        else:
            self.note_waiting("")
        self.signals.pause(POLL_SECONDS)
        if self.signals.stop_job:  # with no job, Ctrl-C means the worker
            self.signals.stop_worker = True

    def note_waiting(self, why: str) -> None:
        if why != self._waiting_for:
            self._waiting_for = why
            note_waiting(self.folder, self.process, why)

    def when_there_is_room(self, write: Callable[[], Written]) -> Written:
        """Retry a write while the disk is full. Losing an outcome would run a done job again."""
        while True:
            try:
                return write()
            except OSError as error:
                if error.errno not in NO_ROOM or self.signals.stop_worker:
                    raise
                self.wait(f"Waiting for room in {self.folder.path}: {error.strerror}.")
