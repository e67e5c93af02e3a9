"""What jobs were made from, so that a report keeps apart those whose upstream settings differ."""

import functools
import os
from typing import Any

from ..planning.needs import is_needed_path, values_of
from ..records.plans import Plan, PlannedJob
from ..store.folder import RunFolder
from ..store.plans import read_jobs, read_plans

COMMAND = "(command)"
"""Among a group's settings, where launches ran different programs."""


def command_text(plan: Plan) -> str:
    """Less the folder of its interpreter, which differs between machines."""
    words = plan.program.command
    return " ".join("python" if "python" in os.path.basename(w)[:6] else w for w in words)


class UpstreamSettings:
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._upstream: dict[str, UpstreamSettings] = {}
        self._settings: dict[str, dict[str, Any]] = {}

    def of(self, plan: Plan, job: PlannedJob) -> dict[str, Any]:
        """Its needs' settings, as `STAGE:KEY`, and None for each path, which only follows."""
        found: dict[str, Any] = {}
        for name, ids in (job.needs or {}).items():
            if (place := plan.needs[name]) not in self._upstream:
                self._upstream[place] = UpstreamSettings(self._folder.beside(place))
            rows = [self._upstream[place]._settings_of(name, job_id) for job_id in ids]
            for key in dict.fromkeys(key for row in rows for key in row):
                values = values_of(key, rows)
                found[key] = values if values[1:] else values[0]
        paths = (key for key, value in job.params.items() if is_needed_path(value, job.needs))
        return found | dict.fromkeys(paths)

    def _settings_of(self, name: str, job_id: str) -> dict[str, Any]:
        if job_id not in self._settings:
            self._settings[job_id] = {name: job_id}  # all that is known of a search
            if job_id in self._jobs:
                plan, job = self._jobs[job_id]
                own, inputs = job.params | {COMMAND: command_text(plan)}, self.of(plan, job)
                self._settings[job_id] = {
                    **{f"{name}:{key}": value for key, value in own.items() if key not in inputs},
                    **{key: value for key, value in inputs.items() if key not in own},
                }
        return self._settings[job_id]

    @functools.cached_property
    def _jobs(self) -> dict[str, tuple[Plan, PlannedJob]]:
        plans = read_plans(self._folder)
        return {job.id: (plan, job) for plan in plans for job in read_jobs(self._folder, plan.id)}
