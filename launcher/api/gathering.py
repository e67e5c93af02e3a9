"""Gathering what a report draws on: sweeps, run folders, studies and results from elsewhere."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..backends.registry import fetch
from ..errors import SweepError
from ..loading.experiment import Experiment
from ..loading.sources import Source, folder_named, load_source
from ..loading.studies import LoadedStudy, Outside, as_outside
from ..parameters.labels import Labels
from ..parameters.overrides import as_assignments
from ..results.bundles.stored import Bundle, open_bundle
from ..results.code_axis import with_code
from ..results.readings import Readings
from ..results.sweeps import ReportSweep, from_folder, from_grid, left_out
from ..runtime import log
from ..state.copies import stage_folders
from ..state.grids import Flags, TodaysGrids
from ..state.selection import SET_NEEDS_THE_FILE, Filters, Selection
from ..state.states import NOT_LAUNCHED, JobStatus
from ..store.folder import RunFolder
from .looking import backends_of, code_of, current_stages
from .questions import Question
from .writing import check_not_a_document

_Loaded = Experiment | LoadedStudy | Path | Outside


class _Part(NamedTuple):
    """One source of jobs, and which of them are meant."""

    source: Experiment | Path | Outside
    stage: str | None = None
    overrides: tuple[str, ...] = ()


class Stage(NamedTuple):
    """A source of a report, or a stage that one needs."""

    sweep: ReportSweep
    source: Experiment | Path | Outside
    is_reported: bool
    is_needed: bool = True
    """This is false for a stage that only an earlier launch has needed."""

    @property
    def folder(self) -> RunFolder | None:
        return _folder_of(self.source)


class Results:
    """The sources of a report. Each is loaded and read once, however many tables are made."""

    def __init__(self, sources: Sequence[Source], stage: str | None = None) -> None:
        if not sources:
            raise SweepError("name an experiment file, a run folder or a Sweep.")
        by_label = {_label(source, place): source for place, source in enumerate(sources, 1)}
        self._sources = {label: _load(source, stage) for label, source in by_label.items()}
        self.studies = [each for each in self._sources.values() if isinstance(each, LoadedStudy)]
        self.bundles = [study for study in self.studies if isinstance(study, Bundle)]
        self.is_study = any(not isinstance(s, Bundle) or s.contents.is_study for s in self.studies)
        """A bundle of one experiment has outputs, but its tables look like that experiment's."""
        self.labels = Labels()
        for study in self.studies:
            self.labels |= study.labels
        self.readings = Readings(remembers=any(study.outputs for study in self.studies))
        self.colours: dict[tuple[str, str], int] | None = None
        """This holds a study's `Layout.colours`, once a table has needed them."""
        self._sweeps: dict[tuple[object, ...], ReportSweep] = {}

    def of_study(self, study: LoadedStudy) -> "Results":
        """Return the results of one of the studies alone, from which its outputs are made."""
        if len(self._sources) == 1:
            return self
        return Results([study])

    def sweeps(self, question: Question) -> list[ReportSweep]:
        """Return the jobs of each source that a question covers. No two get the same name."""
        if question.set and question.all:
            raise SweepError(SET_NEEDS_THE_FILE)
        labelled = []
        for label, source in self._sources.items():
            if isinstance(source, Bundle):
                sweeps = source.sweeps(question.view)
                labelled += [(f"{label}: {sweep.name}", sweep) for sweep in sweeps]
            else:
                parts = _parts(label, source, question)
                labelled += [(name, self._sweep(part, question)) for name, part in parts]
        names = Counter(sweep.name for _, sweep in labelled)
        return [
            replace(sweep, name=label) if names[sweep.name] > 1 else sweep
            for label, sweep in labelled
        ]

    def stages(self, ssh: bool) -> list[Stage]:
        """Return each source, and then each stage that any of them needs or has needed, once."""
        question = Question(ssh=ssh)
        loaded = self._sources.items()
        sources = [part.source for item in loaded for _, part in _parts(*item, question)]
        stages = [Stage(*pair, True) for pair in zip(self.sweeps(question), sources, strict=True)]
        folders = {stage.folder for stage in stages}
        upstream: list[tuple[Experiment | Path, bool]] = []
        for source in sources:
            if isinstance(source, Experiment):
                upstream += [(stage, True) for stage in source.stages]
        for source in sorted(sources, key=lambda source: isinstance(source, Experiment)):
            folder = _folder_of(source)
            for launched in stage_folders(folder) if folder else ():
                upstream.append((Path(launched.path), isinstance(source, Path)))
        for source, is_needed in upstream:
            if _folder_of(source) not in folders:
                folders.add(_folder_of(source))
                sweep = self._sweep(_Part(source), question)
                stages.append(Stage(sweep, source, False, is_needed))
        return stages

    def check_writable(self, path: str | os.PathLike[str]) -> None:
        """Refuse to write over a manuscript or results from elsewhere, or into their folders."""
        check_not_a_document(path)
        target = Path(path).resolve()
        for source in self._outside():
            if source.is_table:
                places = [source.folder / source.path]
            else:
                sweep = self._sweep(_Part(source), Question())
                places = [Path(job.output.dir) for job in sweep.jobs]
            if not {target, *target.parents}.isdisjoint(place.resolve() for place in places):
                raise SweepError(
                    f"{path} is part of {source.path}, which is only ever read. Write elsewhere."
                )

    def _outside(self) -> list[Outside]:
        of_studies = (source for study in self.studies for source in study.sources)
        return [s for s in (*self._sources.values(), *of_studies) if isinstance(s, Outside)]

    def _sweep(self, part: _Part, question: Question) -> ReportSweep:
        source = part.source
        key: tuple[object, ...] = (id(source),)
        if not isinstance(source, Outside):
            key += (part.stage, part.overrides, question.all, question.unfinished)
        if key not in self._sweeps:
            if isinstance(source, Outside):
                self._sweeps[key] = _read_outside(source)
            else:
                selection = Selection(source, Filters(set=part.overrides, stage=part.stage))
                self._sweeps[key] = _read_launched(selection, question)
        return self._sweeps[key]


def _label(source: Source, position: int) -> str:
    """Label a source by its path, or a `Sweep` by its position, since names may repeat."""
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    return f"sweep {position}"


def _load(source: Source, stage: str | None) -> _Loaded:
    found = open_bundle(source) or as_outside(source) or folder_named(source)
    return found or load_source(source, stage=stage)


def _folder_of(source: Experiment | Path | Outside) -> RunFolder | None:
    if isinstance(source, Outside):
        return None
    return RunFolder(source.run_folder if isinstance(source, Experiment) else source)


def _parts(label: str, source: _Loaded, question: Question) -> Iterator[tuple[str, _Part]]:
    overrides = tuple(as_assignments(question.set))
    if isinstance(source, Outside):
        yield label, _Part(source)
    elif not isinstance(source, LoadedStudy):
        yield label, _Part(source, question.stage, overrides)
    elif question.stage:
        yield label, _Part(source.stage(question.stage), None, overrides)
    else:
        yield from _study_parts(source, overrides)


def _study_parts(study: LoadedStudy, overrides: Sequence[str]) -> Iterator[tuple[str, _Part]]:
    by_member = study.overrides_by_member(overrides)
    for source in study.sources:
        if isinstance(source, Experiment):
            name = source.sweep.name
            yield name, _Part(source, overrides=tuple(by_member[name]))
        elif isinstance(source, Outside):
            yield source.path, _Part(source)
        else:
            yield os.fspath(source), _Part(source)


def _read_outside(source: Outside) -> ReportSweep:
    if source.is_table:
        from ..results.outside.published import read_published

        return read_published(source)
    from ..results.outside.folders import read_folders

    return read_folders(source)


def _read_launched(selection: Selection, question: Question) -> ReportSweep:
    """Fetch a source's results, and return the jobs of it that the report covers."""
    folder = selection.folder
    # A result rests on its upstream jobs' code too, which only their hosts may know.
    backends = backends_of(selection.all_folders, question.ssh)
    statuses = current_stages([folder], backends)[folder]
    fetch([backend for backend in backends if backend.folder == folder], statuses)
    sweep = replace(_covered(selection, statuses, question.all), typed=selection.typed)
    codes = code_of(selection, {folder: statuses}).jobs(folder)
    return with_code(sweep, codes, question.unfinished)


def _covered(selection: Selection, statuses: Sequence[JobStatus], every_job: bool) -> ReportSweep:
    folder = selection.folder
    grids = selection.grids.get(folder)
    if grids is None:
        return from_folder(folder, statuses)
    if every_job:
        return replace(from_folder(folder, statuses), measure=grids.experiment.sweep)
    grid = grids.under(selection.default_flags(folder, statuses))
    sweep = from_grid(grids.experiment, grid, statuses)
    if statuses and _is_unlaunched(sweep) and not selection.overrides:
        sweep = _as_last_launched(grids, statuses) or sweep
    if sweep.outside:
        log.warning(left_out(sweep))
    return sweep


def _as_last_launched(grids: TodaysGrids, statuses: Sequence[JobStatus]) -> ReportSweep | None:
    """Return the grid under the newest launch's `--set`, if any job of that has been launched."""
    flags = Flags.of(max((status.plan for status in statuses), key=lambda plan: plan.number))
    if grids.ids_under(flags) is None:  # the file has changed since
        return None
    sweep = from_grid(grids.experiment, grids.under(flags), statuses)
    if _is_unlaunched(sweep):
        return None
    overrides = " ".join(flags.overrides)
    log.warning("%s was launched only with --set. Using: %s", sweep.name, overrides)
    return sweep


def _is_unlaunched(sweep: ReportSweep) -> bool:
    return all(job.state == NOT_LAUNCHED for job in sweep.jobs)
