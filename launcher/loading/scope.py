"""Which sweeps a command means: a file's main sweep, all those of a study, or one stage."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import SweepError
from ..parameters.overrides import split_assignment
from ..planning.stage_overrides import has_parameter
from ..planning.stages import EVERY_STAGE
from .experiment import Experiment, stages_of
from .sources import Source, load_source, stage_of
from .studies import LoadedStudy, as_outside

_ONLY_READ = "Only `report`, `best` and `curves` read results that gen-sweep did not launch."


@dataclass(frozen=True)
class Scope:
    """A scope holds the sweeps that a command means for their own sake, and not only as needs."""

    sweeps: Sequence[Experiment]
    last: Sequence[Experiment]
    """These are the source's last stages. With `--stage`, a study keeps those that include it."""
    study: LoadedStudy | None = None
    """This is set if a whole study is meant."""

    @property
    def stages(self) -> list[Experiment]:
        """Return the sweeps and all that they need, each after the stages that it needs."""
        return stages_of(self.sweeps)

    def wants(self, stage: Experiment) -> bool:
        """Return whether a stage is one of the sweeps."""
        return any(stage.sweep.name == each.sweep.name for each in self.sweeps)

    def overrides_by_sweep(self, assignments: Sequence[str]) -> dict[str, list[str]]:
        """Return each sweep's part of `--set`, by the sweep's name."""
        if self.study:
            return self.study.overrides_by_member(assignments)
        [experiment] = self.sweeps
        if experiment.study:
            _refuse_other_sweeps(experiment, assignments)
        return {experiment.sweep.name: list(assignments)}

    def error(self, message: str) -> SweepError:
        """Return an error whose message starts with the path of the study or the experiment."""
        return (self.study or self.sweeps[0]).error(message)


def load_scope(
    source: Source, stage: str | None = None, index: int | None = None, total: int | None = None
) -> Scope:
    """Load a source, and keep to `stage` if that names one. The rest is as for `load_source`."""
    outside = as_outside(source)
    if outside:
        raise SweepError(f"{outside.path} is no experiment file or run folder. {_ONLY_READ}")
    loaded = load_source(source, index, total, stage)
    if isinstance(loaded, Experiment):
        return Scope([stage_of(loaded, stage)], [loaded])
    if not loaded.members:
        raise loaded.error(f"the study has no sweep of its own. {_ONLY_READ}")
    if stage is None or stage == EVERY_STAGE:
        return Scope(loaded.members, loaded.members, loaded)
    last = [member for member in loaded.members if member.has_stage(stage)]
    return Scope([loaded.stage(stage)], last)


def _refuse_other_sweeps(experiment: Experiment, assignments: Sequence[str]) -> None:
    """Refuse a `NAME:KEY` for a sweep that `--stage` left out, which would pass for a parameter."""
    for assignment in assignments:
        key, _ = split_assignment("--set", assignment)
        name, colon, _ = key.partition(":")
        if colon and not experiment.has_stage(name) and not has_parameter(experiment.sweep, key):
            raise SweepError(
                f"--set {assignment}: --stage {experiment.sweep.name} leaves out {name!r}."
            )
