"""Requests to stop. They are files that workers poll, so they reach every host."""

import contextlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..records.plans import plan_order
from . import files
from .encoding import read_record, write_record
from .folder import RunFolder
from .plans import newest_plan_number, plan_ids, plan_path

_NAMED_REQUEST = re.compile(r"([0-9]+)\.([01])\.(\w+)\.stop")


@dataclass(frozen=True)
class _StopRequest:
    through_plan: int
    jobs: Sequence[str] | None
    """None stands for every job."""
    now: bool
    """Running attempts end too."""


def request_stop(
    folder: RunFolder, job_ids: Sequence[str] | None, now: bool, through_plan: int | None = None
) -> None:
    """Stop these jobs, or with None all jobs, in the launches so far or up to `through_plan`.

    A later launch starts them again.
    """
    covered = newest_plan_number(folder)
    if through_plan is not None:
        covered = min(covered, through_plan)
    request = _StopRequest(covered, job_ids, now)
    try:
        write_record(f"{folder.stops}/{os.urandom(8).hex()}.json", request, durable=True)
    except OSError as error:
        if error.errno not in files.NO_ROOM:
            raise
        _request_by_name(folder, request)


def _request_by_name(folder: RunFolder, request: _StopRequest) -> None:
    """Make the request on a full disk, where a new name for an existing file still fits."""
    existing = plan_path(folder, plan_ids(folder)[-1])
    job_ids = request.jobs
    if job_ids is None:
        job_ids = ["all"]
    for job_id in job_ids:
        with contextlib.suppress(FileExistsError):
            os.link(
                existing, f"{folder.stops}/{request.through_plan}.{request.now:d}.{job_id}.stop"
            )


class Stops:
    """All of a folder's requests to stop, as far as `refresh` has read them."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._seen: set[str] = set()
        # Each maps a job, or None for all jobs, to the number of the last plan that is covered.
        self._may_not_start: dict[str | None, int] = {}
        self._may_not_go_on: dict[str | None, int] = {}

    @property
    def count(self) -> int:
        return len(self._seen)

    def refresh(self) -> None:
        for name in files.names(self._folder.stops):
            if name.endswith((".json", ".stop")) and name not in self._seen:
                request = self._read(name)
                self._seen.add(name)
                if request:
                    _cover(self._may_not_start, request)
                if request and request.now:
                    _cover(self._may_not_go_on, request)

    def bar(self, job_id: str, plan_id: str) -> bool:
        """Say whether that plan may no longer start the job."""
        return _covers(self._may_not_start, job_id, plan_id)

    def end(self, job_id: str, plan_id: str) -> bool:
        """Say whether an attempt that is running under that plan must end."""
        return _covers(self._may_not_go_on, job_id, plan_id)

    def _read(self, name: str) -> _StopRequest | None:
        parts = _NAMED_REQUEST.fullmatch(name)
        if parts is None:
            return read_record(f"{self._folder.stops}/{name}", _StopRequest)
        through_plan, now, job_id = parts.groups()
        if job_id == "all":
            return _StopRequest(int(through_plan), None, now == "1")
        return _StopRequest(int(through_plan), [job_id], now == "1")


def _cover(table: dict[str | None, int], request: _StopRequest) -> None:
    keys: Sequence[str | None] = [None]
    if request.jobs is not None:
        keys = request.jobs
    for key in keys:
        table[key] = max(request.through_plan, table.get(key, 0))


def _covers(table: dict[str | None, int], job_id: str, plan_id: str) -> bool:
    return bool(table) and plan_order(plan_id)[0] <= max(table.get(job_id, 0), table.get(None, 0))
