"""The jobs that an experiment gives today, which may differ from those that it once launched."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..errors import SweepError
from ..loading.experiment import Experiment
from ..parameters.overrides import Assignments, parse_overrides
from ..planning.grid import Grid
from ..records.plans import Plan
from ..runtime import gc_paused
from .states import JobStatus


@dataclass(frozen=True)
class Flags:
    """The flags of a launch that change its grid: `--set`, `--search` and `--trials`."""

    overrides: Sequence[str] = ()
    search: Assignments = None
    trials: int | None = None

    @staticmethod
    def of(plan: Plan) -> "Flags":
        return Flags(plan.origin.overrides, plan.origin.search, plan.origin.trials)

    @property
    def key(self) -> str:
        return repr((list(self.overrides), self.search or None, self.trials))


class TodaysGrids:
    """One stage's grid as the file now gives it, under the flags of any of its launches."""

    def __init__(self, experiment: Experiment, shared: dict[tuple[str, str], Grid] | None = None):
        """Stages of one study share `shared`, because expanding one expands those before it too."""
        self.experiment = experiment
        self._grids = {} if shared is None else shared
        self._ids: dict[str, set[str] | None] = {}
        self._ids_by_plan: dict[tuple[str, float], set[str] | None] = {}
        self._other_files: dict[str, bool] = {}

    def under(self, flags: Flags) -> Grid:
        """Return the grid that a launch with these flags would have, or raise SweepError."""
        key = self.experiment.sweep.name, flags.key
        if key not in self._grids:
            searching = self.experiment.searching(flags.search, flags.trials)
            with gc_paused():
                grids = searching.grids(parse_overrides(flags.overrides))
            self._grids[key] = grids.pop(key[0])
            if not flags.overrides:
                for name, grid in grids.items():
                    self._grids[name, Flags().key] = grid
        return self._grids[key]

    def ids_under(self, flags: Flags) -> set[str] | None:
        """Return that grid's ids, or None if the file no longer works with these flags."""
        if flags.key not in self._ids:
            try:
                self._ids[flags.key] = {job.id for job in self.under(flags).jobs}
            except SweepError:
                self._ids[flags.key] = None
        return self._ids[flags.key]

    def default_flags(self, plans: Iterable[Plan], overrides: Sequence[str] = ()) -> Flags:
        """Return these overrides with the `--search` and `--trials` of the file's newest launch.

        Later commands do not take those two flags. `plans` come oldest first.
        """
        launches = [plan for plan in plans if plan.origin.experiment == self.experiment.origin]
        if not launches:
            return Flags(overrides)
        origin = launches[-1].origin
        if origin.search or self.experiment.sweep.search:
            return Flags(overrides, origin.search, origin.trials)
        return Flags(overrides)

    def flags_for(self, status: JobStatus, default: Flags) -> Flags | None:
        """Return flags under which the file gives this job today, or None if it no longer does."""
        for flags in (Flags.of(status.plan), default):
            if status.job.id in (self.ids_under(flags) or ()):
                return flags
        return None

    def gives(self, status: JobStatus, default: Flags) -> bool:
        """Say whether the file still gives this job. If that cannot be told, say yes."""
        plan = status.plan
        key = plan.id, plan.created  # two hosts may have the same id for a plan that was sent
        if key not in self._ids_by_plan:
            self._ids_by_plan[key] = self.ids_under(Flags.of(plan))
        ids = self._ids_by_plan[key]
        if ids is None:
            if not self.is_of_another_file(plan):
                return True
        elif status.job.id in ids:
            return True
        return status.job.id in (self.ids_under(default) or ())

    def is_of_another_file(self, plan: Plan) -> bool:
        """Say whether another experiment file, which has this sweep's name, launched the plan."""
        origin = plan.origin.experiment
        if origin not in self._other_files:
            path = os.path.join(self.experiment.directory, origin)
            # If that file is gone, it may well have been renamed to this one.
            is_other = origin != self.experiment.origin and os.path.isfile(path)
            if is_other and self.experiment.is_file:
                is_other = not os.path.samefile(path, self.experiment.path)
            self._other_files[origin] = is_other
        return self._other_files[origin]

    def main_flags(self, plans: Sequence[Plan], default: Flags) -> Flags:
        """Return `default`, or the newest launch's flags if the file has always had a `--set`."""
        ours = [plan for plan in plans if not self.is_of_another_file(plan)]
        if ours and not default.overrides and all(plan.origin.overrides for plan in ours):
            return Flags.of(ours[-1])
        return default

    def is_edited(self, plans: Sequence[Plan], flags: Flags) -> bool:
        """Say whether the grid or its searches have changed since these flags last launched it."""
        ours = [plan for plan in plans if not self.is_of_another_file(plan)]
        launches = [plan for plan in ours if Flags.of(plan).key == flags.key]
        if ours and not launches:
            return False
        grid = self.under(flags)
        digest = grid_digest(grid)
        # A plan has only the searches that it had work for.
        launched = {name: search for plan in launches for name, search in plan.searches.items()}
        if any(launched.get(name, search) != search for name, search in grid.searches.items()):
            return True
        return all(plan.origin.grid_digest != digest for plan in launches[-1:] or plans)


def grid_digest(grid: Grid) -> str:
    """Return a hash of a grid's jobs and their order."""
    return hashlib.sha256("".join(job.id for job in grid.jobs).encode()).hexdigest()[:16]
