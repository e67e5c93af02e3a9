"""Plans: what each launch asked for. A plan is written once and never changed."""

import itertools
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..errors import SweepError
from . import files
from .folder import RunFolder
from .records import from_json, json_line

_PLAN_FILE = re.compile(r"([0-9]+-[0-9a-f]+)\.jsonl")


@dataclass(frozen=True)
class Plan:
    """The first line of a plan's file. Each later line is a `PlannedJob`."""

    id: str
    host: str
    created: float
    experiment: str
    """The file's path, relative to `directory`."""
    overrides: list[str]
    """Each `--set`, as typed."""
    share: list[int]
    """`-idx` and `-tn`."""
    grid_digest: str
    withdrawn: list[str]
    """Jobs that earlier plans may no longer start."""

    directory: str
    command: list[str]
    env: dict[str, str]
    carried_patterns: list[str]
    """A worker drops its own variables that match these, and takes `carried_env` instead."""
    carried_env: dict[str, str]
    workers: int
    gpus: list[str] | None
    jobs_per_gpu: int | None
    layout: str
    panes_per_window: int
    label_keys: list[str]
    """The parameters by which a pane names a job."""

    monitors: list[str] = field(default_factory=list)
    windows: dict[str, list[str]] = field(default_factory=dict)
    window_names: list[str] = field(default_factory=list)
    parallel: int | None = None
    """As asked for. `workers` is lower where there were too few jobs."""
    gpus_per_job: int = 1
    min_free_mib: int = 0
    pack: int = 1
    retries: int = 0
    retry_backoff: float = 30
    timeout: float | None = None
    max_failures: int | None = None
    pause: float = 0
    grace: float = 30
    on_finish: str | None = None
    snapshot: dict[str, Any] | None = None
    """The fields of a `Snapshot`."""
    good_config_key: str = "task"
    good_config: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By each task's text, for `best` to build on."""
    slurm: dict[str, Any] | None = None
    """If a job array runs it: the sweep's `slurm` settings."""
    tasks: int = 0
    """The size of that array."""
    user: int | None = None
    """Whose array it is."""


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
    task: int | None = None
    """The array task that is to run it, under Slurm."""

    @property
    def group(self) -> str:
        """The same for jobs that differ only in seed."""
        return seed_group(self.coordinates)


def seed_group(coordinates: Mapping[str, Any]) -> str:
    return repr(sorted(item for item in coordinates.items() if item[0] != "seed"))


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
    lines = (json_line(vars(record)) for record in itertools.chain([plan], jobs))
    files.replace(_path(folder, plan.id), lines, durable=True)


def discard_plan(folder: RunFolder, plan_id: str) -> None:
    """Only for a plan that no worker has been started on."""
    os.unlink(_path(folder, plan_id))


def read_plan(folder: RunFolder, plan_id: str) -> Plan:
    path = _path(folder, plan_id)
    try:
        with open(path, "rb") as file:
            return from_json(Plan, json.loads(file.readline()))
    except FileNotFoundError:
        raise SweepError(f"{path} is gone. Launch the experiment again.") from None
    except (ValueError, TypeError, AttributeError, IsADirectoryError):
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
