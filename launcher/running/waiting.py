"""Waiting until a plan's jobs have ended, or until nothing is left that could end them."""

import time
from collections import Counter
from collections.abc import Callable

from ..state.folder import RunFolder
from ..state.plans import Plan, Withdrawals, read_jobs
from ..state.status import Inspector, State
from ..state.workers import registered_workers

_POLL_SECONDS = 0.2


def wait_for_plan(
    folder: RunFolder,
    plan: Plan,
    more_may_start: Callable[[], bool],
    report: Callable[[Counter[State]], None],
) -> Counter[State]:
    """Return how many jobs are in each state. Jobs that an earlier launch runs count too."""
    unfinished = {job.id: job.attempt or 0 for job in read_jobs(folder, plan.id)}
    finished: Counter[State] = Counter()
    withdrawals = Withdrawals(folder, plan.id)
    while True:
        began = time.monotonic()
        # Workers first: what they did before they were seen gone is then in the jobs' states.
        workers = registered_workers(folder, plan.id)
        attended = any(worker.is_alive() for worker in workers if worker.is_local)
        attended = attended or (len(workers) < plan.workers and more_may_start())

        inspector = Inspector(folder)
        withdrawn = withdrawals.now()
        states: Counter[State] = Counter()
        for job_id, granted in list(unfinished.items()):
            last = inspector.last_attempt(job_id)
            state = "pending" if last.number < granted else last.state
            if state == "pending" and job_id in withdrawn:
                del unfinished[job_id]
            elif state in ("pending", "running"):
                states[state] += 1
                attended = attended or (state == "running" and not last.orphans)
            else:
                finished[state] += 1
                del unfinished[job_id]
        report(finished + states)
        if not (unfinished and attended):
            return finished + states
        time.sleep(max(_POLL_SECONDS, 10 * (time.monotonic() - began)))
