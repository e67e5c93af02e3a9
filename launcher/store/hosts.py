"""The files that a run folder keeps for each host: its settings, its listing, and its orders."""

import contextlib
import os
from dataclasses import dataclass, field, replace

from ..errors import SweepError
from ..records.hosts import SENT, Action, Contact, KnownHost, Order
from ..records.plans import Plan, plan_order
from . import files, migrations
from .encoding import Json, read_record, write_record
from .folder import RunFolder
from .plans import read_plans
from .processes import this_host
from .variables import Variables, read_private, split_variables, with_variables


@dataclass(frozen=True)
class StoredListing:
    """A host's listing, whose jobs `state/listings.py` gives their types."""

    plans: dict[str, Plan] = field(default_factory=dict)
    jobs: list[Json] = field(default_factory=list)


class HostFiles:
    """One host's files. Each fact has its own, so that two commands at once lose nothing."""

    def __init__(self, folder: RunFolder, name: str) -> None:
        self._name = name
        self._folder = folder
        self._path = f"{folder.hosts}/{name}"

    def remember(self, known: KnownHost) -> None:
        os.makedirs(self._path, exist_ok=True)
        write_record(self._file("env"), known.host.env, durable=True, private=True)
        public = replace(known, host=replace(known.host, env={}))
        write_record(self._file("host"), public, durable=True)

    def recall(self) -> KnownHost | None:
        """Return what `remember` stored. Other users get it without the host's variables."""
        known = read_record(self._file("host"), KnownHost)
        if known is None:
            return None
        env = read_private(self._file("env"), dict[str, str]) or known.host.env
        directory = known.host.directory
        if known.shared and directory == known.hub_project and self._has_moved_from(directory):
            directory = self._folder.project
        try:
            host = replace(known.host, name=self._name, env=env, directory=directory)
            return replace(known, host=host)
        except SweepError:  # this folder is not named after a host
            return None

    def original_project(self) -> str | None:
        """Return the project that owns the jobs on the host's own disk, if ours is a copy of it.

        A copy may read those jobs. It must not stop or replace them, or the code that they run.
        """
        known = self._with_own_disk()
        if known is None or not self._is_copy(known):
            return None
        return known.hub_project

    def follow_move(self) -> None:
        """Record that the host's jobs are this project's, if the one that launched them is gone."""
        known, project = self._with_own_disk(), self._folder.project
        if known and known.hub_project != project and not self._is_copy(known):
            write_record(self._file("host"), replace(known, hub_project=project), durable=True)

    def _with_own_disk(self) -> KnownHost | None:
        """Return the host's record, if it has its own disk and was reached from this machine."""
        known = read_record(self._file("host"), KnownHost)
        if known is None or known.shared or known.hub != this_host():
            return None
        return known

    def _is_copy(self, known: KnownHost) -> bool:
        """Say whether the project that launched on the host is another, and still knows of it."""
        if not known.hub_project:
            return False
        original = f"{known.hub_project}/runs/{self._folder.name}"
        return self._folder.is_copy_of(original) and os.path.isdir(f"{original}/hosts/{self._name}")

    def read_listing(self) -> StoredListing:
        """Return the host's last word on its jobs. Only a host with its own disk has one."""
        listing = read_record(self._file("report"), StoredListing, migrations.listing)
        if listing is None:
            return StoredListing()
        private = read_private(self._file("variables"), dict[str, Variables | None]) or {}
        plans = {key: with_variables(plan, private.get(key)) for key, plan in listing.plans.items()}
        return StoredListing(plans, listing.jobs)

    def write_listing(self, listing: StoredListing, durable: bool = False) -> None:
        public = {}
        private = {}
        for plan_id, plan in listing.plans.items():
            public[plan_id], private[plan_id] = split_variables(plan)
        write_record(self._file("variables"), private, durable, private=True)
        write_record(self._file("report"), StoredListing(public, listing.jobs), durable)

    def read_contact(self) -> Contact:
        return read_record(self._file("contact"), Contact) or Contact()

    def write_contact(self, contact: Contact) -> None:
        write_record(self._file("contact"), contact)

    def note_trouble(self, trouble: str) -> None:
        """Record why the host did not answer."""
        self.write_contact(replace(self.read_contact(), trouble=trouble))

    def add_order(self, action: Action, jobs: list[str]) -> None:
        """Keep an order for the next contact. It covers only the plans that the host listed."""
        plans = self.read_listing().plans
        through_plan = max((plan_order(plan_id)[0] for plan_id in plans), default=0)
        if SENT in plans:  # which will have the next number there
            through_plan += 1
        path = self._file(f"order-{os.urandom(8).hex()}")
        write_record(path, Order(action, jobs, through_plan), durable=True)

    def orders(self) -> dict[str, Order]:
        """Return the orders that the host has yet to get, by their names."""
        orders = {}
        for file in files.names(self._path):
            if file.startswith("order-"):
                order = read_record(f"{self._path}/{file}", Order)
                if order:
                    orders[file.removesuffix(".json")] = order
        return orders

    def jobs_ordered(self, action: Action) -> set[str]:
        """Return the jobs that the host has yet to be told to do this to."""
        orders = self.orders().values()
        return {job_id for order in orders if order.action == action for job_id in order.jobs}

    def remove_order(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self._file(name))

    def _has_moved_from(self, project: str | None) -> bool:
        """Say whether this run folder has been moved or copied from that project."""
        sweep = self._folder.name
        try:
            return not os.path.samefile(f"{project}/runs/{sweep}/hosts/{self._name}", self._path)
        except OSError:
            return True

    def _file(self, name: str) -> str:
        return f"{self._path}/{name}.json"


def known_hosts(folder: RunFolder) -> dict[str, KnownHost]:
    hosts = (HostFiles(folder, name).recall() for name in sorted(files.names(folder.hosts)))
    return {known.name: known for known in hosts if known}


def host_troubles(folder: RunFolder) -> dict[str, str]:
    """Return the reason for each host that has stopped answering."""
    troubles = {}
    for name in known_hosts(folder):
        trouble = HostFiles(folder, name).read_contact().trouble
        if trouble:
            troubles[name] = trouble
    return troubles


def longest_grace(folder: RunFolder, host: str | None = None) -> float:
    """Return how long any job may take to save, in this folder or on that host's own disk."""
    plans = read_plans(folder)
    if host:
        plans += HostFiles(folder, host).read_listing().plans.values()
    return max((plan.policy.grace for plan in plans), default=0)
