"""Waiting until a launch's jobs have ended, or until nothing is left that could end them."""

import time
from collections import Counter
from collections.abc import Callable

from ..state.status import State, read_statuses
from ..state.workers import Crew, crew_name, registered_workers
from .launch import Launch

SHELL_START_SECONDS = 120  # a pane whose worker has not started by then never will
_POLL_SECONDS = 0.2


def wait_for_jobs(
    launched: Launch,
    more_may_start: Callable[[], bool],
    report: Callable[[Counter[State]], None],
) -> Counter[State]:
    """Return how many jobs are in each state. Jobs that an earlier launch runs count too."""
    folder, plan = launched.folder, launched.plan
    crew = Crew(folder, crew_name(plan))
    while True:
        began = time.monotonic()
        # Workers first: what they did before they were seen gone is then in the jobs' states.
        starting = len(registered_workers(folder, plan.id)) < launched.new_workers
        attended = crew.anyone_alive() or (starting and more_may_start())
        statuses = [status for status in read_statuses(folder) if status.job.id in launched.before]
        # Those that another disk holds are counted as the launch found them.
        states = {job_id: last.state for job_id, last in launched.before.items() if last.is_held}
        own = {s.job.id: s.state for s in statuses if s.job.id not in states or s.task is not None}
        counts = Counter((states | own).values())
        report(counts)
        running = any(status.state == "running" and not status.last.orphans for status in statuses)
        if not (running or ("pending" in own.values() and attended)):
            return counts
        time.sleep(max(_POLL_SECONDS, 10 * (time.monotonic() - began)))
