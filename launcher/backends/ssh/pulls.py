"""Merging what hosts with their own disks have, even of launches that were typed there."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from ...errors import ActionFailed
from ...planning.hosts import Host
from ...runtime import log
from ...state.copies import Stages, read_stages
from ...state.states import JobStatus
from ...store import files
from ...store.folder import RunFolder
from ...store.hosts import HostFiles
from ...text import count, near_path
from ..registry import open_study
from .checks import Checked, check_hosts, remember, with_defaults
from .connection import HostFailed
from .messages import AskState
from .outputs import pull_outputs


def pull_from(
    hosts: Mapping[RunFolder, Sequence[Host]],
    choose: Callable[[Stages], Stages],
    checkpoints: bool,
) -> dict[str, int]:
    """Pull each stage's chosen jobs from its hosts, and return how many each host has given."""
    checked = {
        folder: check_hosts(folder, with_defaults(folder, asked), lambda _: AskState())
        for folder, asked in hosts.items()
    }
    for folder, answers in checked.items():
        if any(host.answer for host in answers) or folder.exists():
            remember(folder, answers)
    pulled: Counter[str] = Counter()
    failures = {}
    for folder, statuses in choose(read_stages(open_study().look(), hosts)).items():
        names = {host.name for host in hosts[folder]}
        chosen = [status for status in statuses if status.host in names]
        results = pull_outputs(folder, chosen, checkpoints)
        for host in checked[folder]:
            result = results.get(host.name, 0)
            if host.problems:
                failures[host.name] = f"{host.name}: {host.problems[0]}"
            elif isinstance(result, HostFailed):
                failures[host.name] = f"{host.name}: {result}"
            else:
                pulled[host.name] += result
                _tell(folder, host, result, chosen)
    if failures:
        verdict = f"nothing new came from {', '.join(failures)}."
        raise ActionFailed("\n".join([verdict, *failures.values()]))
    return dict(pulled)


def _tell(folder: RunFolder, host: Checked, pulled: int, chosen: Sequence[JobStatus]) -> None:
    name = host.name
    if host.reply.shared:
        log.info("%s shares this folder, so there is nothing to copy.", name)
    elif not HostFiles(folder, name).read_listing().jobs:
        log.warning("%s has no jobs in %s/runs/%s.", name, host.reply.directory, folder.name)
    else:
        log.info("%s: %s, now in %s.", name, count(pulled, "job"), near_path(folder.path))
        done = (status for status in chosen if status.host == name and status.is_done)
        gone = sum(_is_empty(folder, status) for status in done)
        if gone:
            log.warning(
                f"{name} no longer has the output of {count(gone, 'done job')}. See `rerun`."
            )


def _is_empty(folder: RunFolder, status: JobStatus) -> bool:
    return all(name.startswith(".") for name in files.names(folder.job_dir(status.job.id)))
