"""An experiment: a `Sweep`, with the file that it came from and the stages that it needs."""

import dataclasses
import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import SweepError
from ..parameters.overrides import Assignments, Overrides
from ..planning.binding import Upstream
from ..planning.grid import Grid, expand
from ..planning.shares import Share
from ..planning.stage_overrides import keys_by_stage
from ..planning.stages import is_stage_name, last_stages
from ..planning.sweep import Sweep
from ..text import near_path
from ..tuning.draws import read_search
from .present import present_sources
from .user_code import explaining_errors, running_user_code


@dataclass(frozen=True)
class Experiment:
    """An experiment is a loaded sweep. It knows its file, its folder and its upstream stages."""

    path: Path
    sweep: Sweep
    directory: Path
    """The absolute path of the folder where jobs run."""
    scratch: str = ""
    """The name of the throwaway run folder, if this is a `--smoke` run."""
    warnings: Sequence[str] = ()
    share: Share | None = None
    """The defaults of -idx and -tn, if the file gives any."""
    output: str = "run_all.json"
    """The default name of the tmuxp file."""
    is_file: bool = True
    """Whether `path` is a real file. If it is not, it only names the experiment in messages."""
    defined: Sequence[Sweep] = ()
    """Every sweep that the experiment's file defines."""
    needs: "Sequence[Experiment]" = ()
    """The stages that the experiment needs directly."""
    is_foreign: bool = False
    """Whether the file is another tool's, whose way of passing False and lists is kept."""
    study: Path | None = None
    """The absolute path of the study that it was loaded for. One in memory is named `Study`."""

    @functools.cached_property
    def stages(self) -> "list[Experiment]":
        """Return every stage, each after the stages that it needs. This experiment is the last."""
        return [*stages_of(self.needs), self]

    def has_stage(self, name: str) -> bool:
        """Return whether this sweep, or any stage that it needs, has this name."""
        return any(stage.sweep.name == name for stage in self.stages)

    @property
    def typed(self) -> str:
        """Return how a command that we suggest should name the experiment."""
        if self.study and self.study.is_file():
            return near_path(str(self.study))
        if self.is_file:
            return near_path(os.path.abspath(self.path))
        return near_path(str(self.run_folder))

    @property
    def places(self) -> dict[str, str]:
        """Return the run folder of each stage in `needs`, relative to this one's run folder."""
        return {
            need.sweep.name: os.path.relpath(need.run_folder, self.run_folder)
            for need in self.needs
        }

    def searching(self, search: Assignments, trials: int | None) -> "Experiment":
        """Return the experiment with `--search` and `--trials` applied.

        A searched parameter replaces an exclusive axis of the same name.
        """
        if not search and trials is None:
            return self
        added = read_search(search)
        if trials is None:
            trials = self.sweep.trials
        exclusive = {key: axis for key, axis in self.sweep.exclusive.items() if key not in added}
        sweep = dataclasses.replace(
            self.sweep, search={**self.sweep.search, **added}, exclusive=exclusive, trials=trials
        )
        return dataclasses.replace(self, sweep=sweep)

    @property
    def origin(self) -> str:
        """Return the experiment's name in plans, which is the same wherever it is launched from."""
        if self.is_file:
            return os.path.relpath(self.path, self.directory)
        return str(self.path)

    @property
    def run_folder(self) -> Path:
        runs = self.directory / "runs"
        if self.scratch:
            return runs / ".smoke" / self.scratch
        return runs / self.sweep.name

    @property
    def env(self) -> dict[str, str]:
        """Return the sweep's environment variables, with each value as text."""
        env = {}
        for name, value in self.sweep.env.items():
            if isinstance(value, os.PathLike):
                env[name] = os.fspath(value)
            else:
                env[name] = str(value)
        return env

    def grid(self, overrides: Overrides) -> Grid:
        """Return the grid of this experiment's own sweep, with `--set` applied."""
        return self.grids(overrides)[self.sweep.name]

    def grids(self, overrides: Overrides) -> dict[str, Grid]:
        """Return the grid of every stage by the stage's name, with `--set` applied."""
        grids: dict[str, Grid] = {}
        for stage, keys in zip(self.stages, self.set_keys(overrides).values(), strict=True):
            upstream = {
                need.sweep.name: grids[need.sweep.name].as_upstream(need.sweep, need.run_folder)
                for need in stage.needs
            }
            stage_overrides = {key: overrides[typed] for key, typed in keys.items()}
            try:
                grids[stage.sweep.name] = stage._expand(stage_overrides, upstream)
            except SweepError as error:
                message = str(error)  # This starts with the path of the stage's file.
                if self.needs or self._is_in_study_file:
                    kind = "stage" if self.needs else "sweep"
                    message = f"the {kind} {stage.sweep.name} of {message}"
                raise SweepError(message) from None
        return grids

    def set_keys(self, overrides: Overrides) -> dict[str, dict[str, str]]:
        """For each stage, map the parameters that `--set` changes to their keys as typed."""
        needs = {stage.sweep.name: stage.places for stage in self.stages}
        return keys_by_stage([stage.sweep for stage in self.stages], needs, overrides)

    def set_prefix(self, stage: str) -> str:
        """Return what must precede a key of this experiment's `--set` for it to reach `stage`."""
        if stage == self.sweep.name:
            return ""
        return f"{stage}:"

    def _expand(self, overrides: Overrides, upstream: Mapping[str, Upstream]) -> Grid:
        # Expanding calls `refine`, which is the user's code and may import files beside it.
        if self.is_file:
            context = running_user_code(self.path)
        else:
            context = explaining_errors(self.path)
        with context:
            sources = None
            # Another tool's file keeps that tool's meaning, in which all candidates are draws.
            if self.sweep.tune is not None and not self.is_foreign:
                sources = present_sources(self.sweep, self.directory, self.run_folder)
            return expand(self.sweep, str(self.directory), overrides, upstream, sources)

    def error(self, message: str) -> SweepError:
        """Return an error whose message starts with the experiment's path."""
        if self._is_in_study_file:
            return SweepError(f"{self.path}: {self.sweep.name}: {message}")
        return SweepError(f"{self.path}: {message}")

    @property
    def _is_in_study_file(self) -> bool:
        return self.study == Path(os.path.abspath(self.path))


def stages_of(experiments: Iterable[Experiment]) -> list[Experiment]:
    """Return these experiments and all that they need, each once and after what it needs."""
    by_name: dict[str, Experiment] = {}
    for experiment in experiments:
        for stage in experiment.stages:
            by_name.setdefault(stage.sweep.name, stage)
    return list(by_name.values())


def typed_for(stage: str, last: Sequence[Experiment]) -> str:
    """Return how a command that we suggest should name a stage, given the source's last stages."""
    having = (experiment for experiment in reversed(last) if experiment.has_stage(stage))
    return next(having, last[-1]).typed


def make_experiment(
    path: Path, sweep: Sweep, called_from: Path, warnings: Sequence[str] = ()
) -> Experiment:
    """Return an experiment for a sweep, whose `directory` is taken relative to `called_from`."""
    directory = Path(os.path.abspath(called_from / os.path.expanduser(sweep.directory)))
    if not directory.is_dir():
        raise SweepError(f"directory {directory} does not exist. Create it, or fix the path.")
    return Experiment(path, sweep, directory, warnings=warnings)


def main_sweep(defined: Mapping[str, Sweep], stage: str | None, advice: str) -> Sweep:
    """Return the sweep of a file that no other sweep needs.

    If there are several and `stage` names no sweep of the file, the error gives `advice`.
    """
    last = last_stages(defined)
    names = {sweep.name for sweep in defined.values()}
    for sweep in defined.values():
        if any(is_stage_name(need) and need not in names for need in sweep.needs):
            return sweep  # Resolving this sweep's needs will report the unknown name.
    if len(last) > 1 and stage not in names:
        raise SweepError(f"defines the sweeps {', '.join(last)}. {advice}, or give --stage.")
    # If every sweep is needed, resolving the needs of the first will report the cycle.
    candidates = last or defined
    return next(iter(candidates.values()))
