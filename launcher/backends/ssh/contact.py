"""Talking to known hosts. Every request delivers pending orders, and brings back the state."""

import time
from collections.abc import Iterable, Mapping
from typing import Any

from ...planning.hosts import Host
from ...state.settings import longest_grace
from ...store.folder import RunFolder
from ...store.hosts import HostFiles, KnownHost, known_hosts
from ...store.processes import this_host
from .connection import HostFailed, ask, on_each

_ENDING_SECONDS = 30  # beyond the grace period


def contact(
    folder: RunFolder, known: KnownHost, action: str, extra_seconds: float = 0, **details: Any
) -> dict[str, Any]:
    try:
        reply = exchange(folder, known.host, action, extra_seconds, shared=known.shared, **details)
    except HostFailed as failure:
        if action == "state":
            HostFiles(folder, known.name).write_contact(trouble=str(failure))
        raise
    keep(folder, known.name, reply)
    return reply


def exchange(
    folder: RunFolder, host: Host, action: str, extra_seconds: float = 0, **details: Any
) -> dict[str, Any]:
    """Send a request with any pending orders, and return the reply for `keep` to store.

    Only a request that starts something waits for the jobs that those orders stop.
    """
    waits = details.pop("waits", action not in ("state", "attach"))
    orders = HostFiles(folder, host.name).orders()
    if waits and any(order.action in ("stop", "hand-over") for order in orders.values()):
        extra_seconds += longest_grace(folder, host.name) + _ENDING_SECONDS
    request = {
        "action": action,
        "directory": host.directory,
        "sweep": folder.name,
        "waits": waits,
        "orders": [vars(order) for order in orders.values()],
        **details,
    }
    return {**ask(host, request, extra_seconds), "obeyed": list(orders)}


def keep(folder: RunFolder, name: str, reply: Mapping[str, Any]) -> None:
    host_files = HostFiles(folder, name)
    if "report" in reply:
        old = host_files.read_listing()
        # A done job stays done, even after the host's scratch disk has been wiped.
        void = {j for o in host_files.orders().values() if o.action == "void" for j in o.jobs}
        done = [
            e for e in old.get("jobs", ()) if e["state"] == "done" and e["job"]["id"] not in void
        ]
        host_files.write_listing(merged_listing({**old, "jobs": done}, reply["report"]))
    for order in reply["obeyed"]:
        host_files.remove_order(order)
    facts = {"attended": reply["attended"], "reasons": reply.get("reasons", [])}
    host_files.write_contact(seen=time.time(), trouble=None, **facts)


def merged_listing(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    jobs = {entry["job"]["id"]: entry for entry in (*old.get("jobs", ()), *new["jobs"])}
    used = {entry[key] for entry in jobs.values() for key in ("plan", "granted_by")}
    plans = {
        key: plan for key, plan in (old.get("plans", {}) | new["plans"]).items() if key in used
    }
    return {"plans": plans, "jobs": list(jobs.values())}


def reachable_from_here(folder: RunFolder) -> list[KnownHost]:
    """The hosts to ask. Those that share the folder are asked only by the machine that launched."""
    hosts = known_hosts(folder).values()
    return [known for known in hosts if not known.shared or known.hub == this_host()]


def ask_hosts(
    folder: RunFolder, hosts: Iterable[KnownHost], waits: bool = False
) -> dict[str, dict[str, Any] | HostFailed]:
    hosts = list(hosts)
    replies = on_each(lambda known: contact(folder, known, "state", waits=waits), hosts)
    return {known.name: reply for known, reply in zip(hosts, replies, strict=True)}
