"""The files of plans. A plan's first line has its settings, and each later line has a job."""

import contextlib
import itertools
import json
import os
import re
from collections.abc import Iterable, Iterator

from ..errors import SweepError
from ..records.plans import Plan, PlannedJob, plan_order
from . import files, migrations
from .encoding import decode, json_line, write_record
from .folder import RunFolder
from .processes import this_host
from .variables import Variables, read_private, split_variables, with_variables

_PLAN_FILE = re.compile(r"([0-9]+-[0-9a-f]+)\.jsonl")
_DAMAGE = (ValueError, TypeError, AttributeError, KeyError, IsADirectoryError)


def plan_ids(folder: RunFolder) -> list[str]:
    """Return the ids of the folder's plans, oldest first."""
    matches = map(_PLAN_FILE.fullmatch, files.names(folder.plans))
    return sorted((match[1] for match in matches if match), key=plan_order)


def newest_plan_number(folder: RunFolder) -> int:
    return max((plan_order(plan_id)[0] for plan_id in plan_ids(folder)), default=0)


def new_plan_id(folder: RunFolder) -> str:
    """Return an id whose count orders it without a clock, and whose random part makes it unique."""
    return f"{newest_plan_number(folder) + 1}-{os.urandom(3).hex()}"


def plan_path(folder: RunFolder, plan_id: str) -> str:
    return f"{folder.plans}/{plan_id}.jsonl"


def write_plan(folder: RunFolder, plan: Plan, jobs: Iterable[PlannedJob]) -> None:
    public, variables = split_variables(plan)
    write_record(_variables_path(folder, plan.id), variables, durable=True, private=True)
    lines = map(json_line, itertools.chain([public], jobs))
    files.replace(plan_path(folder, plan.id), lines, durable=True)


def discard_plan(folder: RunFolder, plan_id: str) -> None:
    """Remove a plan. This is only safe if no worker has been started on it."""
    os.unlink(plan_path(folder, plan_id))
    os.unlink(_variables_path(folder, plan_id))


def read_plan(folder: RunFolder, plan_id: str) -> Plan:
    """Return a plan's settings, or raise SweepError if its file is gone or damaged."""
    path = plan_path(folder, plan_id)
    try:
        with open(path, "rb") as file:
            plan = decode(Plan, migrations.plan(json.loads(file.readline())))
    except FileNotFoundError:
        raise SweepError(f"{path} is gone. Launch the experiment again.") from None
    except _DAMAGE:
        raise SweepError(f"{path} is damaged. Launch the experiment again.") from None
    return with_variables(plan, read_private(_variables_path(folder, plan_id), Variables))


def read_plans(folder: RunFolder) -> list[Plan]:
    """Return the folder's plans, oldest first.

    A damaged plan is passed over, since what its jobs have done is recorded elsewhere.
    """
    plans = []
    for plan_id in plan_ids(folder):
        with contextlib.suppress(SweepError):
            plans.append(read_plan(folder, plan_id))
    return plans


def plans_of_this_host(folder: RunFolder, backend: str) -> list[Plan]:
    """Return the plans that this host has written for a backend, oldest first."""
    place = this_host(), backend
    return [plan for plan in read_plans(folder) if (plan.host, plan.backend) == place]


def read_jobs(
    folder: RunFolder, plan_id: str, damaged: set[str] | None = None
) -> Iterator[PlannedJob]:
    """Yield a plan's jobs one at a time, so that a worker starts at once however many there are.

    A line that cannot be read is passed over, and the plan's path is added to `damaged`.
    """
    path = plan_path(folder, plan_id)
    with open(path, "rb") as file:
        for line in itertools.islice(file, 1, None):
            try:
                job = decode(PlannedJob, migrations.allocation(json.loads(line.decode())))
            except _DAMAGE:
                if damaged is not None:
                    damaged.add(path)
            else:
                yield job


def _variables_path(folder: RunFolder, plan_id: str) -> str:
    return f"{folder.plans}/{plan_id}.env"


def session_name(title: str, plan_id: str) -> str:
    """Return a unique name for tmux or a scheduler, which mishandle most punctuation."""
    stem = re.sub(r"[^A-Za-z0-9_-]+", "_", title).strip("_-")[:40] or "sweep"
    return f"{stem}-{plan_id}"


def tmux_session(folder: RunFolder, plan: Plan) -> str:
    return plan.tmux_session or session_name(folder.name, plan.id)
