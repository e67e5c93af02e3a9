"""The first look at the hosts of a launch or a pull, which changes nothing on them."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...errors import SweepError
from ...planning.hosts import Host
from ...store.folder import RunFolder
from ...store.hosts import HostFiles, KnownHost, known_hosts
from ...store.processes import this_host
from ..protocol import HostCheck
from .connection import HostFailed, on_each
from .contact import contact, exchange, keep, reachable_from_here


@dataclass(frozen=True)
class Checked:
    host: Host
    reply: dict[str, Any] = field(default_factory=dict)
    """Empty if it did not answer."""
    problems: list[str] = field(default_factory=list)

    @property
    def summary(self) -> HostCheck:
        facts = map(self.reply.get, ("slots", "shared", "gpus", "directory"))
        return HostCheck(self.host.name, self.problems, *facts)

    @property
    def known(self) -> KnownHost:
        host = dataclasses.replace(self.host, directory=self.reply["directory"])
        return KnownHost(
            host, self.reply["machine"], self.reply["shared"], this_host(), self.reply.get("rsync")
        )


def with_defaults(folder: RunFolder, hosts: Sequence[Host]) -> list[Host]:
    """Fill in each directory. A host given by name alone gets the settings it had before."""
    known = known_hosts(folder)
    directory = os.path.dirname(os.path.dirname(folder.path))
    filled = []
    for host in hosts:
        if host.name in known and host == Host(host.name):
            host = known[host.name].host
        filled.append(dataclasses.replace(host, directory=host.directory or directory))
    return filled


def check_hosts(
    folder: RunFolder,
    hosts: Sequence[Host],
    action: str,
    details: Callable[[Host], dict[str, Any]] = lambda _: {},
) -> list[Checked]:
    """Ask each host for `action`, and meanwhile the sweep's other hosts for their state."""
    named = {host.name for host in hosts}
    others = [known for known in reachable_from_here(folder) if known.name not in named]
    with _token(folder) as token:

        def look(target: Host | KnownHost) -> dict[str, Any]:
            if isinstance(target, KnownHost):
                return contact(folder, target, "state")
            return exchange(folder, target, action, token=token, **details(target))

        targets: list[Host | KnownHost] = [*hosts, *others]
        replies = on_each(look, targets)
    return [
        Checked(host, problems=[str(reply)])
        if isinstance(reply, HostFailed)
        else Checked(host, reply, reply.get("problems", []))
        for host, reply in zip(hosts, replies, strict=False)
    ]


def remember(folder: RunFolder, checked: Sequence[Checked]) -> None:
    known = known_hosts(folder)
    for one in checked:
        name, host_files = one.host.name, HostFiles(folder, one.host.name)
        moved = one.reply and name in known and known[name].host.directory != one.reply["directory"]
        if moved and host_files.read_listing().get("jobs"):
            raise SweepError(
                f"{name} has this sweep's jobs in {known[name].host.directory}. Keep that "
                f"directory, or delete {folder.hosts}/{name} to forget them."
            )
    folder.create()
    for one in checked:
        if one.reply:
            HostFiles(folder, one.host.name).remember(one.known)
            keep(folder, one.host.name, one.reply)
        elif one.host.name in known:
            HostFiles(folder, one.host.name).write_contact(trouble=one.problems[0])


@contextlib.contextmanager
def _token(folder: RunFolder) -> Iterator[str]:
    """A file that only a host with the same disk can see."""
    runs, name = os.path.dirname(folder.path), f".{os.urandom(8).hex()}.tmp"
    is_new = not os.path.isdir(runs)
    os.makedirs(runs, exist_ok=True)
    open(f"{runs}/{name}", "x").close()
    try:
        yield name
    finally:
        os.unlink(f"{runs}/{name}")
        if is_new:
            with contextlib.suppress(OSError):
                os.rmdir(runs)
