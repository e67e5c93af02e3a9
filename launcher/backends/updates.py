"""Bringing a run folder up to date with the hosts and the Slurm arrays that it knows of."""

import os
import time
from collections.abc import Callable, Sequence

from ..errors import ActionFailed
from ..state.folder import RunFolder
from ..state.hosts import HostFiles, known_hosts
from ..state.status import JobStatus
from ..text import duration

_FIRST_GAP, LONGEST_GAP = 2.0, 30.0


def update(folder: RunFolder, ssh: bool = True, slurm: bool = True) -> list[str]:
    """Returns a sentence for each that could not be asked."""
    troubles = []
    if slurm and os.path.isdir(folder.slurm):
        from .slurm.arrays import ask_slurm

        try:
            ask_slurm(folder)
        except ActionFailed as error:
            troubles.append(f"Slurm's last known word is used. {' '.join(str(error).split())}")
    if ssh and os.path.isdir(folder.hosts):
        from .ssh.contact import ask_hosts, reachable_from_here

        ask_hosts(folder, reachable_from_here(folder))
        for name, trouble in host_troubles(folder).items():
            seen = HostFiles(folder, name).read_contact().get("seen", time.time())
            age = duration(max(0, time.time() - seen))
            troubles.append(f"{name}: {trouble.rstrip('.')}. It last answered {age} ago.")
    return troubles


def host_troubles(folder: RunFolder) -> dict[str, str]:
    contacts = {name: HostFiles(folder, name).read_contact() for name in known_hosts(folder)}
    return {name: facts["trouble"] for name, facts in contacts.items() if facts.get("trouble")}


def pull_outputs(
    folder: RunFolder, statuses: Sequence[JobStatus], checkpoints: bool = False
) -> dict[str, int | ActionFailed]:
    """From each host that has just answered: how many jobs' folders came, or why none did."""
    wanted = {status.host for status in statuses if status.is_reported}
    if not wanted:
        return {}
    from .ssh.connection import on_each
    from .ssh.copying import pull

    wanted -= host_troubles(folder).keys()
    hosts = [known for name, known in known_hosts(folder).items() if name in wanted]
    results = on_each(lambda known: pull(folder, known, statuses, checkpoints), hosts)
    return {known.name: result for known, result in zip(hosts, results, strict=True)}


class Poller:
    """For a loop: it asks ever less often, down to once in `longest_gap` seconds."""

    def __init__(
        self,
        folder: RunFolder,
        ssh: bool = True,
        longest_gap: float = LONGEST_GAP,
        warn: Callable[[str], None] = lambda _: None,
    ) -> None:
        self._folder, self._ssh, self._longest_gap = folder, ssh, longest_gap
        self._warn = warn
        self._gap, self._due = _FIRST_GAP, 0.0
        self.troubles: list[str] = []

    def poll(self) -> bool:
        """Whether it was time to ask."""
        if time.monotonic() < self._due:
            return False
        before, self.troubles = self.troubles, update(self._folder, self._ssh)
        for trouble in self.troubles if len(self.troubles) > len(before) else ():
            self._warn(trouble)
        self._due = time.monotonic() + self._gap
        self._gap = min(1.5 * self._gap, self._longest_gap)
        return True
