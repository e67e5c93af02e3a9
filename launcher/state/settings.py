"""The settings now in force. Plans never change, so these follow from all of a folder's plans."""

from ..store.folder import RunFolder
from ..store.hosts import HostFiles
from ..store.plans import Plan, read_plans
from ..store.processes import this_host
from .status import JobStatus


def plan_in_force(status: JobStatus) -> Plan:
    """The plan whose settings a job has if it is launched again from the run folder.

    That is the newest to list it, unless that one is for another place than the job last had.
    """
    granted, newest = status.last_grant, status.plan
    if granted and (granted.host, granted.backend) != (newest.host, newest.backend):
        return granted
    return newest


def plan_for_this_host(folder: RunFolder, named: Plan) -> Plan:
    """Hosts with one home overwrite each other's run_all.json, so each takes its own newest."""
    own = [] if named.host == this_host() else own_plans(folder, named.backend)
    return own[-1] if own else named


def own_plans(folder: RunFolder, backend: str) -> list[Plan]:
    """This host's, oldest first."""
    return [p for p in read_plans(folder) if (p.host, p.backend) == (this_host(), backend)]


def longest_grace(folder: RunFolder, host: str | None = None) -> float:
    """How long any job may take to save, in this folder or on that host's own disk."""
    listed = HostFiles(folder, host).read_listing().get("plans", {}) if host else {}
    plans = [*read_plans(folder), *map(Plan.from_json, listed.values())]
    return max((plan.policy.grace for plan in plans), default=0)
