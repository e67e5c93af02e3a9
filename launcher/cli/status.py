"""`gen-sweep status`: the state of every launched job, or of every sweep here."""

import gc
import sys
import time
from argparse import Namespace
from collections.abc import Container
from pathlib import Path
from typing import Any

from ..backends.updates import Poller, host_troubles
from ..errors import SweepError
from ..state.folder import RunFolder
from ..state.overview import read_overview
from ..state.records import json_line
from ..state.status import JobStatus
from ..state.tasks import Tasks
from ..text import printable
from .selecting import Selection, current_statuses

_WATCH_SECONDS = 2


def main(arguments: Namespace) -> int:
    selection = Selection(arguments)
    if arguments.watch and (arguments.json or arguments.all or not sys.stdout.isatty()):
        raise SweepError("--watch fills a terminal, so it goes with no --json, --all or pipe.")
    if arguments.experiment is None:
        if arguments.watch or arguments.json or arguments.all or not selection.is_everything:
            raise SweepError("name a sweep. `gen-sweep status` alone lists those here.")
        from .board import show_sweeps  # --json needs no rich, which is slow to import

        show_sweeps(Path("runs"))
        return 0
    folder = selection.open(Path(arguments.experiment))
    if arguments.watch:
        return _watch(folder, selection, Poller(folder, ssh=not arguments.no_ssh))

    gc.disable()  # statuses form no cycles, and looking for some takes a third of the time
    if not (statuses := current_statuses(folder, ssh=not arguments.no_ssh)):
        print(printable(f"Nothing has been launched in {folder.path} yet."), file=sys.stderr)
    elif arguments.json:
        tasks, troubled = Tasks(folder), host_troubles(folder)
        records = (_record(folder, s, tasks, troubled) for s in selection.among(statuses))
        sys.stdout.writelines(map(json_line, records))
    else:
        from .board import show_board
        from .tables import make_console

        console = make_console()
        room = None if arguments.all or not console.is_terminal else max(console.height - 2, 40)
        show_board(console, folder, statuses, selection.among(statuses), room)
    return 0


def _watch(folder: RunFolder, selection: Selection, poller: Poller) -> int:
    from .board import show_board
    from .tables import make_console

    console = make_console()
    with console.screen():
        while True:
            poller.poll()
            began = time.monotonic()
            statuses = read_overview(folder)
            chosen = selection.among(statuses) if statuses else []
            with console:  # one write, so that it does not flicker
                console.clear()
                show_board(console, folder, statuses, chosen, console.height - 1, poller.troubles)
            # A large sweep is read less often, so that watching takes a tenth of a core at most.
            time.sleep(max(_WATCH_SECONDS, 10 * (time.monotonic() - began)))


def _record(
    folder: RunFolder, status: JobStatus, tasks: Tasks, troubled: Container[str | None]
) -> dict[str, Any]:
    job, last = status.job, status.last
    claim, outcome = last.claim, last.outcome
    return {
        "id": job.id,
        "params": job.params,
        "state": status.state,
        "attempts": last.number,
        "exit_code": outcome and outcome.exit_code,
        "host": status.place,
        "gpu": claim and claim.gpu,
        "dir": folder.job_dir(job.id),
        "log": folder.log(job.id, last.number) if last.number else None,
        "heartbeat_age": last.heartbeat_age,
        "argv": claim and claim.argv,
        "commit": claim and claim.commit,
        "diff": claim and claim.diff and f"{folder.diffs}/{claim.diff}",
        "started": claim and claim.started,
        "ended": outcome and outcome.ended,
        "peak_memory_mb": outcome and outcome.peak_memory_mb,
        "error": outcome and outcome.error,
        "reachable": status.host not in troubled,
        "slurm_job": _slurm_job(status, tasks),
        "slurm_reason": status.note,
    }


def _slurm_job(status: JobStatus, tasks: Tasks) -> str | None:
    claim = status.last.claim
    if status.granted_by or not claim:
        plan, task = (status.granted_by or status.plan).id, status.task
    else:
        plan, task = claim.plan, claim.task
    job_id = None if task is None else tasks.array(plan).job_id
    return job_id and f"{job_id}_{task}"
