"""Turning each of a study's sources into an experiment, a run folder or results from elsewhere."""

import dataclasses
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import SweepError, suggest
from ..parameters.labels import Labels, read_labels
from ..parameters.metric import Declared
from ..parameters.overrides import split_assignment
from ..planning.stage_overrides import has_parameter
from ..planning.stages import FILE_ENDINGS
from ..planning.study import Study
from ..planning.sweep import Sweep
from .experiment import Experiment, make_experiment
from .stages import check_names, with_needs

_TABLE_ENDINGS = (".csv", ".tsv")
_WILDCARD = re.compile(r"[{*]")


@dataclass(frozen=True)
class Outside:
    """Results that gen-sweep did not launch: a CSV file, or the folders that fit a pattern."""

    folder: Path
    """This is the folder that `path` starts from."""
    path: str
    name: str | None = None
    metric: Declared = None

    @property
    def is_table(self) -> bool:
        return self.path.lower().endswith(_TABLE_ENDINGS) and not _WILDCARD.search(self.path)


def as_outside(source: object, folder: Path = Path()) -> Outside | None:
    """Return the results from elsewhere that a source names, or None if it names something else."""
    if isinstance(source, Mapping):
        path = os.path.expanduser(source["path"])
        return Outside(folder, path, source.get("name"), source.get("metric"))
    if not isinstance(source, str | os.PathLike):
        return None
    outside = Outside(folder, os.path.expanduser(source))
    if outside.is_table and not (folder / outside.path).is_dir():
        return outside
    if _WILDCARD.search(outside.path) and not (folder / outside.path).exists():
        return outside
    return None


@dataclass(frozen=True)
class StudyFile:
    """A `Study` as its file defines it, before its sources have been loaded."""

    path: Path
    study: Study
    defined: Sequence[Sweep] = ()
    """Every sweep that the file defines."""
    is_file: bool = True


@dataclass(frozen=True)
class LoadedStudy:
    """A study whose sweeps have been loaded, each with the stages that it needs."""

    path: Path
    folder: Path
    """This is the folder that the study's paths start from."""
    sources: Sequence[Experiment | Path | Outside]
    """A path is a run folder. Like results from elsewhere, it is reported and never launched."""
    labels: Labels
    outputs: Mapping[Path, Mapping[str, Any] | str]
    defined: Sequence[Sweep] = ()
    is_file: bool = True

    @property
    def members(self) -> list[Experiment]:
        """Return the study's own sweeps."""
        return [source for source in self.sources if isinstance(source, Experiment)]

    @property
    def stages(self) -> list[Experiment]:
        """Return every sweep and all that they need, each after the stages that it needs."""
        by_name: dict[str, Experiment] = {}
        for member in self.members:
            for stage in member.stages:
                by_name.setdefault(stage.sweep.name, stage)
        return list(by_name.values())

    def stage(self, name: str) -> Experiment:
        """Return the sweep or the earlier stage that has this name."""
        by_name = {stage.sweep.name: stage for stage in self.stages}
        if name not in by_name:
            raise self.error(f"there is no sweep or stage {name!r}. {suggest(name, by_name)}")
        return by_name[name]

    def overrides_by_member(self, assignments: Sequence[str]) -> dict[str, list[str]]:
        """Return each sweep's part of `--set`, by the sweep's name.

        `KEY` is for the sweeps that have that parameter, and `NAME:KEY` for those that are or need
        the stage of that name.
        """
        by_member: dict[str, list[str]] = {member.sweep.name: [] for member in self.members}
        for assignment in assignments:
            key, _ = split_assignment("--set", assignment)
            name, colon, _ = key.partition(":")
            meant = [
                member
                for member in self.members
                if has_parameter(member.sweep, key)
                or (colon and name in (stage.sweep.name for stage in member.stages))
            ]
            if not meant:
                raise self.error(
                    f"--set {assignment}: no sweep has that parameter. To add it to one, name "
                    f"the sweep, as in --set {next(iter(by_member), 'NAME')}:{assignment}."
                )
            for member in meant:
                by_member[member.sweep.name].append(assignment)
        return by_member

    def error(self, message: str) -> SweepError:
        """Return an error whose message starts with the study's path."""
        return SweepError(f"{self.path}: {message}")


def with_sources(file: StudyFile, load: Callable[[Path], Experiment]) -> LoadedStudy:
    """Load a study's sources, using `load` for other files. Paths start at its file's folder."""
    folder = file.path.parent if file.is_file else Path()
    study = file.study
    outputs: dict[Path, Mapping[str, Any] | str] = {}
    for given, options in study.outputs.items():
        path = Path(os.path.normpath(folder / os.path.expanduser(given)))
        if path in outputs:
            raise SweepError(f"{file.path}: outputs has {path} twice. Keep one.")
        outputs[path] = options or {}
    loaded = LoadedStudy(
        path=file.path,
        folder=folder,
        sources=[_load_source(file, source, folder, load) for source in study.sources],
        labels=read_labels(study.labels, study.order),
        outputs=outputs,
        defined=file.defined,
        is_file=file.is_file,
    )
    check_names([stage for member in loaded.members for stage in member.stages])
    names = [member.sweep.name for member in loaded.members]
    for name in names:
        if names.count(name) > 1:
            raise loaded.error(f"the study has the sweep {name!r} twice. Keep one.")
    return loaded


def _load_source(
    file: StudyFile, source: Any, folder: Path, load: Callable[[Path], Experiment]
) -> Experiment | Path | Outside:
    outside = as_outside(source, folder)
    if outside:
        return outside
    by_name = {sweep.name: sweep for sweep in file.defined}
    if isinstance(source, str):
        source = by_name.get(source, source)
    if isinstance(source, Sweep):
        try:
            member = make_experiment(file.path, source, Path.cwd())
        except SweepError as error:
            raise SweepError(f"{file.path}: {source.name}: {error}") from None
        member = dataclasses.replace(member, defined=file.defined, is_file=file.is_file)
        return with_needs(member, load)
    path = folder / Path(source).expanduser()
    if path.is_dir():
        return path
    if path.is_file() and path.suffix.lower() in FILE_ENDINGS:
        return with_needs(load(path), load)
    if path.is_file():
        raise SweepError(
            f"{file.path}: {path} is neither an experiment file nor a CSV file. "
            "Save a spreadsheet as CSV."
        )
    raise SweepError(
        f"{file.path}: the study has {path}, which is not there. Its paths start from its folder."
    )
