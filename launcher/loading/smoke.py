"""`--smoke`: shrinking an experiment to one tiny job for each task, in a throwaway folder."""

import dataclasses
import os
from collections.abc import Sequence

from ..parameters.jobs import Job
from ..parameters.overrides import Overrides
from ..planning.sweep import Sweep
from ..runtime import log
from ..tuning.settings import read_tune
from .experiment import Experiment, stages_of


def smoke_experiments(experiments: Sequence[Experiment]) -> list[Experiment]:
    """Return the experiments as a smoke test runs them.

    A failure shows at once, nobody is notified, and the real run folders are not touched.
    """
    for experiment in experiments:
        if not any(stage.sweep.smoke for stage in experiment.stages):
            raise experiment.error(
                "--smoke needs parameters that make a job tiny. Add them, as in smoke={'epoch': 1}."
            )
    stages = stages_of(experiments)
    needed = {name for stage in stages for name in stage.places}
    run_id = os.urandom(4).hex()
    smoke_stages: dict[str, Experiment] = {}
    for stage in stages:
        name = stage.sweep.name
        if not stage.sweep.smoke:
            log.warning("%s has no smoke, so its jobs run at their full size.", name)
        smoke_stages[name] = dataclasses.replace(
            stage,
            sweep=_smoke_sweep(stage.sweep, is_upstream=name in needed),
            scratch=f"{run_id}-{name}" if len(stages) > 1 else run_id,
            needs=[smoke_stages[need.sweep.name] for need in stage.needs],
        )
    return [smoke_stages[experiment.sweep.name] for experiment in experiments]


def _smoke_sweep(sweep: Sweep, is_upstream: bool) -> Sweep:
    tune = None
    if is_upstream and sweep.tune is not None:
        # A later stage takes this one's winner, so it still has to be tuned.
        tune = {"budget": 1, "across_tasks": read_tune(sweep.tune).across_tasks}
    return dataclasses.replace(
        sweep,
        retries=0,
        max_failures=None,
        pause=0,
        on_finish=None,
        tune=tune,
        settle=None,
        trials=1 if sweep.search else None,
    )


def smoke_overrides(experiment: Experiment) -> Overrides:
    """Return the `smoke` parameters of every stage, in the form of `--set`."""
    overrides = {}
    for stage in experiment.stages:
        prefix = experiment.set_prefix(stage.sweep.name)
        for key, value in stage.sweep.smoke.items():
            overrides[prefix + key] = [value]
    return overrides


def first_job_of_each_task(
    jobs: Sequence[Job], task_key: str, variant_key: str | None
) -> list[Job]:
    """Return one job for each task, and with `ablate`, for each of its variants."""
    # Going backwards, a task's earlier job replaces its later one.
    by_task = {}
    for job in reversed(jobs):
        params = job.params
        by_task[repr(params.get(task_key)), params.get(variant_key or "")] = job
    return list(reversed(by_task.values()))
