"""Plans: what each launch asked for. A plan is written once and never changed."""

import dataclasses
import hashlib
import itertools
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..errors import SweepError
from ..parameters.jobs import SEARCH, Job, Needs, Role, with_job_dir
from ..parameters.metric import Metric, read_metrics
from ..parameters.seeds import seed_keys, without
from ..planning.needs import OPENING, with_folders
from ..planning.settings import Measure, Policy, Resources, Session
from ..tuning.settings import Tuning
from ..tuning.standings import Setup
from . import files
from .files import finite, from_json, json_line, to_json
from .folder import RunFolder

_PLAN_FILE = re.compile(r"([0-9]+-[0-9a-f]+)\.jsonl")
_ARRAY_KEYS = ("slurm", "tasks", "user")


@dataclass(frozen=True)
class Origin:
    """Where a plan's jobs came from."""

    experiment: str
    """The file's path, relative to the jobs' directory."""
    overrides: list[str]
    """Each `--set`, as typed."""
    share: list[int]
    """`-idx` and `-tn`."""
    grid_digest: str
    label_keys: list[str]
    """The parameters by which a pane names a job."""
    good_config_key: str = "task"
    good_config: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By each task's text, for `best` to build on."""
    search: Any = None
    trials: int | None = None
    """This and `search` are the launch's own `--trials` and `--search`."""


@dataclass(frozen=True)
class Program:
    """What its jobs run, less their arguments."""

    directory: str
    command: list[str]
    env: dict[str, str]
    carried_patterns: list[str]
    """A worker drops its own variables that match these, and takes `carried_env` instead."""
    carried_env: dict[str, str]
    snapshot: dict[str, Any] | None = None
    """The fields of a `Snapshot`."""
    own_folder: bool = False
    uses_hydra: bool = False
    wandb_literals: dict[str, list[str]] | None = None
    """None unless jobs get a `wandb.config`. By key, the texts that stand for other values."""
    style: str | Sequence[str] | None = None
    positional: Sequence[str] = ()
    as_typed: Sequence[str] = ()
    """These three make a winner's settings into arguments. This has the texts that are numbers."""


@dataclass(frozen=True)
class JobArray:
    """For a plan that a cluster's scheduler runs."""

    settings: dict[str, Any]
    size: int
    user: int | None


@dataclass(frozen=True)
class Plan:
    """The first line of a plan's file. Each later line is a `PlannedJob`."""

    id: str
    host: str
    created: float
    origin: Origin
    program: Program
    resources: Resources
    policy: Policy
    session: Session
    measure: Measure
    backend: str = "local"
    """The one whose workers run it. A host's share is local on that host."""
    workers: int = 1
    """`parallel`, or fewer where there were too few jobs."""
    withdrawn: list[str] = field(default_factory=list)
    """Jobs that earlier plans may no longer start."""
    array: JobArray | None = None
    tuning: Tuning | None = None
    """With this, the plan grants no attempts. Its workers decide which to make."""
    searches: dict[str, str] = field(default_factory=dict)
    """The id of each search that it has."""
    cards: list[list[str]] = field(default_factory=list)
    """The device, UUID and name of each GPU that the launch found."""
    slots: str | None = None
    """Set where it is for the workers of an earlier launch, whatever their GPUs were."""
    is_urgent: bool = False
    """Its jobs go before those of earlier plans."""
    is_paused: bool = False
    evicts: bool = False
    """Its jobs that are running save and wait, if it is paused or no longer has their GPU."""
    needs: dict[str, str] = field(default_factory=dict)
    """Each upstream stage's run folder, as a path from this one."""
    tmux_session: str | None = None
    """Set where one session serves several stages."""

    @property
    def metric(self) -> Metric:
        """The one that is tuned."""
        return read_metrics(self.measure.metric)[0]

    @property
    def measure_name(self) -> str:
        tuning = self.tuning or Tuning()
        facts = *vars(self.metric).values(), float(tuning.steps or 0), bool(tuning.early_terminate)
        return hashlib.sha256(ascii(facts).encode()).hexdigest()[:8]

    @property
    def search_setup(self) -> Setup:
        assert self.tuning
        number = plan_order(self.id or "0")[0]
        return Setup(self.tuning, self.measure_name, self.metric.minimize, number)

    @property
    def seed_keys(self) -> list[str]:
        return seed_keys(self.measure.seed_key, self.origin.label_keys)

    def group_of(self, job: "Job | PlannedJob") -> str:
        """The same for jobs that differ only in seed."""
        return without(self.seed_keys, job.coordinates)

    def unit(self, job: "Job | PlannedJob") -> str:
        """The id by which a later stage needs it: its own, or its search's."""
        return self.searches.get(job.role.search, job.id) if job.role else job.id

    def changed(self, **changes: Any) -> "Plan":
        """A copy with these fields replaced, whichever group each is in."""
        for name in _GROUPS:
            group = getattr(self, name)
            if own := {key: changes.pop(key) for key in vars(group) if key in changes}:
                changes[name] = dataclasses.replace(group, **own)
        return dataclasses.replace(self, **changes)

    def to_json(self) -> dict[str, Any]:
        """Format 1 has no groups, and its own names for the memory and the array."""
        stored = vars(self).copy()
        for name in _GROUPS:
            stored |= vars(stored.pop(name))
        del stored["min_free_memory"], stored["array"]
        array = vars(self.array).values() if self.array else (None, 0, None)
        stored |= dict(zip(_ARRAY_KEYS, array, strict=True))
        stored |= {"gpus": self.resources.gpu_names, "min_free_mib": self.resources.min_free_mib}
        stored["tuning"] = self.tuning and self.tuning.to_json()
        plain: dict[str, Any] = finite(stored)
        return plain

    @staticmethod
    def from_json(stored: Mapping[str, Any]) -> "Plan":
        fields: dict[str, Any] = {**stored, "min_free_memory": f"{stored.get('min_free_mib', 0)}M"}
        fields |= {name: from_json(group, fields) for name, group in _GROUPS.items()}
        if stored.get("tuning"):
            fields["tuning"] = Tuning.from_json(stored["tuning"])
        if stored.get("slurm") is not None:
            array = JobArray(*(fields[key] for key in _ARRAY_KEYS))
            fields = {"backend": "slurm", **fields, "array": array}
        return from_json(Plan, fields)


_GROUPS: dict[str, Any] = {
    f.name: f.type for f in dataclasses.fields(Plan) if dataclasses.is_dataclass(f.type)
}


@dataclass(frozen=True)
class PlannedJob:
    id: str
    attempt: int | None
    """The one attempt that this plan grants. None if the job was done or live."""
    params: dict[str, Any]
    coordinates: dict[str, Any]
    arguments: list[str]
    position: int = 0
    """In the grid, before the shuffle."""
    array_index: int | None = None
    """Of the array task that is to run it, if the plan has a job array."""
    role: Role | None = None
    needs: Needs | None = None

    def __post_init__(self) -> None:
        if self.role:  # JSON has it as a list
            object.__setattr__(self, "role", Role(*self.role))


def plan_ids(folder: RunFolder) -> list[str]:
    """Oldest first."""
    names = files.names(folder.plans)
    return sorted((m[1] for m in map(_PLAN_FILE.fullmatch, names) if m), key=plan_order)


def plan_order(plan_id: str) -> tuple[int, str]:
    return int(plan_id.partition("-")[0]), plan_id


def new_plan_id(folder: RunFolder) -> str:
    """A count orders plans without trusting clocks; the random part keeps racing launches apart."""
    number = max((plan_order(plan_id)[0] for plan_id in plan_ids(folder)), default=0) + 1
    return f"{number}-{os.urandom(3).hex()}"


def write_plan(folder: RunFolder, plan: Plan, jobs: Iterable[PlannedJob]) -> None:
    lines = map(json_line, itertools.chain([plan.to_json()], map(to_json, jobs)))
    files.replace(_path(folder, plan.id), lines, durable=True)


def discard_plan(folder: RunFolder, plan_id: str) -> None:
    """Only for a plan that no worker has been started on."""
    os.unlink(_path(folder, plan_id))


def read_plan(folder: RunFolder, plan_id: str) -> Plan:
    path = _path(folder, plan_id)
    try:
        with open(path, "rb") as file:
            return Plan.from_json(json.loads(file.readline()))
    except FileNotFoundError:
        raise SweepError(f"{path} is gone. Launch the experiment again.") from None
    except (ValueError, TypeError, AttributeError, KeyError, IsADirectoryError):
        raise SweepError(f"{path} is damaged. Launch the experiment again.") from None


def read_plans(folder: RunFolder, ids: Iterable[str] | None = None) -> list[Plan]:
    """Oldest first. A damaged one is passed over: what is done is recorded elsewhere."""
    plans = []
    for plan_id in plan_ids(folder) if ids is None else ids:
        try:
            plans.append(read_plan(folder, plan_id))
        except SweepError:
            folder.damaged.add(_path(folder, plan_id))
    return plans


def read_jobs(folder: RunFolder, plan_id: str) -> Iterator[PlannedJob]:
    """One at a time, so that a worker starts at once however long its plan is."""
    path = _path(folder, plan_id)
    with open(path, "rb") as file:
        for line in itertools.islice(file, 1, None):
            try:
                yield from_json(PlannedJob, json.loads(line.decode()))
            except (ValueError, TypeError, AttributeError):
                folder.damaged.add(path)


def _path(folder: RunFolder, plan_id: str) -> str:
    return f"{folder.plans}/{plan_id}.jsonl"


def session_name(folder: RunFolder, plan_id: str) -> str:
    """For tmux or a scheduler, which mishandle most punctuation. The id makes it unique."""
    stem = re.sub(r"[^A-Za-z0-9_-]+", "_", folder.name).strip("_-")[:40] or "sweep"
    return f"{stem}-{plan_id}"


def tmux_session(folder: RunFolder, plan: Plan) -> str:
    return plan.tmux_session or session_name(folder, plan.id)


def needed_folders(path: str, places: Mapping[str, str], needs: Needs) -> dict[str, list[str]]:
    """From a run folder's path. A search has none until it has a winner."""
    stages = ((name, os.path.normpath(os.path.join(path, places[name]))) for name in needs)
    return {
        name: [f"{stage}/{job_id}" for job_id in needs[name] if not job_id.startswith(SEARCH)]
        for name, stage in stages
    }


def with_needed(
    command: list[str], path: str, places: Mapping[str, str], needs: Needs | None
) -> list[str]:
    if needs and any(OPENING in word for word in command):
        return with_folders(command, needed_folders(path, places, needs))
    return command


def command_of(
    folder: RunFolder, plan: Plan, job: PlannedJob, job_dir: str | None = None
) -> list[str]:
    program = with_needed(plan.program.command, folder.path, plan.needs, job.needs)
    return with_job_dir([*program, *job.arguments], job_dir or folder.job_dir(job.id))
