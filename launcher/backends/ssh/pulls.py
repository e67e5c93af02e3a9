"""Merging what hosts with their own disks have, even of launches that were typed there."""

from collections import Counter
from collections.abc import Callable, Sequence

from ...errors import ActionFailed
from ...planning.hosts import Host
from ...runtime import log
from ...state.overview import Stages, read_overviews
from ...state.status import JobStatus
from ...store import files
from ...store.folder import RunFolder
from ...store.hosts import HostFiles
from ...text import count, near_path
from .checks import Checked, check_hosts, remember, with_defaults
from .rsync import pull_outputs


def pull_from(
    folders: Sequence[RunFolder],
    hosts: Sequence[Host],
    choose: Callable[[Stages], Stages],
    checkpoints: bool,
) -> dict[str, int]:
    checked = {one: check_hosts(one, with_defaults(one, hosts), "state") for one in folders}
    for folder, own in checked.items():
        if any(one.reply for one in own) or folder.exists():
            remember(folder, own)
    names, pulled, failures = {host.name for host in hosts}, Counter[str](), dict[str, str]()
    for folder, statuses in choose(read_overviews(folders)).items():
        chosen = [status for status in statuses if status.host in names]
        numbers, problems = _pull(folder, checked[folder], chosen, checkpoints)
        pulled.update(numbers)
        failures |= problems
    if failures:
        verdict = f"nothing new came from {', '.join(failures)}."
        raise ActionFailed("\n".join([verdict, *failures.values()]))
    return dict(pulled)


def _pull(
    folder: RunFolder, checked: Sequence[Checked], chosen: Sequence[JobStatus], checkpoints: bool
) -> tuple[dict[str, int], dict[str, str]]:
    results, pulled, failures = pull_outputs(folder, chosen, checkpoints), {}, {}
    for one in checked:
        name = one.host.name
        result = one.problems[0] if one.problems else results.get(name, 0)
        if not isinstance(result, int):
            failures[name] = f"{name}: {result}"
            continue
        pulled[name] = result
        if one.known.shared:
            log.info("%s shares this folder, so there is nothing to copy.", name)
        elif not HostFiles(folder, name).read_listing()["jobs"]:
            log.warning("%s has no jobs in %s/runs/%s.", name, one.reply["directory"], folder.name)
        else:
            log.info("%s: %s, now in %s.", name, count(result, "job"), near_path(folder.path))
            done = (s for s in chosen if s.host == name and s.state == "done")
            if gone := sum(_is_empty(folder, status) for status in done):
                log.warning(
                    f"{name} no longer has the output of {count(gone, 'done job')}. See `rerun`."
                )
    return pulled, failures


def _is_empty(folder: RunFolder, status: JobStatus) -> bool:
    return all(name.startswith(".") for name in files.names(folder.job_dir(status.job.id)))
