"""`gen-sweep status EXP`: the state of every launched job."""

import sys
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..errors import SweepError
from ..planning.experiment import load_experiment
from ..planning.selection import Condition, check_keys, matches, varying_keys
from ..state.folder import RunFolder
from ..state.records import json_line
from ..state.status import JobStatus, read_statuses
from ..text import count, duration, printable, short_id


def main(arguments: Namespace) -> int:
    conditions = [Condition(assignment) for assignment in arguments.where]
    folder = _find_folder(Path(arguments.experiment))
    statuses = read_statuses(folder)
    if not statuses:
        print(printable(f"Nothing has been launched in {folder.path} yet."), file=sys.stderr)
        return 0
    check_keys(conditions, (status.job.params for status in statuses))
    chosen = [status for status in statuses if matches(status.job.params, conditions)]
    if arguments.json:
        sys.stdout.writelines(json_line(_record(folder, status)) for status in chosen)
    else:
        _show(folder, chosen, varying_keys(status.job.coordinates for status in statuses))
    return 0


def _find_folder(path: Path) -> RunFolder:
    if not path.is_dir():
        return RunFolder(load_experiment(path).run_folder)
    if not (folder := RunFolder(path)).exists():
        raise SweepError(f"{path} is not a run folder. Give runs/<name>, or the experiment file.")
    return folder


def _record(folder: RunFolder, status: JobStatus) -> dict[str, Any]:
    job, last = status.job, status.last
    return {
        "id": job.id,
        "params": job.params,
        "state": status.state,
        "attempts": last.number,
        "exit_code": last.outcome and last.outcome.exit_code,
        "host": last.claim and last.claim.host,
        "gpu": last.claim and last.claim.gpu,
        "dir": folder.job_dir(job.id),
        "log": folder.log(job.id, last.number) if last.number else None,
        "heartbeat_age": last.heartbeat_age,
    }


def _show(folder: RunFolder, statuses: Sequence[JobStatus], keys: list[str]) -> None:
    from rich.text import Text  # --json needs no rich, which is slow to import

    from .tables import (
        STATE_STYLES,
        make_console,
        near_path,
        parameter_cells,
        print_table,
        state_counts,
    )

    hosts = {status.last.claim.host for status in statuses if status.last.claim}
    rows = [
        [
            (short_id(status.job.id), "dim"),
            (status.state, STATE_STYLES[status.state]),
            *parameter_cells(status.job.params, keys),
            (_time(status), ""),
            (printable(_remarks(status, name_host=len(hosts) > 1)), "dim"),
        ]
        for status in statuses
    ]
    console = make_console()
    headers = ["id", "state", *keys, "time", ""]
    print_table(console, headers, rows, essential=len(headers))
    counts = state_counts(Counter(status.state for status in statuses))
    title = (printable(folder.name), "bold")
    console.print(Text.assemble("\n", title, f": {count(len(statuses), 'job')}. ", counts))
    if failed := next((status for status in statuses if status.state == "failed"), None):
        log = near_path(folder.log(failed.job.id, failed.last.number))
        console.print(f"The first failure's log: {log}")


def _time(status: JobStatus) -> str:
    claim, outcome = status.last.claim, status.last.outcome
    if claim is None or status.state in ("pending", "lost"):
        return ""
    return duration(max(0, (outcome.ended if outcome else time.time()) - claim.started))


def _remarks(status: JobStatus, name_host: bool) -> str:
    last = status.last
    if status.state == "pending":
        return f"{last.state} before" if last.number else ""
    elsewhere = last.heartbeat_age is not None
    remarks = [
        last.outcome and last.state == "failed" and f"exit {last.outcome.exit_code}",
        last.orphans and "no worker",
        last.claim and (name_host or elsewhere) and last.claim.host,
        last.heartbeat_age is not None and f"seen {duration(last.heartbeat_age)} ago",
        last.claim and last.claim.gpu and f"GPU {last.claim.gpu}",
        last.number > 1 and f"attempt {last.number}",
    ]
    return ", ".join(remark for remark in remarks if isinstance(remark, str))
