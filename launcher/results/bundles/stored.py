"""The stored form of a bundle, and opening one as a study. docs/run-folder.md describes it."""

import functools
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from ...code.agreement import Part
from ...code.study import JobCode
from ...errors import SweepError
from ...loading.studies import LoadedStudy
from ...metrics.reading import Reading
from ...parameters.labels import Labels
from ...parameters.metric import Metric
from ...planning.study import APPENDIX
from ...store.encoding import decode
from ..appendix.document import Section
from ..sweeps import ReportSweep

FORMAT = 1
FORMAT_KEY = "gen_sweep_bundle"
CONTENTS_FILE = "bundle.json"

_FIRST_BYTES = 64  # the key of the format comes first, which tells a bundle from an experiment


class View(NamedTuple):
    """The keywords of `report` that decide which jobs there are to choose from."""

    stage: str | None = None
    overrides: tuple[str, ...] = ()
    all: bool = False
    unfinished: bool = False

    @property
    def flags(self) -> str:
        words = [f"--stage {self.stage}"] if self.stage else []
        words += [f"--set {override}" for override in self.overrides]
        words += ["--all"] * self.all + ["--unfinished"] * self.unfinished
        return " ".join(words)


@dataclass(frozen=True)
class StoredCode:
    """A `JobCode`, whose parts JSON could not have as keys."""

    label: str
    parts: list[tuple[str, str, list[str]]]
    """Each has a stage, a file, and the file's fingerprints."""
    versions: dict[str, str]
    changed: list[str]
    is_mixed: bool

    @staticmethod
    def of(code: JobCode) -> "StoredCode":
        parts = sorted((*part, sorted(contents)) for part, contents in code.code.items())
        return StoredCode(code.label, parts, dict(code.versions), list(code.changed), code.is_mixed)

    def opened(self) -> JobCode:
        code = {Part(stage, name): frozenset(contents) for stage, name, contents in self.parts}
        return JobCode(self.label, code, self.versions, self.changed, self.is_mixed)


@dataclass(frozen=True)
class StoredSweep:
    """A sweep as a report sees it, with what its jobs' folders would have given."""

    sweep: ReportSweep
    """Its jobs have no `code` and no `reader`, which the other fields stand for."""
    codes: list[StoredCode]
    code_of_job: list[int | None]
    metrics: list[Metric]
    """Each has only the fields that locate a reading."""
    readings: list[list[Reading | str | None]]
    """Each job has an entry for each metric. A text says why it could not be read."""

    def opened(self) -> ReportSweep:
        """Return the sweep, with a reader for each job."""
        codes = [code.opened() for code in self.codes]
        jobs = [
            replace(
                job,
                code=None if number is None else codes[number],
                reader=functools.partial(_read, dict(zip(self.metrics, readings, strict=True))),
            )
            for job, number, readings in zip(
                self.sweep.jobs, self.code_of_job, self.readings, strict=True
            )
        ]
        return replace(self.sweep, jobs=jobs)


@dataclass(frozen=True)
class Contents:
    """All that a bundle's outputs are made from."""

    is_study: bool
    labels: Labels
    outputs: dict[str, dict[str, Any] | str]
    """The paths start from the bundle's folder, and bounds are given in full."""
    views: list[tuple[View, list[int]]]
    """Each view comes with the places of its sweeps in `sweeps`. The first is the default."""
    sweeps: list[StoredSweep]
    appendix: list[Section]


@dataclass(frozen=True, kw_only=True)
class Bundle(LoadedStudy):
    """An unpacked bundle is a study whose results have been read already."""

    contents: Contents
    opened: Sequence[ReportSweep] = field(repr=False)

    def sweeps(self, view: View) -> list[ReportSweep]:
        """Return the sweeps of a view, or raise SweepError if none of the outputs has needed it."""
        views = dict(self.contents.views)
        if view in views:
            return [self.opened[place] for place in views[view]]
        of_all_stages = (self.opened[place] for place in views.get(view._replace(stage=None), ()))
        named = [sweep for sweep in of_all_stages if sweep.name == view.stage]
        if not named:
            raise self.error(f"this bundle has no results for {view.flags}. Leave that out.")
        return named


def locator(metric: Metric) -> Metric:
    """Return a metric without the fields that say how its curve is scored or shown."""
    return replace(
        metric, minimize=False, at=None, last=1, early_stop=False, shared_scale=False, label=None
    )


def _read(readings: Mapping[Metric, Reading | str | None], metric: Metric) -> Reading | None:
    key = locator(metric)
    if key not in readings:
        names = ", ".join(dict.fromkeys(known.name for known in readings)) or "none"
        raise SweepError(
            f"the bundle has not got {metric.name!r}, or not as it is asked for here. For these "
            f"jobs it has only what its outputs read: {names}."
        )
    reading = readings[key]
    if isinstance(reading, str):
        raise SweepError(reading)
    return reading


def open_bundle(source: object) -> Bundle | None:
    """Return the bundle whose folder or file a source names, or None if it names anything else."""
    if not isinstance(source, str | os.PathLike):
        return None
    path = Path(source)
    if path.suffix.lower() == ".zip" and os.path.isfile(path):
        raise SweepError(f"{path} is packed. Unpack it, and name its folder.")
    if os.path.isdir(path):
        path /= CONTENTS_FILE
    if path.suffix != ".json" or not os.path.isfile(path):
        return None
    with open(path, "rb") as file:
        if FORMAT_KEY.encode() not in file.read(_FIRST_BYTES):
            return None
    try:
        contents = _read_contents(path)
        opened = [stored.opened() for stored in contents.sweeps]
        if any(place not in range(len(opened)) for _, places in contents.views for place in places):
            raise ValueError("a view has a sweep that is missing")
    except SweepError:
        raise
    except (ValueError, LookupError, TypeError) as error:
        raise SweepError(f"{path} is damaged: {error}. Unpack the bundle again.") from None
    outputs = {_inside(path, name): options for name, options in contents.outputs.items()}
    return Bundle(path, path.parent, (), contents.labels, outputs, contents=contents, opened=opened)


def _read_contents(path: Path) -> Contents:
    stored = json.loads(path.read_bytes().decode(errors="surrogateescape"))
    if stored[FORMAT_KEY] > FORMAT:
        raise SweepError(
            f"{path} has format {stored[FORMAT_KEY]}, and this gen-sweep reads up to {FORMAT}. "
            "Upgrade gen-sweep."
        )
    contents = decode(Contents, stored)
    if any(isinstance(each, str) and each != APPENDIX for each in contents.outputs.values()):
        raise ValueError("an output has no options")
    return contents


def _inside(file: Path, name: str) -> Path:
    """Return an output's path. A bundle is a stranger's, so it may write only beside itself."""
    path = file.parent / PurePosixPath(name)
    if not path.resolve().is_relative_to(file.parent.resolve()):
        raise SweepError(f"{file} has the output {name}, which is outside its folder.")
    return path
