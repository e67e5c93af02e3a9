"""Talking to known hosts. Every request delivers pending orders, and brings back the state."""

import time
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from ...planning.hosts import Host
from ...records.hosts import Contact, KnownHost
from ...state.listings import from_listing, listed_statuses, to_listing
from ...state.states import JobStatus
from ...store.code import write_version
from ...store.folder import RunFolder
from ...store.hosts import HostFiles, StoredListing, known_hosts, longest_grace
from ...store.processes import this_host
from . import connection
from .connection import HostFailed, on_each
from .messages import AskCheck, AskLaunch, AskState, HostAction, HostReply, HostRequest

_ENDING_SECONDS = 30  # beyond the grace period


class Answer(NamedTuple):
    reply: HostReply
    obeyed: list[str]
    """These are the names of the orders that went with the request."""


def contact(
    folder: RunFolder,
    known: KnownHost,
    action: HostAction,
    extra_seconds: float = 0,
    waits: bool = False,
) -> HostReply:
    """Ask a known host, and store what it says of itself."""
    try:
        answer = exchange(folder, known.host, action, extra_seconds, waits, known.shared)
    except HostFailed as failure:
        if isinstance(action, AskState):
            HostFiles(folder, known.name).note_trouble(str(failure))
        raise
    keep(folder, known.name, answer)
    return answer.reply


def exchange(
    folder: RunFolder,
    host: Host,
    action: HostAction,
    extra_seconds: float = 0,
    waits: bool = False,
    shared: bool = False,
    token: str | None = None,
) -> Answer:
    """Send a request with any pending orders, and return the answer for `keep` to store.

    A request that starts something always waits for the jobs that those orders stop.
    """
    waits = waits or isinstance(action, AskCheck | AskLaunch)
    host_files = HostFiles(folder, host.name)
    orders = host_files.orders()
    if host_files.original_project():  # its jobs are not ours to change
        orders = {}
    if waits and any(order.action in ("stop", "hand-over") for order in orders.values()):
        extra_seconds += longest_grace(folder, host.name) + _ENDING_SECONDS
    request = HostRequest(
        protocol=connection.PROTOCOL,
        action=action,
        directory=host.directory or "",
        sweep=folder.name,
        orders=list(orders.values()),
        waits=waits,
        shared=shared,
        token=token,
    )
    return Answer(connection.ask(host, request, extra_seconds), list(orders))


def keep(folder: RunFolder, name: str, answer: Answer) -> None:
    """Store a host's answer, and forget the orders that it has obeyed."""
    host_files = HostFiles(folder, name)
    reply = answer.reply
    for version_id, version in reply.versions.items():
        if version_id.isalnum():
            write_version(folder, version_id, version)
    if reply.listing is not None:
        # A done job stays done, even after the host's scratch disk has been wiped.
        void = host_files.jobs_ordered("void")
        before = listed_statuses(folder, name)
        done = [_as_deleted(s) for s in before if s.is_done and s.job.id not in void]
        host_files.write_listing(merged_listing(done, from_listing(reply.listing, name)))
        host_files.follow_move()
    for order in answer.obeyed:
        host_files.remove_order(order)
    host_files.write_contact(Contact(time.time(), None, reply.attended, reply.reasons))


def _as_deleted(status: JobStatus) -> JobStatus:
    return status._replace(last=msgspec.structs.replace(status.last, is_deleted=True))


def merged_listing(old: Iterable[JobStatus], new: Iterable[JobStatus]) -> StoredListing:
    return to_listing({status.job.id: status for status in (*old, *new)}.values())


def reachable_from_here(folder: RunFolder) -> list[KnownHost]:
    """Return the hosts to ask. One that shares the folder is asked only by its own hub."""
    hosts = known_hosts(folder).values()
    return [known for known in hosts if not known.shared or known.hub == this_host()]


def ask_hosts(
    folder: RunFolder, hosts: Iterable[KnownHost], waits: bool = False
) -> dict[str, HostReply | HostFailed]:
    """Ask these hosts for their state, all at once."""
    hosts = list(hosts)
    replies = on_each(lambda known: contact(folder, known, AskState(), waits=waits), hosts)
    return {known.name: reply for known, reply in zip(hosts, replies, strict=True)}
