"""Plans: what each launch asked for. A plan is written once and never changed."""

import itertools
import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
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


@dataclass(frozen=True)
class PlannedJob:
    id: str
    attempt: int | None
    """The one attempt that this plan grants. None if the job was done or live."""
    params: dict[str, Any]
    coordinates: dict[str, Any]
    arguments: list[str]


def plan_ids(folder: RunFolder) -> list[str]:
    """Oldest first."""
    names = os.listdir(folder.plans) if folder.exists() else []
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


def read_plan(folder: RunFolder, plan_id: str) -> Plan:
    path = _path(folder, plan_id)
    try:
        with open(path, "rb") as file:
            return from_json(Plan, json.loads(file.readline()))
    except FileNotFoundError:
        raise SweepError(f"{path} is gone. Launch the experiment again.") from None
    except (ValueError, TypeError, AttributeError):
        raise _damaged(path) from None


def read_plans(folder: RunFolder) -> list[Plan]:
    return [read_plan(folder, plan_id) for plan_id in plan_ids(folder)]


class Withdrawals:
    """The jobs that later launches have withdrawn from a plan. Each plan is read once."""

    def __init__(self, folder: RunFolder, plan_id: str) -> None:
        self._folder = folder
        self._order = plan_order(plan_id)
        self._seen: set[str] = set()
        self._jobs: set[str] = set()

    def now(self) -> set[str]:
        for plan_id in plan_ids(self._folder):
            if plan_id not in self._seen and plan_order(plan_id) > self._order:
                self._jobs.update(read_plan(self._folder, plan_id).withdrawn)
            self._seen.add(plan_id)
        return self._jobs


def read_jobs(folder: RunFolder, plan_id: str) -> Iterator[PlannedJob]:
    """One at a time, so that a worker starts at once however long its plan is."""
    path = _path(folder, plan_id)
    with open(path, "rb") as file:
        for line in itertools.islice(file, 1, None):
            try:
                yield from_json(PlannedJob, json.loads(line))
            except (ValueError, TypeError, AttributeError):
                raise _damaged(path) from None


def _path(folder: RunFolder, plan_id: str) -> str:
    return f"{folder.plans}/{plan_id}.jsonl"


def _damaged(path: str) -> SweepError:
    return SweepError(
        f"{path} is damaged. Move it away and launch again: finished jobs are recorded elsewhere."
    )
