"""Turning each of a study's sources into an experiment, a run folder or results from elsewhere."""

import dataclasses
import itertools
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import SweepError, suggest
from ..parameters.labels import Labels, read_labels
from ..parameters.metric import Declared
from ..parameters.overrides import parse_overrides, split_assignment
from ..planning.stage_overrides import has_parameter
from ..planning.stages import FILE_ENDINGS
from ..planning.study import Study
from ..planning.sweep import Sweep
from .experiment import Experiment, make_experiment, stages_of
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

    def adopted(self, experiment: Experiment) -> Experiment:
        """Return an experiment as a part of this study, which has one tmuxp file and one share."""
        study = Path(os.path.abspath(self.path))
        return dataclasses.replace(experiment, study=study, share=None, output=Experiment.output)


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
        return stages_of(self.members)

    def stage(self, name: str) -> Experiment:
        """Return the sweep or the earlier stage that has this name."""
        by_name = {stage.sweep.name: stage for stage in self.stages}
        if name not in by_name:
            raise self.error(f"there is no sweep or stage {name!r}. {suggest(name, by_name)}")
        return by_name[name]

    def overrides_by_member(self, assignments: Sequence[str]) -> dict[str, list[str]]:
        """Return each sweep's part of `--set`, by the sweep's name.

        `KEY` is for the sweeps that have that parameter, and `NAME:KEY` for the stage of that name.
        A sweep that needs another is told of that one's changes, so that it builds on those jobs.
        """
        by_member: dict[str, dict[str, str]] = {member.sweep.name: {} for member in self.members}
        parse_overrides(assignments)
        for assignment in assignments:
            key, value = split_assignment("--set", assignment)
            changed = {m.sweep.name: key for m in self.members if has_parameter(m.sweep, key)}
            name, colon, own_key = key.partition(":")
            if colon and not changed:
                changed = {self.stage(name).sweep.name: own_key}
            if not changed:
                raise self.error(
                    f"--set {assignment}: no sweep has that parameter. To add it to one, name "
                    f"the sweep, as in --set {next(iter(by_member), 'NAME')}:{assignment}."
                )
            for member, (name, own_key) in itertools.product(self.members, changed.items()):
                if member.has_stage(name):
                    typed = member.set_prefix(name) + own_key
                    # What is given for one sweep by name overrides what is given for all.
                    if own_key != key or typed not in by_member[member.sweep.name]:
                        by_member[member.sweep.name][typed] = f"{typed}={value}"
        return {name: list(texts.values()) for name, texts in by_member.items()}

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
    files: dict[Path, Experiment] = {}

    def load_once(path: Path) -> Experiment:
        # A file that was run twice would give two different sweeps, if they hold a function.
        if path.resolve() not in files:
            files[path.resolve()] = file.adopted(load(path))
        return files[path.resolve()]

    loaded = LoadedStudy(
        path=file.path,
        folder=folder,
        sources=[_load_source(file, source, folder, load_once) for source in study.sources],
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
        # In memory, a sweep has the origin that it has alone, so its launches stay its own.
        origin = file.path if file.is_file else Path(f"Sweep({source.name!r})")
        try:
            member = make_experiment(origin, source, Path.cwd())
        except SweepError as error:
            raise SweepError(f"{file.path}: {source.name}: {error}") from None
        member = dataclasses.replace(member, defined=file.defined, is_file=file.is_file)
        return with_needs(file.adopted(member), load)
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
