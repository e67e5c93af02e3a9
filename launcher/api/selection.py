"""Finding a sweep's folder, and choosing among its launched jobs."""

from collections.abc import Iterable, Sequence

from ..backends.protocol import Backend
from ..backends.registry import refresh, remote_backends
from ..errors import SweepError, suggest
from ..loading.experiment import Experiment
from ..loading.sources import Source, folder_named, load_experiment, load_study, stage_of
from ..parameters.conditions import check_keys, matches, nearest_values, read_conditions
from ..parameters.overrides import Assignments, parse_overrides
from ..planning.stages import EVERY_STAGE
from ..runtime import gc_paused, log
from ..state.needs import stage_folders
from ..state.overview import Stages, read_overviews
from ..state.status import STATES, JobStatus
from ..store.events import TAKES_NO_PACKS, takes_packs
from ..store.folder import RunFolder
from ..store.plans import Plan, plan_order, read_plans
from ..text import short_id

Names = str | Sequence[str] | None

SET_NEEDS_THE_FILE = "--set changes the experiment file's grid. Here, use --where."


def find_folder(source: Source, stage: str | None = None) -> RunFolder:
    if not (path := folder_named(source)):
        return RunFolder(load_experiment(source, stage=stage).run_folder)
    if not (folder := RunFolder(path)).exists():
        raise SweepError(f"{path} is not a run folder. Give runs/<name>, or the experiment file.")
    if stage in (None, EVERY_STAGE):
        return folder
    stages = {one.name: one for one in stage_folders(folder)}
    if stage not in stages:
        raise SweepError(f"{path} has no stage {stage!r}. {suggest(stage, stages)}")
    return stages[stage]


def as_last_searched(experiment: Experiment, plans: Iterable[Plan]) -> Experiment:
    """With the `--search` and `--trials` of its newest launch, which later commands do not take."""
    own = (plan for plan in plans if plan.origin.experiment == experiment.origin)
    if newest := max(own, key=lambda plan: plan_order(plan.id), default=None):
        has_search = newest.origin.search or experiment.sweep.search
        return experiment.searching(
            newest.origin.search, newest.origin.trials if has_search else None
        )
    return experiment


def current_statuses(folder: RunFolder, backends: Iterable[Backend]) -> list[JobStatus]:
    return current_stages([folder], backends)[folder]


def current_stages(folders: Sequence[RunFolder], backends: Iterable[Backend]) -> Stages:
    """After asking those backends. What a reader should know of the answer goes to the log."""
    for trouble in dict.fromkeys(refresh(backends)):
        log.warning(trouble)
    with gc_paused():
        stages = read_overviews(folders)
    for folder, statuses in stages.items():
        for path in sorted(folder.damaged):
            log.warning(
                "%s is damaged, so some jobs may not show. Launching again restores them.", path
            )
        grants = (status.last_grant for status in statuses)
        packed = {plan.id for plan in grants if plan and plan.resources.pack > 1}
        if any(takes_packs(folder, plan_id) is False for plan_id in packed):
            log.warning(TAKES_NO_PACKS)
    return stages


def ids_starting_with(prefix: str, ids: Iterable[str]) -> list[str]:
    if not (found := list({job_id: None for job_id in ids if job_id.startswith(prefix)})):
        raise SweepError(f"no job's id starts with {prefix!r}. `status` lists them.")
    return found


class Selection:
    """A study, and which of its jobs a call means.

    A file stands for all of its stages and a run folder for itself, unless `stage` names one.
    """

    def __init__(
        self,
        source: Source,
        ids: Names = None,
        overrides: Assignments = None,
        where: Assignments = None,
        states: Names = None,
        host: str | None = None,
        stage: str | None = None,
    ) -> None:
        self._conditions, self._host = read_conditions(where), host
        # An empty list of ids or states chooses no job. It may be what a filter has left.
        self._ids = None if ids is None else tuple([ids] if isinstance(ids, str) else ids)
        self._states = [s.strip() for s in states.split(",")] if isinstance(states, str) else states
        for state in self._states or ():
            if state not in STATES:
                raise SweepError(f"--state: there is no state {state!r}. {suggest(state, STATES)}")
        self._grid: set[str] | None = None
        values = parse_overrides(overrides)
        if folder_named(source):
            if values:
                raise SweepError(SET_NEEDS_THE_FILE)
            self._last = find_folder(source)
            is_all = stage == EVERY_STAGE
            self.folders = stage_folders(self._last) if is_all else [find_folder(source, stage)]
            return
        study = load_study(source, stage=stage)
        experiment, self._last = stage_of(study, stage), RunFolder(study.run_folder)
        meant = experiment.stages if stage in (None, EVERY_STAGE) else [experiment]
        self.folders = [RunFolder(one.run_folder) for one in meant]
        if values:  # then the file says which jobs are meant
            grids = as_last_searched(experiment, read_plans(self.folder)).grids(values)
            self._grid = {job.id for grid in grids.values() for job in grid.jobs}

    @property
    def folder(self) -> RunFolder:
        return self.folders[-1]

    @property
    def study(self) -> list[RunFolder]:
        """The chosen stages, with all that were launched before and after them."""
        lasts = (*self.folders, self._last)
        return list(dict.fromkeys(one for last in lasts for one in stage_folders(last)))

    @property
    def is_everything(self) -> bool:
        return not (self.names_jobs or self._host)

    @property
    def names_jobs(self) -> bool:
        return bool(self._conditions) or (self._grid, self._ids, self._states) != (None,) * 3

    def backends(self, ssh: bool = True) -> list[Backend]:
        return [one for folder in self.folders for one in remote_backends(folder, ssh).values()]

    def among(self, stages: Stages) -> Stages:
        self._check([status for statuses in stages.values() for status in statuses])
        return {folder: self._kept(statuses) for folder, statuses in stages.items()}

    def _kept(self, statuses: Sequence[JobStatus]) -> list[JobStatus]:
        """A stage that lacks a parameter of `where` has no job that meets it."""
        keys = {condition.key for condition in self._conditions}
        if keys and not keys <= {key for status in statuses for key in status.job.params}:
            return []
        return [
            status
            for status in statuses
            if (self._ids is None or status.job.id.startswith(self._ids))
            and (self._grid is None or status.job.id in self._grid)
            and (self._states is None or status.state in self._states)
            and (not self._host or status.place == self._host)
            and matches(status.params, self._conditions)
        ]

    def chosen(self, ssh: bool = True) -> Stages:
        """For calls that act on jobs, and so need at least one. Stages with none are left out."""
        folder, stages = self.folder, current_stages(self.folders, self.backends(ssh))
        if not (every := [status.params for own in stages.values() for status in own]):
            raise SweepError(f"nothing has been launched in {folder.path} yet.")
        if not (chosen := {one: own for one, own in self.among(stages).items() if own}):
            advice = nearest_values(self._conditions, every)
            raise SweepError(
                f"no job of {folder.name} is selected.{advice or ' `status` shows what there is.'}"
            )
        return chosen

    def _check(self, statuses: Sequence[JobStatus]) -> None:
        if not statuses:
            return
        check_keys(self._conditions, (status.job.params for status in statuses))
        if self._host and self._host not in (hosts := {s.place or "" for s in statuses}):
            advice = suggest(self._host, sorted(hosts - {""}))
            raise SweepError(f"--host: no job is on {self._host}. {advice}")
        for prefix in self._ids or ():
            found = ids_starting_with(prefix, (status.job.id for status in statuses))
            if len(found) > 1:
                some = ", ".join(map(short_id, found[:5]))
                raise SweepError(
                    f"{len(found)} ids start with {prefix!r} ({some}). Give more of it."
                )
