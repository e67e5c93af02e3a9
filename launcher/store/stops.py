"""Requests to stop. They are files that workers poll, so they reach every host."""

import contextlib
import os
import re
from collections.abc import Sequence
from typing import Any

from . import files
from .files import json_line
from .folder import RunFolder
from .plans import plan_ids, plan_order


def request_stop(
    folder: RunFolder, job_ids: Sequence[str] | None, now: bool, through_plan: int | None = None
) -> None:
    """Covers the launches so far, up to `through_plan`, and no later one. None is every job."""
    newest = max((plan_order(plan_id)[0] for plan_id in plan_ids(folder)), default=0)
    covered = newest if through_plan is None else min(newest, through_plan)
    record = {"through_plan": covered, "jobs": job_ids, "now": now}
    try:
        files.replace(
            f"{folder.stops}/{os.urandom(8).hex()}.json", [json_line(record)], durable=True
        )
    except OSError as error:
        if error.errno not in files.NO_ROOM:
            raise
        for job_id in ["all"] if job_ids is None else job_ids:  # a name alone needs no room
            with contextlib.suppress(FileExistsError):
                os.link(
                    f"{folder.plans}/{plan_ids(folder)[-1]}.jsonl",
                    f"{folder.stops}/{covered}.{now:d}.{job_id}.stop",
                )


class Stops:
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._seen: set[str] = set()
        # By job, or None for all: the last plan whose attempts may not start, and may not go on.
        self._barred: dict[str | None, int] = {}
        self._ended: dict[str | None, int] = {}
        self.refresh()

    @property
    def count(self) -> int:
        return len(self._seen)

    def refresh(self) -> None:
        for name in files.names(self._folder.stops):
            if name.endswith((".json", ".stop")) and name not in self._seen:
                self._seen.add(name)
                match _from_name(name) or files.read_record(f"{self._folder.stops}/{name}"):
                    case {"through_plan": int(plan), "jobs": list() | None as jobs, "now": now}:
                        for table in (self._barred, self._ended) if now else (self._barred,):
                            for job_id in [None] if jobs is None else map(str, jobs):
                                table[job_id] = max(plan, table.get(job_id, 0))

    def bar(self, job_id: str, plan_id: str) -> bool:
        """Whether that plan may no longer start the job."""
        return _covers(self._barred, job_id, plan_id)

    def end(self, job_id: str, plan_id: str) -> bool:
        """Whether an attempt that is running must end too."""
        return _covers(self._ended, job_id, plan_id)


def _from_name(name: str) -> dict[str, Any] | None:
    if not (parts := re.fullmatch(r"([0-9]+)\.([01])\.(\w+)\.stop", name)):
        return None
    jobs = None if parts[3] == "all" else [parts[3]]
    return {"through_plan": int(parts[1]), "jobs": jobs, "now": parts[2] == "1"}


def _covers(table: dict[str | None, int], job_id: str, plan_id: str) -> bool:
    return bool(table) and plan_order(plan_id)[0] <= max(table.get(job_id, 0), table.get(None, 0))
