"""`bundle`: a zip from which a study's outputs can be rebuilt elsewhere, and that names nobody."""

import os
import shlex
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..code.variables import secrets_in
from ..errors import ActionFailed, SweepError
from ..loading.experiment import Experiment
from ..loading.sources import Source
from ..loading.studies import LoadedStudy
from ..parameters.overrides import as_assignments
from ..planning.study import APPENDIX
from ..results.bundles import archive
from ..results.bundles.anonymity import Anonymiser
from ..results.bundles.code_files import Sources, anonymous_code, experiment_files, recorded_files
from ..results.bundles.identities import Identities
from ..results.bundles.stored import CONTENTS_FILE, Contents, View
from ..results.bundles.storing import NotedReadings, contents_file, stored_sweep
from ..results.normalization import read_bounds
from ..results.sweeps import ReportSweep
from ..results.table import Tables
from ..runtime import gc_paused, log
from ..state.selection import Names
from ..text import as_utf8, value_text
from .appendices import appendix_sections, appendix_text
from .arguments import public
from .gathering import Results, Stage
from .outcomes import Report
from .outputs import check_outputs, with_paths
from .questions import Question
from .reports import report
from .writing import ending_of, write

_Outputs = dict[str, dict[str, Any] | str]

_DEFAULT = "the table"
_CHECKED_ENDINGS = (".md", ".tex", ".txt", ".csv", ".jsonl")  # the others hold encoded images


@dataclass(frozen=True)
class Bundled:
    """What `bundle` has packed."""

    members: list[str]
    """These are the names of the files in the zip."""
    outputs: list[str]
    """The bundle's command writes these files."""
    replaced: list[str]
    """These names and values of variables were found and replaced. Secrets are not among them."""


@public
def bundle(
    source: Source,
    *,
    output: str | os.PathLike[str],
    metric: Names = None,
    hide: Names = None,
    allow: Names = None,
    ssh: bool = True,
) -> Bundled:
    """Write a zip of the scores, curves, settings and code. docs/appendix.md describes it.

    `metric` names more metrics to pack. The words in `hide` are replaced besides the names that
    gen-sweep knows, and those in `allow` are kept. If any name would remain, or the bundle would
    not give the same numbers, this raises SweepError and writes nothing.
    """
    ending_of(output, [".zip"])
    hidden, allowed = _words("hide", hide), _words("allow", allow)
    results = Results([source])
    if results.bundles:
        raise SweepError(f"{results.bundles[0].folder} is a bundle already. Pass on its zip.")
    results.check_writable(output)
    readings = results.readings = NotedReadings()
    metrics = _words("metric", metric)
    has_metric = any(sweep.metrics for sweep in results.sweeps(Question(ssh=ssh)))
    # Where the sweeps name no metric, the reviewer's command has to.
    asked = [] if has_metric else metrics
    outputs = _outputs(results, asked)

    with tempfile.TemporaryDirectory() as scratch:
        originals = _make_all(results, asked, outputs, Path(scratch), ssh)
    if has_metric and metrics:
        report(results, metric=metrics, ssh=ssh)
    with gc_paused():
        contents = _contents(results, readings, outputs, ssh)
    stages = results.stages(ssh)
    experiments, code = _code(results, stages, contents)
    anonymiser = Anonymiser(_identities(results, stages, experiments | code), hidden, allowed)

    for secret in secrets_in(os.environ).values():
        anonymiser.secrets.add(secret)
    for _ in range(2):  # the first pass learns what the second has to hide wherever it is repeated
        anonymous, asked_anonymously = anonymiser.rewritten((contents, asked))
        members = _anonymous_files(experiments, code, anonymiser)
    members[CONTENTS_FILE] = contents_file(anonymous)
    tables = _rebuild(members[CONTENTS_FILE], asked_anonymously, originals, anonymiser)
    command = shlex.join(
        ["gen-sweep", "report", ".", *(f"--metric={m}" for m in asked_anonymously)]
    )
    left_out = [anonymiser.text(name) for name, text in code.items() if text is None]
    members[archive.README] = as_utf8(archive.readme(command, anonymous.outputs, left_out))
    members[archive.SCORES] = as_utf8(archive.scores_csv(tables))
    members[archive.CURVES] = as_utf8(archive.curves_csv(anonymous.sweeps))
    for name, content in members.items():
        anonymiser.check(name, content.decode(errors="surrogateescape"))
    write(output, archive.zipped(members))
    return Bundled(sorted(members), list(anonymous.outputs), sorted(anonymiser.replaced))


def _words(keyword: str, given: Names) -> list[str]:
    words = [given] if isinstance(given, str) else list(given or ())
    if not all(word.strip() for word in words):
        raise SweepError(f"--{keyword} has an empty word. Remove it.")
    return words


def _outputs(results: Results, metrics: Sequence[str]) -> _Outputs:
    """Return the outputs by their paths in the bundle, with options that need no other file."""
    outputs: _Outputs = {}
    for study in results.studies:
        check_outputs(study, report)
        for path, options in study.outputs.items():
            name = _place(path, study.folder, outputs)
            if isinstance(options, Mapping):
                outputs[name] = _self_contained(with_paths(options, study))
            else:
                outputs[name] = options
    usual: dict[str, Any] = {"metric": list(metrics)} if metrics else {}
    return outputs or {
        "outputs/table.md": usual,
        "outputs/table.tex": usual,
        "outputs/curves.pdf": usual,
        "outputs/appendix.md": APPENDIX,
    }


def _place(path: Path, folder: Path, taken: _Outputs) -> str:
    """Return an output's path in the bundle. One from outside the study's folder is brought in."""
    name = os.path.relpath(path, folder)
    if name.split("/")[0] in ("..", *archive.OWN_NAMES):
        name = f"outputs/{path.name}"
    while name in taken:
        name = f"outputs/{name}"
    return name


def _self_contained(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return an output's options in forms that JSON gives back unchanged, with bounds in full."""
    plain = dict(options)
    if plain.get("normalize"):
        plain["normalize"] = read_bounds(plain["normalize"]) or plain["normalize"]
    if isinstance(plain.get("labels"), Mapping):
        plain["labels"] = {value_text(name): text for name, text in plain["labels"].items()}
    for keyword in ("set", "where"):
        if isinstance(plain.get(keyword), Mapping):
            plain[keyword] = {key: _in_order(value) for key, value in plain[keyword].items()}
    if plain.get("set"):
        plain["set"] = as_assignments(plain["set"])
    return plain


def _in_order(value: Any) -> Any:
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _make_all(
    results: Results, metrics: Sequence[str], outputs: _Outputs, folder: Path, ssh: bool
) -> dict[str, Report]:
    """Write every output into a folder, and return the reports, with the default one first."""
    reports = {_DEFAULT: report(results, metric=metrics, ssh=ssh)}
    for name, options in outputs.items():
        path = folder / name
        try:
            if isinstance(options, Mapping):
                reports[name] = report(results, **options, ssh=ssh, output=path)
            else:
                write(path, as_utf8(appendix_text(results, path.suffix.lower(), ssh)))
        except SweepError as error:
            raise SweepError(f"{name} cannot be made, so no bundle was written: {error}") from None
        except ActionFailed as error:
            # Its curves have been read by now, and only the reviewer needs the extra that draws.
            if results.bundles:
                log.warning("%s was not tried out: %s", name, error)
    return reports


def _contents(results: Results, readings: NotedReadings, outputs: _Outputs, ssh: bool) -> Contents:
    """Return the sweeps of each view that an output needs, with the curves that were read."""
    questions = [Question(ssh=ssh)]
    for options in outputs.values():
        if isinstance(options, Mapping):
            chosen = {key: options[key] for key in options.keys() & {"stage", "set", "all"}}
            questions.append(
                Question(**chosen, unfinished=options.get("unfinished", False), ssh=ssh)
            )
    sweeps: dict[tuple[int, str], ReportSweep] = {}
    views: dict[View, list[int]] = {}
    for question in questions:
        of_view = {(id(sweep.jobs), sweep.name): sweep for sweep in results.sweeps(question)}
        sweeps |= of_view
        views[question.view] = list(map(list(sweeps).index, of_view))
    return Contents(
        is_study=results.is_study,
        labels=results.labels,
        outputs=outputs,
        views=list(views.items()),
        sweeps=[stored_sweep(sweep, readings) for sweep in sweeps.values()],
        appendix=appendix_sections(results, ssh),
    )


def _code(
    results: Results, stages: Sequence[Stage], contents: Contents
) -> tuple[dict[str, str | None], dict[str, str | None]]:
    """Return the files that declare the study, and those that its jobs and their stages ran."""
    declared: list[LoadedStudy | Experiment] = [
        *results.studies,
        *(s.source for s in stages if isinstance(s.source, Experiment)),
    ]
    paths = [each.path for each in declared if each.is_file]
    in_views = [stored.opened() for stored in contents.sweeps]
    jobs = {}
    for stage in stages:
        if stage.folder and stage.is_needed:
            sweeps = [stage.sweep, *(each for each in in_views if each.name == stage.sweep.name)]
            jobs[stage.folder] = [job for sweep in sweeps for job in sweep.jobs]
    return dict(experiment_files(paths)), dict(recorded_files(jobs))


def _identities(results: Results, stages: Sequence[Stage], sources: Sources) -> Identities:
    identities = Identities()
    projects = [stage.folder.project for stage in stages if stage.folder]
    for directory in dict.fromkeys([*projects, *(str(study.folder) for study in results.studies)]):
        identities.add_project(os.path.abspath(directory))
    identities.add_this_machine()
    for stage in stages:
        if stage.folder:
            identities.add_run_folder(stage.folder)
        if isinstance(stage.source, Experiment):
            identities.add_variables(stage.source.env)
    for text in filter(None, sources.values()):
        identities.add_accounts(text)
    return identities


def _anonymous_files(
    experiments: Sources, code: Sources, anonymiser: Anonymiser
) -> dict[str, bytes]:
    return {
        anonymiser.text(name): as_utf8(anonymous_code(name, text, anonymiser, name in experiments))
        for name, text in {**experiments, **code}.items()
        if text is not None
    }


def _rebuild(
    stored: bytes, metrics: Sequence[str], originals: Mapping[str, Report], anonymiser: Anonymiser
) -> Tables:
    """Make every output as a reviewer will, check them all, and return the default tables."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write(folder / CONTENTS_FILE, stored)
        results = Results([folder])
        rebuilt = _make_all(results, metrics, results.bundles[0].contents.outputs, folder, False)
        for path in sorted(folder.rglob("*")):
            if path.suffix.lower() in _CHECKED_ENDINGS and path.is_file():
                text = path.read_bytes().decode(errors="surrogateescape")
                anonymiser.check(os.path.relpath(path, folder), text)
    for (name, original), copy in zip(originals.items(), rebuilt.values(), strict=True):
        if _numbers(original) != _numbers(copy):
            raise SweepError(
                f"{name} would change once names and paths are replaced, so no bundle was "
                f"written. Those names are: {', '.join(anonymiser.replaced) or 'none'}. Pass any "
                "that is an ordinary word to --allow."
            )
    return rebuilt[_DEFAULT].tables


def _numbers(made: Report) -> list[str]:
    """Return all that a report's groups hold besides texts, in an order that no name affects."""
    return sorted(
        repr([group.n, group.mean, group.std, group.best, group.verdict, group.across_tasks])
        for group in made.groups
    )
