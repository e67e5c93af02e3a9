"""What a command line asks for: an experiment's jobs, narrowed to a share and to conditions."""

import dataclasses
import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import SweepError
from ..planning.experiment import Experiment
from ..planning.grid import Grid
from ..planning.jobs import Job
from ..planning.overrides import parse_overrides
from ..planning.selection import Condition, Share, check_keys, matches


@dataclass(frozen=True)
class Request:
    experiment: Experiment
    overrides: Sequence[str]
    share: Share
    grid: Grid
    jobs: Sequence[Job]
    """The share's jobs that meet the conditions."""

    @property
    def grid_digest(self) -> str:
        return hashlib.sha256("".join(job.id for job in self.grid.jobs).encode()).hexdigest()[:16]


def make_request(
    experiment: Experiment,
    overrides: Sequence[str],
    share: Share,
    where: Sequence[str],
    smoke: bool = False,
) -> Request:
    conditions = [Condition(assignment) for assignment in where]
    values = parse_overrides(overrides)
    if smoke:
        experiment = _for_smoke(experiment)
        values = {key: [value] for key, value in experiment.sweep.smoke.items()} | values
    grid = experiment.grid(values)
    if smoke:  # shrinking makes duplicates, and none matters
        grid = dataclasses.replace(
            grid, warnings=[w for w in grid.warnings if "duplicate" not in w]
        )
    jobs = share.cut(grid.jobs)
    if conditions:
        check_keys(conditions, (job.params for job in grid.jobs))
        jobs = [job for job in jobs if matches(job.params, conditions)]
        if not jobs and not any(matches(job.params, conditions) for job in grid.jobs):
            raise SweepError(
                f"no job of {experiment.path} meets --where {' and '.join(where)}. "
                "--dry-run lists the values; use --set for one that the grid lacks."
            )
    if smoke:
        key = experiment.sweep.good_config_key
        jobs = list({repr(job.params.get(key)): job for job in reversed(jobs)}.values())[::-1]
    return Request(experiment, overrides, share, grid, jobs)


def _for_smoke(experiment: Experiment) -> Experiment:
    """A failure shows at once, nobody is notified, and the real run folder is not touched."""
    if not experiment.sweep.smoke:
        raise experiment.error(
            "--smoke needs parameters that make a job tiny. Add them, as in smoke={'epoch': 1}."
        )
    sweep = dataclasses.replace(
        experiment.sweep, retries=0, max_failures=None, pause=0, on_finish=None
    )
    return dataclasses.replace(experiment, sweep=sweep, scratch=os.urandom(4).hex())
