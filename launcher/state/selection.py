"""The one way in which commands find a study's folders and choose among its jobs."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from ..errors import SweepError, suggest
from ..loading.experiment import stages_of, typed_for
from ..loading.scope import Scope, load_scope
from ..loading.sources import Source, folder_named
from ..parameters.conditions import check_keys, matches, nearest_values, read_conditions
from ..parameters.overrides import Assignments, as_assignments, parse_overrides
from ..planning.grid import Grid
from ..planning.stages import EVERY_STAGE
from ..records.plans import Plan, plan_order
from ..store.folder import RunFolder
from ..store.plans import read_plans
from ..text import near_path, short_id
from .comparing import Comparison, compare
from .copies import Stages, stage_folders
from .grids import Flags, TodaysGrids
from .states import NOT_LAUNCHED, STATES, JobStatus

Names = str | Sequence[str] | None

SET_NEEDS_THE_FILE = "--set changes the experiment file's grid. Here, use --where."

_MOST_IDS_SHOWN = 5


class Filters(NamedTuple):
    """The flags that choose jobs. An empty list of ids or states chooses no job."""

    ids: Names = None
    set: Assignments = None
    where: Assignments = None
    state: Names = None
    host: str | None = None
    stage: str | None = None


class Selection:
    """A study, and which of its jobs a command means.

    A run folder stands for every job that was launched in it. A file stands for the jobs of all of
    its stages, but not for those of another file that has the same name. `stage` narrows either.
    The file of a `Study` differs only in having several last stages.
    """

    def __init__(self, source: Source, filters: Filters | None = None) -> None:
        filters = filters or Filters()
        self._conditions = read_conditions(filters.where)
        self._host = filters.host
        self._ids = _read_ids(filters.ids)
        self._states = _read_states(filters.state)
        self.overrides = as_assignments(filters.set)
        self.folders: list[RunFolder]
        """These are the stages that are meant, each after those that it needs."""
        self.sweeps: list[RunFolder]
        """Of those, these are meant for their own sake, and not only because others need them."""
        self.scope: Scope | None = None
        """This is set if the source is an experiment or a study, and not a run folder."""
        self._last_stages: list[RunFolder]
        self._overrides: dict[str, list[str]] = {}
        self.grids: dict[RunFolder, TodaysGrids] = {}
        """If the source is an experiment, this has the grids of each of its stages."""
        path = folder_named(source)
        if path is None:
            self._open_experiment(source, filters.stage)
        elif self.overrides:
            raise SweepError(SET_NEEDS_THE_FILE)
        else:
            self._open_folder(path, filters.stage)

    @property
    def folder(self) -> RunFolder:
        """This is the last of the stages that are meant."""
        return self.folders[-1]

    @property
    def all_folders(self) -> list[RunFolder]:
        """These are the stages that are meant, with all launched before and after them."""
        ends = (*self.folders, *self._last_stages)
        return list(dict.fromkeys(stage for end in ends for stage in stage_folders(end)))

    def with_upstream(self, stage: str | None) -> list[RunFolder]:
        """Make the selection cover the stages that were needed too, unless `stage` names one."""
        if stage is None:
            self.folders = self.all_folders
        return self.folders

    @property
    def typed(self) -> str:
        """This is how a command that we suggest should name the study."""
        return self.typed_for(self.folder)

    def typed_for(self, folder: RunFolder) -> str:
        """Return a name that covers this stage. A study with no file has one for each sweep."""
        if self.scope is None:
            return near_path(self._last_stages[0].path)
        return typed_for(folder.name, self.scope.last)

    @property
    def name(self) -> str:
        """This is what a message calls the study, or else its last stage that is meant."""
        if self.scope and self.scope.study:
            return str(self.scope.study.path)
        return self.folder.name

    @property
    def place(self) -> str:
        """This has the run folder of each sweep that is meant, for a message."""
        return " or ".join(folder.path for folder in self.sweeps)

    @property
    def names_jobs(self) -> bool:
        """This is true if the filters choose jobs by anything but their host or stage."""
        return bool(self._conditions or self.overrides) or (self._ids, self._states) != (None, None)

    @property
    def names_ids(self) -> bool:
        return self._ids is not None

    def default_flags(self, folder: RunFolder, statuses: Sequence[JobStatus]) -> Flags:
        """Return the flags under which a stage's grid is meant, given its launched jobs."""
        overrides = self._overrides.get(folder.name, ())
        return self.grids[folder].default_flags(plans_of(folder, statuses), overrides)

    def compared(self, stages: Stages) -> dict[RunFolder, Comparison]:
        """Compare each stage's launched jobs with its grid. A run folder has no grid to compare."""
        comparisons = {}
        for folder in reversed(stages):  # expanding the last stage expands the others too
            if folder in self.grids:
                statuses = stages[folder]
                plans = plans_of(folder, statuses)
                default = self.default_flags(folder, statuses)
                comparisons[folder] = compare(self.grids[folder], plans, default, statuses)
        return comparisons

    def among(self, stages: Stages) -> Stages:
        """Return the jobs that are meant. Raise SweepError for a filter that cannot be right."""
        self._check([status for statuses in stages.values() for status in statuses])
        of_set = self._ids_of_set(stages)
        chosen = {}
        for folder, statuses in stages.items():
            if of_set is not None:
                statuses = [status for status in statuses if status.job.id in of_set[folder.name]]
            elif not self.names_ids:
                statuses = self._without_other_files(folder, statuses)
            chosen[folder] = self._filtered(statuses)
        return chosen

    def at_least_one(self, stages: Stages) -> Stages:
        """Return the stages that have a job which is meant, or raise SweepError if none has."""
        every_params = [status.params for statuses in stages.values() for status in statuses]
        if not every_params:
            raise SweepError(f"nothing has been launched in {self.place} yet.")
        chosen = {folder: statuses for folder, statuses in self.among(stages).items() if statuses}
        if not chosen:
            advice = nearest_values(self._conditions, every_params)
            advice = advice or " `status` shows what there is."
            raise SweepError(f"no job of {self.name} is selected.{advice}")
        return chosen

    def _open_folder(self, path: Path, stage: str | None) -> None:
        last = RunFolder(path)
        if not last.exists():
            raise SweepError(
                f"{path} is not a run folder. Give runs/<name>, or the experiment file."
            )
        if stage is None:
            self.folders = [last]
        elif stage == EVERY_STAGE:
            self.folders = stage_folders(last)
        else:
            stages = {folder.name: folder for folder in stage_folders(last)}
            if stage not in stages:
                raise SweepError(f"{path} has no stage {stage!r}. {suggest(stage, stages)}")
            self.folders = [stages[stage]]
        self.sweeps = [self.folder]
        self._last_stages = [last]

    def _open_experiment(self, source: Source, stage: str | None) -> None:
        parse_overrides(self.overrides)
        scope = self.scope = load_scope(source, stage)
        self._overrides = scope.overrides_by_sweep(self.overrides)
        meant = scope.sweeps
        if stage in (None, EVERY_STAGE):
            meant = scope.stages
        self.folders = [RunFolder(each.run_folder) for each in meant]
        self.sweeps = [RunFolder(each.run_folder) for each in scope.stages if scope.wants(each)]
        self._last_stages = [RunFolder(each.run_folder) for each in scope.last]
        shared: dict[tuple[str, str], Grid] = {}
        for each in (*stages_of(scope.last), *scope.stages):
            self.grids[RunFolder(each.run_folder)] = TodaysGrids(each, shared)

    def _ids_of_set(self, stages: Stages) -> dict[str, set[str]] | None:
        """Return the ids that a launch with the given `--set` has, if any, by the stage's name.

        A study's sweeps that it does not change are left out, or `rerun` would run them all again.
        """
        if not self.overrides:
            return None
        ids: dict[str, set[str]] = defaultdict(set)
        for folder in self.sweeps:
            flags = self.default_flags(folder, stages.get(folder, ()))
            if not flags.overrides:
                continue
            experiment = self.grids[folder].experiment.searching(flags.search, flags.trials)
            for name, grid in experiment.grids(parse_overrides(flags.overrides)).items():
                ids[name].update(job.id for job in grid.jobs)
        return ids

    def _without_other_files(self, folder: RunFolder, statuses: list[JobStatus]) -> list[JobStatus]:
        grids = self.grids.get(folder)
        if grids is None or not any(map(grids.is_of_another_file, plans_of(folder, statuses))):
            return statuses
        default = self.default_flags(folder, statuses)
        return [
            status
            for status in statuses
            if not grids.is_of_another_file(status.plan) or grids.gives(status, default)
        ]

    def _filtered(self, statuses: list[JobStatus]) -> list[JobStatus]:
        if self._conditions:
            keys = {key for status in statuses for key in status.job.params}
            # A stage that lacks one of the parameters has no job that meets even `key!=value`.
            if not keys.issuperset(condition.key for condition in self._conditions):
                return []
            statuses = [status for status in statuses if matches(status.params, self._conditions)]
        if self._ids is not None:
            statuses = [status for status in statuses if status.job.id.startswith(self._ids)]
        if self._states is not None:
            statuses = [status for status in statuses if status.state.name in self._states]
        if self._host:
            statuses = [status for status in statuses if status.place == self._host]
        return statuses

    def _check(self, statuses: Sequence[JobStatus]) -> None:
        if not statuses:
            return
        check_keys(self._conditions, (status.job.params for status in statuses))
        if self._host:
            hosts = {status.place for status in statuses if status.place}
            if self._host not in hosts:
                advice = suggest(self._host, sorted(hosts))
                raise SweepError(f"--host: no job is on {self._host}. {advice}")
        for prefix in self._ids or ():
            ids = list({s.job.id: None for s in statuses if s.job.id.startswith(prefix)})
            if not ids:
                raise SweepError(f"no job's id starts with {prefix!r}. `status` lists them.")
            if len(ids) > 1:
                some = ", ".join(map(short_id, ids[:_MOST_IDS_SHOWN]))
                raise SweepError(f"{len(ids)} ids start with {prefix!r} ({some}). Give more of it.")


def plans_of(folder: RunFolder, statuses: Iterable[JobStatus]) -> list[Plan]:
    """Return the folder's plans and those of its jobs on hosts' own disks, oldest first."""
    plans = read_plans(folder)
    plans += {id(status.plan): status.plan for status in statuses if status.is_remote}.values()
    if any(plan.host != plans[0].host for plan in plans):  # each disk numbers its own plans
        return sorted(plans, key=lambda plan: plan.created)
    return sorted(plans, key=lambda plan: plan_order(plan.id))


def _read_ids(given: Names) -> tuple[str, ...] | None:
    if given is None:
        return None
    if isinstance(given, str):
        return (given,)
    return tuple(given)


def _read_states(given: Names) -> Sequence[str] | None:
    if isinstance(given, str):
        given = [state.strip() for state in given.split(",")]
    known = (*STATES, NOT_LAUNCHED)
    for state in given or ():
        if state not in known:
            raise SweepError(f"--state: there is no state {state!r}. {suggest(state, known)}")
    return given
