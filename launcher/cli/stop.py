"""`gen-sweep stop EXP`."""

import sys
from argparse import Namespace

from ..errors import ActionFailed
from ..running.stopping import await_ending, inspect
from ..state.stops import request_stop
from ..text import count, short_id
from .selecting import Selection, chosen_jobs


def main(arguments: Namespace) -> int:
    folder, chosen = chosen_jobs(arguments)
    job_ids = [status.job.id for status in chosen]
    everything = Selection(arguments).is_everything
    request_stop(folder, None if everything else job_ids, now=not arguments.after)
    # Looked at after the request: a worker that claims a job later than this sees the request.
    running = [
        job_id for job_id, last in inspect(folder, job_ids).items() if last.state == "running"
    ]
    pending = {status.job.id for status in chosen if status.state == "pending"}.difference(running)
    _say(f"{count(len(pending), 'pending job')} will not start.")
    if arguments.after:
        _say(f"{count(len(running), 'running job')} will finish.")
        return 0
    grace = max(status.plan.grace for status in chosen)
    if running:
        _say(f"Stopping {count(len(running), 'running job')}, with {grace:g} s to save.")
    if left := await_ending(folder, running, grace):
        raise ActionFailed(
            f"still running: {', '.join(map(short_id, left))}. Their workers do not answer, and "
            "may be suspended or on a host that is down. The request to stop stands."
        )
    _say("Stopped. Launching again runs what is not done.")
    return 0


def _say(message: str) -> None:
    print(message, file=sys.stderr)
