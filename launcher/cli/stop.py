"""`gen-sweep stop EXP`."""

from argparse import Namespace
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from ..backends.control import stop_here
from ..backends.ssh.connection import HostFailed
from ..backends.ssh.contact import ask_hosts, reachable_from_here
from ..errors import ActionFailed
from ..state.folder import RunFolder
from ..state.hosts import HostFiles
from ..state.overview import read_every_copy
from ..state.status import JobStatus
from ..text import count, short_id
from .flags import say
from .selecting import Selection, chosen_jobs


def main(arguments: Namespace) -> int:
    folder, chosen = chosen_jobs(arguments)
    pending, running = (sum(s.state == state for s in chosen) for state in ("pending", "running"))
    say(f"{count(pending, 'pending job')} will not start.")
    if arguments.after:
        say(f"{count(running, 'running job')} will finish.")
    elif running:
        grace = max(status.plan.grace for status in chosen)
        say(f"Stopping {count(running, 'running job')}, with {grace:g} s to save.")

    owed = _give_orders(folder, chosen, arguments.after)
    hosts = [known for known in reachable_from_here(folder) if known.name in owed]
    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(ask_hosts, folder, hosts, waits=True)
        job_ids, everything = [s.job.id for s in chosen], Selection(arguments).is_everything
        unended = set(stop_here(folder, job_ids, not arguments.after, everything=everything))
    failures = []
    for known, reply in zip(hosts, asking.result().values(), strict=True):
        if not isinstance(reply, HostFailed):
            unended.update(reply["unended"])
        elif not known.shared:
            failures.append(f"{known.name}: {reply}\nIt is told to stop when it next answers.")
    if unended:
        failures.append(
            f"still running: {', '.join(map(short_id, sorted(unended)))}. Their workers do not "
            "answer, and may be suspended or on a host that is down. The request to stop stands."
        )
    if failures:
        raise ActionFailed("\n".join(failures))
    if not arguments.after:
        say("Stopped. Launching again runs what is not done.")
    return 0


def _give_orders(folder: RunFolder, chosen: Sequence[JobStatus], after: bool) -> set[str]:
    """Even to a host that shares the folder: only it can end a job whose worker has died."""
    if not any(status.host for status in chosen):
        return set()
    job_ids, by_host = {status.job.id for status in chosen}, defaultdict(list)
    reachable = {known.name for known in reachable_from_here(folder)}
    for status in read_every_copy(folder):
        is_live = status.state in ("pending", "running")
        if status.host in reachable and status.job.id in job_ids and is_live:
            by_host[status.host].append(status.job.id)
    for name, own in by_host.items():
        HostFiles(folder, name).add_order("stop-after" if after else "stop", own)
    return set(by_host)
