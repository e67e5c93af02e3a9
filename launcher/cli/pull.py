"""`gen-sweep pull EXP`: bring state, logs and metrics from hosts with their own disks."""

from argparse import Namespace
from pathlib import Path

from ..backends.ssh.checking import check_hosts, remember, with_defaults
from ..backends.updates import pull_outputs
from ..errors import ActionFailed, SweepError
from ..planning.hosts import Host, read_hosts
from ..state import files
from ..state.folder import RunFolder
from ..state.hosts import HostFiles, known_hosts
from ..state.overview import read_overview
from ..state.status import JobStatus
from ..text import count
from .flags import say, warn
from .selecting import Selection
from .tables import near_path


def main(arguments: Namespace) -> int:
    selection = Selection(arguments)
    folder = selection.open(Path(arguments.experiment))
    if arguments.hosts is not None:
        hosts = read_hosts(arguments.hosts)
    elif not (hosts := [Host(name) for name in known_hosts(folder)]):
        raise SweepError(f"{folder.name} knows of no host yet. Name them: --hosts gpu1,gpu2.")
    checked = check_hosts(folder, with_defaults(folder, hosts), "state")
    if any(one.reply for one in checked) or folder.exists():
        remember(folder, checked)
    statuses = read_overview(folder)
    names = {host.name for host in hosts}
    chosen = [s for s in (selection.among(statuses) if statuses else ()) if s.host in names]
    pulled = pull_outputs(folder, chosen, arguments.checkpoints)

    failed = []
    for one in checked:
        name = one.host.name
        result = pulled.get(name, 0)
        if one.problems or isinstance(result, ActionFailed):
            failed.append(name)
            warn(f"{name}: {one.problems[0] if one.problems else result}")
        elif one.known.shared:
            say(f"{name} shares this folder, so there is nothing to copy.")
        elif not HostFiles(folder, name).read_report()["jobs"]:
            warn(f"{name} has no jobs in {one.reply['directory']}/runs/{folder.name}.")
        else:
            say(f"{name}: {count(result, 'job')}, now in {near_path(folder.path)}.")
            if gone := sum(
                s.host == name and s.state == "done" for s in chosen if _is_empty(folder, s)
            ):
                warn(f"{name} no longer has the output of {count(gone, 'done job')}. See `rerun`.")
    if failed:
        raise ActionFailed(f"nothing new came from {', '.join(failed)}.")
    return 0


def _is_empty(folder: RunFolder, status: JobStatus) -> bool:
    return all(name.startswith(".") for name in files.names(folder.job_dir(status.job.id)))
