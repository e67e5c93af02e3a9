"""What jobs were made from, so that a report keeps apart those whose upstream settings differ."""

import functools
from typing import Any

from ..planning.needs import is_needed_path, values_of
from ..records.plans import Plan, PlannedJob, command_text
from ..store.folder import RunFolder
from ..store.plans import read_jobs, read_plans

COMMAND = "(command)"
"""A group's settings have this key if its sweep's launches ran different programs."""


class UpstreamSettings:
    """Looks up the settings of the upstream jobs that the jobs of one run folder need."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._upstream: dict[str, UpstreamSettings] = {}
        self._settings: dict[str, dict[str, Any]] = {}

    def of(self, plan: Plan, job: PlannedJob) -> dict[str, Any]:
        """Return the settings of the jobs that this job needs, under keys such as `STAGE:KEY`.

        The job's own parameters that are paths into those jobs are there too, with the value None,
        because they only follow from the settings.
        """
        settings: dict[str, Any] = {}
        for stage, job_ids in (job.needs or {}).items():
            place = plan.needs[stage]
            if place not in self._upstream:
                self._upstream[place] = UpstreamSettings(self._folder.beside(place))
            rows = [self._upstream[place]._settings_of(stage, job_id) for job_id in job_ids]
            for key in dict.fromkeys(key for row in rows for key in row):
                values = values_of(key, rows)
                settings[key] = values if len(values) > 1 else values[0]
        for key, value in job.params.items():
            if is_needed_path(value, job.needs):
                settings[key] = None
        return settings

    def _settings_of(self, stage: str, job_id: str) -> dict[str, Any]:
        """Return the settings of one of this folder's jobs, and of the jobs that it needs."""
        if job_id not in self._settings:
            self._settings[job_id] = {stage: job_id}  # this is all that is known of a search
            if job_id in self._jobs:
                plan, job = self._jobs[job_id]
                params = job.params | {COMMAND: command_text(plan)}
                inputs = self.of(plan, job)
                self._settings[job_id] = {
                    **{f"{stage}:{key}": params[key] for key in params if key not in inputs},
                    **{key: inputs[key] for key in inputs if key not in params},
                }
        return self._settings[job_id]

    @functools.cached_property
    def _jobs(self) -> dict[str, tuple[Plan, PlannedJob]]:
        plans = read_plans(self._folder)
        return {job.id: (plan, job) for plan in plans for job in read_jobs(self._folder, plan.id)}
