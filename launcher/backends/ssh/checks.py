"""The first look at the hosts of a launch or a pull, which changes nothing on them."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from ...errors import SweepError
from ...planning.hosts import Host
from ...records.hosts import KnownHost
from ...store.folder import RunFolder
from ...store.hosts import HostFiles, known_hosts
from ...store.processes import this_host
from ...store.upgrading import prepare_folder
from ..protocol import HostCheck
from .connection import HostFailed, on_each
from .contact import Answer, contact, exchange, keep, reachable_from_here
from .messages import AskState, HostAction, HostReply


@dataclass(frozen=True)
class Checked:
    """A host, and what it said. It has no `answer` if it could not be asked."""

    host: Host
    answer: Answer | None = None
    problems: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.host.name

    @property
    def reply(self) -> HostReply:
        assert self.answer
        return self.answer.reply

    @property
    def summary(self) -> HostCheck:
        if self.answer is None:
            return HostCheck(self.name, self.problems, None, None, None, None)
        reply = self.reply
        return HostCheck(
            name=self.name,
            problems=self.problems,
            slots=reply.findings.slots,
            shares_disk=reply.shared,
            gpus=reply.findings.gpus,
            directory=reply.directory,
        )

    @property
    def known(self) -> KnownHost:
        reply = self.reply
        host = replace(self.host, directory=reply.directory)
        return KnownHost(host, reply.machine, reply.shared, this_host(), reply.rsync)


def with_defaults(folder: RunFolder, hosts: Sequence[Host]) -> list[Host]:
    """Fill in each host's directory. A host that is given by name alone keeps its last settings."""
    known = known_hosts(folder)
    filled = []
    for host in hosts:
        if host.name in known and host == Host(host.name):
            host = known[host.name].host
        filled.append(replace(host, directory=host.directory or folder.project))
    return filled


def check_hosts(
    folder: RunFolder,
    hosts: Sequence[Host],
    action_for: Callable[[Host], HostAction],
    extra_seconds: float = 0,
) -> list[Checked]:
    """Ask each of these hosts for its action, and meanwhile the sweep's others for their state."""
    named = {host.name for host in hosts}
    others = [known for known in reachable_from_here(folder) if known.name not in named]
    with _token(folder) as token:

        def ask_one(target: Host | KnownHost) -> Answer:
            if isinstance(target, KnownHost):
                return Answer(contact(folder, target, AskState()), [])
            return exchange(folder, target, action_for(target), extra_seconds, token=token)

        targets: list[Host | KnownHost] = [*hosts, *others]
        answers = on_each(ask_one, targets)
    checked = []
    for host, answer in zip(hosts, answers, strict=False):
        if isinstance(answer, HostFailed):
            checked.append(Checked(host, problems=[str(answer)]))
        else:
            checked.append(Checked(host, answer, answer.reply.findings.problems))
    return checked


def remember(folder: RunFolder, checked: Sequence[Checked], is_synced: bool | None = None) -> None:
    """Store how to reach these hosts, and what they said. A launch also says whether it syncs."""
    before = known_hosts(folder)
    for host in checked:
        if host.answer and host.name in before:
            _refuse_new_directory(folder, before[host.name], host.reply.directory)
    prepare_folder(folder)
    for host in checked:
        host_files = HostFiles(folder, host.name)
        if host.answer:
            syncs = is_synced
            if syncs is None:
                syncs = host.name in before and before[host.name].is_synced
            owner = host_files.original_project() or folder.project
            host_files.remember(replace(host.known, hub_project=owner, is_synced=syncs))
            keep(folder, host.name, host.answer)
        elif host.name in before:
            host_files.note_trouble(host.problems[0])


def refuse_in_a_copy(folder: RunFolder, names: Iterable[str]) -> None:
    """Raise SweepError if one of these hosts works for the project that this one is a copy of."""
    for name in names:
        original = HostFiles(folder, name).original_project()
        if original:
            raise SweepError(
                f"this project is a copy of {original}, and the jobs and code on {name} are that "
                f"project's. Run this there, or remove it if this copy replaces it. To start anew "
                f"on {name}, delete {folder.hosts}/{name} and give it another directory."
            )


def _refuse_new_directory(folder: RunFolder, known: KnownHost, directory: str) -> None:
    if known.host.directory != directory and HostFiles(folder, known.name).read_listing().jobs:
        raise SweepError(
            f"{known.name} has this sweep's jobs in {known.host.directory}. Keep that "
            f"directory, or delete {folder.hosts}/{known.name} to forget them."
        )


@contextlib.contextmanager
def _token(folder: RunFolder) -> Iterator[str]:
    """Make a file that only a host with the same disk can see, and yield its name."""
    runs = os.path.dirname(folder.path)
    name = f".{os.urandom(8).hex()}.tmp"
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
