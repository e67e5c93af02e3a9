"""What a run folder remembers of each host: how to reach it, its last listing, and its orders."""

import contextlib
import dataclasses
import os
from dataclasses import dataclass
from typing import Any, Literal

from ..errors import SweepError
from ..planning.hosts import Host
from . import files
from .files import from_json, json_line
from .folder import RunFolder
from .plans import plan_order

SENT = "0-sent"
"""In a listing, the id of a plan that was sent to the host and has not been confirmed."""

Action = Literal["stop", "stop-after", "hand-over", "void"]


@dataclass(frozen=True)
class Order:
    action: Action
    jobs: list[str]
    through_plan: int
    """It may arrive late, and must then leave alone what has been launched since."""


@dataclass(frozen=True)
class KnownHost:
    host: Host
    """With its directory filled in."""
    machine: str
    """Its own hostname, as plans and claims have it."""
    shared: bool
    """Whether it works in this very run folder."""
    hub: str
    """The machine that reached it."""
    rsync: str | None = None
    """Its path there, which may be only on the PATH that we give the agent."""

    @property
    def name(self) -> str:
        return self.host.name


def known_hosts(folder: RunFolder) -> dict[str, KnownHost]:
    known = {}
    for name in sorted(files.names(folder.hosts)):
        with contextlib.suppress(KeyError, TypeError, NotADirectoryError, SweepError):
            record = files.read_record(f"{folder.hosts}/{name}/host.json") or {}
            host = from_json(Host, {**record["host"], "name": name})
            known[name] = from_json(KnownHost, {**record, "host": host})
    return known


class HostFiles:
    """Each fact has a file of its own, so that two commands at once lose nothing."""

    def __init__(self, folder: RunFolder, name: str) -> None:
        self._path = f"{folder.hosts}/{name}"

    def remember(self, known: KnownHost) -> None:
        os.makedirs(self._path, exist_ok=True)
        self._write("host", dataclasses.asdict(known), durable=True)

    def read_listing(self) -> dict[str, Any]:
        return self._read("report")

    def write_listing(self, listing: dict[str, Any], durable: bool = False) -> None:
        self._write("report", listing, durable)

    def read_contact(self) -> dict[str, Any]:
        """`seen`, when it last answered; `trouble`, why it has not since; and `attended`."""
        return self._read("contact")

    def write_contact(self, **facts: Any) -> None:
        self._write("contact", self.read_contact() | facts)

    def add_order(self, action: Action, jobs: list[str]) -> None:
        """Keep an order for the next contact. It covers only the plans that the host listed."""
        plans = self.read_listing().get("plans", {})
        through_plan = max((plan_order(plan)[0] for plan in plans), default=0) + (SENT in plans)
        order = Order(action, jobs, through_plan)
        self._write(f"order-{os.urandom(8).hex()}", vars(order), durable=True)

    def orders(self) -> dict[str, Order]:
        names = (name[:-5] for name in files.names(self._path) if name.startswith("order-"))
        return {name: from_json(Order, record) for name in names if (record := self._read(name))}

    def remove_order(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(f"{self._path}/{name}.json")

    def _read(self, name: str) -> dict[str, Any]:
        return files.read_record(f"{self._path}/{name}.json") or {}

    def _write(self, name: str, record: dict[str, Any], durable: bool = False) -> None:
        files.replace(f"{self._path}/{name}.json", [json_line(record)], durable)


def host_troubles(folder: RunFolder) -> dict[str, str]:
    """Why each host that has stopped answering has."""
    contacts = {name: HostFiles(folder, name).read_contact() for name in known_hosts(folder)}
    return {name: facts["trouble"] for name, facts in contacts.items() if facts.get("trouble")}
