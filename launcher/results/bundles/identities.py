"""Finding out what would name a study's authors: their users, hosts, folders, accounts and more."""

import contextlib
import json
import os
import pwd
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from ...launch.provenance import git
from ...records.plans import Plan
from ...store.attempts import Attempt, list_attempts
from ...store.code import read_setup
from ...store.folder import RunFolder
from ...store.hosts import HostFiles, known_hosts
from ...store.plans import read_plans
from ...store.processes import this_host

_HOME = re.compile(r"/(?:[\w.-]+/)*?(?:homes?\d*|Users|users)/([^/\s]+)")
_SCHEDULER_SETTINGS = re.compile(
    r"slurm['\"]?[ \t]*[=:][ \t]*(?:\{[^}]*|dict\([^)]*|(?:\n[ \t].*)+)|#SBATCH.*", re.IGNORECASE
)
# After its key, a name is in quotes, or is bare as in YAML or after a flag. Python's is a variable.
_ACCOUNT_KEY = r"(?:account|partition|qos|reservation|nodelist|mail.user|wckey)"
_ACCOUNT = re.compile(
    rf"(?:\b{_ACCOUNT_KEY}(?:['\"]? ?[=:] ?['\"]|: )|(?:--{_ACCOUNT_KEY}|#SBATCH -[Apq])[= ])"
    r"([\w.@,+-]+)"
)
_REMOTE = re.compile(r"(?:\w+://)?(?:[^@/]+@)?([^/:]+)(?::\d+)?[:/]+(.+?)(?:\.git)?/?")


@dataclass
class Identities:
    """What a bundle must not hold. Any of it may also be an ordinary word."""

    names: dict[str, str] = field(default_factory=dict)
    """This has the kind of each name, such as `user` or `host`."""
    folders: dict[str, str] = field(default_factory=dict)
    """This has the kind of each absolute path, which is `project` or `home`."""
    variables: list[tuple[str, str]] = field(default_factory=list)
    """These are the names and values of the variables that jobs were given."""
    packages: set[str] = field(default_factory=set)
    """A variable's value says nothing if it is one of these, as a conda environment's may be."""

    def add(self, kind: str, names: Iterable[str | None]) -> None:
        for name in filter(None, names):
            self.names.setdefault(name.strip(), kind)

    def add_this_machine(self) -> None:
        """Add the user who makes the bundle, and the machine on which they do."""
        self.add("user", map(os.environ.get, ("USER", "LOGNAME")))
        self._add_user(os.getuid())
        self._add_host(this_host())
        self._add_host(os.uname().nodename)
        self.folders.setdefault(os.path.expanduser("~"), "home")

    def add_project(self, directory: str) -> None:
        """Add a project's folder on this machine, and what git knows of it and of its user."""
        self._add_directory(directory)
        self._add_directory(os.path.realpath(directory))
        settings = git(directory, "config", "--get-regexp", r"^(user\.(name|email)|remote\..*url)$")
        for line in (settings or "").splitlines():
            key, _, value = line.partition(" ")
            self.add("name", [value])
            if key == "user.name":
                self.add("name", value.split()[1:][-1:])  # the surname
            elif key == "user.email":
                self.add("host", [value.partition("@")[2]])
            remote = _REMOTE.fullmatch(value)
            if remote and key.startswith("remote.") and "/" in remote[2]:
                self.add("name", [remote[2], remote[2].split("/")[0]])
        self.add("commit", [git(directory, "rev-parse", "HEAD")])

    def add_run_folder(self, folder: RunFolder) -> None:
        """Add all that a run folder's plans, attempts and hosts show of where it has run."""
        with contextlib.suppress(FileNotFoundError):
            self._add_user(os.stat(folder.path).st_uid)
        for plan in _every_plan(folder):
            self._add_plan(plan)
        for name, known in known_hosts(folder).items():
            user, _, host = name.rpartition("@")
            self.add("user", [user])
            for each in (host, known.machine, known.hub):
                self._add_host(each)
            self._add_directory(known.host.directory or "")
            self.add_variables(known.host.env)
        setups = set()
        for job_id, last in sorted(list_attempts(folder).last.items()):
            for attempt in Attempt(folder, job_id, last + 1).earlier():
                claim, outcome = attempt.read_claim(), attempt.read_outcome()
                if claim:
                    self._add_host(claim.host)
                    self.add("commit", [claim.commit])
                setups.add(outcome and outcome.setup)
        for setup in filter(None, (read_setup(folder, each) for each in setups if each)):
            self.packages.update(name.lower() for name in setup.packages)

    def add_variables(self, variables: Mapping[str, str]) -> None:
        self.variables += [pair for pair in variables.items() if pair not in self.variables]

    def add_accounts(self, source: str) -> None:
        """Add the accounts that a file asks a scheduler for, even if no job has used them."""
        for settings in _SCHEDULER_SETTINGS.findall(source):
            self._add_accounts(settings)

    def _add_accounts(self, settings: str) -> None:
        for names in _ACCOUNT.findall(settings):
            self.add("account", names.split(","))

    def _add_plan(self, plan: Plan) -> None:
        self._add_host(plan.host)
        self._add_directory(plan.program.directory)
        self.add_variables(plan.program.env)
        self.add_variables(plan.program.carried_env)
        self._add_accounts(json.dumps(plan.scheduler))

    def _add_directory(self, directory: str) -> None:
        if directory.startswith("/"):
            self.folders.setdefault(directory, "project")
        home = _HOME.match(directory)
        if home:
            self.folders.setdefault(home[0], "home")
            self.add("user", [home[1]])

    def _add_user(self, uid: int) -> None:
        with contextlib.suppress(KeyError):  # a container's user may have no entry
            entry = pwd.getpwuid(uid)
            self.add("user", [entry.pw_name, entry.pw_gecos.partition(",")[0]])

    def _add_host(self, host: str) -> None:
        """Add a host's name, and for one such as gpu1.lab.edu, its first part and its domain."""
        self.add("host", [host])
        first, _, domain = host.partition(".")
        if not first.isdecimal():
            self.add("host", [first, domain if "." in domain else None])


def _every_plan(folder: RunFolder) -> Iterator[Plan]:
    yield from read_plans(folder)
    for name in known_hosts(folder):
        yield from HostFiles(folder, name).read_listing().plans.values()
