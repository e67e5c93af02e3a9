"""`report`, `best` and `curves`: what jobs have scored."""

import os
from collections.abc import Sequence

from ..errors import SweepError
from ..loading.sources import Source
from ..loading.studies import LoadedStudy
from ..parameters.labels import GivenLabels, GivenOrder
from ..parameters.metric import Declared
from ..parameters.overrides import Assignments
from ..results import formats
from ..results.drawing import Drawing
from ..results.normalization import Normalize
from ..results.notes import misspelt_labels
from ..results.winners import find_common_verdicts, find_verdicts
from ..runtime import log
from ..state.selection import Names
from .arguments import public
from .figures import check_figures, check_study_captions
from .gathering import Results
from .outcomes import FIRST_LINE, WRITERS, Curves, Report, Winners
from .outputs import check_outputs, write_outputs
from .questions import Question, Window
from .tables import make_tables
from .writing import ending_of, write

FilePath = str | os.PathLike[str]


@public
def report(
    *sources: Source | Results,
    metric: Declared = None,
    file: str | None = None,
    step: str | None = None,
    regex: str | None = None,
    minimize: bool = False,
    last: int | None = None,
    best: bool = False,
    auc: bool = False,
    at: int | float | None = None,
    window: Window = None,
    select_by: str | None = None,
    normalize: Normalize | None = None,
    shared_scale: bool = False,
    early_stop: bool = False,
    unfinished: bool = False,
    all: bool = False,
    set: Assignments = None,
    where: Assignments = None,
    group_by: Names = None,
    ignore: Names = None,
    stage: str | None = None,
    ssh: bool = True,
    digits: int | None = None,
    sort: str | None = None,
    baseline: str | None = None,
    interval: str = "student",
    labels: GivenLabels = None,
    order: GivenOrder = None,
    transpose: bool = False,
    difference: bool = False,
    plot: str = "curves",
    x: str | None = None,
    y: str | None = None,
    smooth: int | None = None,
    band: str | None = None,
    seeds: bool = False,
    width: str | int | float | None = None,
    explain: bool = False,
    profile: FilePath | None = None,
    output: FilePath | Sequence[FilePath] | None = None,
) -> Report:
    """Score each done job by a metric's last value, and summarise the scores over seeds.

    `metric` is given as in a `Sweep`, whose own is the default. `last=K` averages K values,
    `best` takes the best, and `auc` the area under the curve, each up to step `at`. `normalize` is
    "range", a file of bounds, or each task's two bounds. An experiment stands for today's grid,
    with `set` applied, or with `all` for every launched job. Each `output`, and `profile`, is
    written in the form that its ending names. With `explain`, jobs whose steps are in different
    units lose their score at a step, and do not stop the report. docs/results.md has the rest.

    A source may also be a CSV file of results, a pattern of folders, or a study, whose `outputs`
    are then written too. docs/paper.md describes those.

    `plot` chooses the kind of figure that an `output` shows, and `x`, `y`, `smooth`, `band`,
    `seeds` and `width` shape it. Its caption is written beside it. See docs/figures.md.
    """
    question = Question(
        metric=metric,
        file=file,
        step=step,
        regex=regex,
        minimize=minimize,
        last=last,
        best=best,
        auc=auc,
        at=at,
        window=window,
        select_by=select_by,
        normalize=normalize,
        shared_scale=shared_scale,
        early_stop=early_stop,
        unfinished=unfinished,
        all=all,
        set=set,
        where=where,
        group_by=group_by,
        ignore=ignore,
        stage=stage,
        ssh=ssh,
        digits=digits,
        sort=sort,
        baseline=baseline,
        interval=interval,
        labels=labels,
        order=order,
        transpose=transpose,
        difference=difference,
        drawing=Drawing(plot=plot, x=x, y=y, smooth=smooth, band=band, seeds=seeds, width=width),
        explain=explain and not (output or profile),
    )
    paths = [os.fspath(path) for path in _as_list(output)]
    for path in paths:
        ending_of(path, formats.ENDINGS)
    if profile:
        ending_of(profile, formats.PROFILE_ENDINGS, "--profile")
    check_figures(question.drawing, paths, os.fspath(profile or ""))
    results, studies = _open(sources, stage)
    for study in studies:
        check_outputs(study, report)
        check_study_captions(study)
    tables = make_tables(results, question)
    if (studies or labels) and not (where or stage):  # otherwise a label's subject may be left out
        for warning in misspelt_labels(tables[0].cells, tables[0].layout.labels):
            log.warning(warning)

    contents: dict[str, bytes] = {}
    for path in paths:
        contents |= formats.contents(tables, path)
    if profile:
        if not any(table.whole_columns for table in tables):
            raise SweepError("--profile needs settings with a score on every task, and none has.")
        contents |= formats.profile_contents(tables, os.fspath(profile))
    for path in contents:
        results.check_writable(path)
        if isinstance(normalize, str | os.PathLike) and _is_same_file(path, normalize):
            raise SweepError(f"{path} holds the bounds of --normalize. Write elsewhere.")
    written = []
    failures = []
    for study in studies:
        outcome = write_outputs(study, results.of_study(study), report, ssh)
        written += outcome.written
        failures += outcome.failures
    for path, content in contents.items():
        write(path, content)
    return Report(tables, list(dict.fromkeys([*written, *contents])), failures)


def _open(
    sources: Sequence[Source | Results], stage: str | None
) -> tuple[Results, Sequence[LoadedStudy]]:
    """Return the results to report on, and the studies whose outputs are to be written.

    Results that are already open are those of a study, one of whose outputs is being made.
    """
    for source in sources:
        if isinstance(source, Results):
            return source, ()
    results = Results([source for source in sources if not isinstance(source, Results)], stage)
    return results, results.studies


@public
def best(
    source: Source,
    *,
    metric: Declared = None,
    file: str | None = None,
    step: str | None = None,
    regex: str | None = None,
    minimize: bool = False,
    last: int | None = None,
    best: bool = False,
    auc: bool = False,
    at: int | float | None = None,
    window: Window = None,
    select_by: str | None = None,
    normalize: Normalize | None = None,
    shared_scale: bool = False,
    early_stop: bool = False,
    unfinished: bool = False,
    all: bool = False,
    set: Assignments = None,
    where: Assignments = None,
    group_by: Names = None,
    ignore: Names = None,
    stage: str | None = None,
    ssh: bool = True,
    digits: int | None = None,
    top: int = 1,
    across_tasks: bool = False,
    output: FilePath | None = None,
) -> Winners:
    """Return each task's settings with the best mean, and the runners-up to rank `top`.

    Jobs are scored as by `report`.
    With `across_tasks`, all tasks get the settings with the best IQM of normalised scores.
    `output` names a .py or .yaml file for them. Only a file that `best` wrote is replaced.
    """
    question = Question(
        metric=metric,
        file=file,
        step=step,
        regex=regex,
        minimize=minimize,
        last=last,
        best=best,
        auc=auc,
        at=at,
        window=window,
        select_by=select_by,
        normalize=normalize,
        shared_scale=shared_scale,
        early_stop=early_stop,
        unfinished=unfinished,
        all=all,
        set=set,
        where=where,
        group_by=group_by,
        ignore=ignore,
        stage=stage,
        ssh=ssh,
        digits=digits,
        top=top,
        ranks=True,
        across_tasks=across_tasks,
    )
    if top < 1:
        raise SweepError(f"--top must be 1 or more, not {top}.")
    ending = ""
    if output:
        ending = ending_of(output, list(WRITERS))
        _check_replaceable(output)
    results = Results([source], stage)
    if output:
        results.check_writable(output)
    if stage is None and len(results.sweeps(question)) > 1:
        raise SweepError("best ranks the settings of one sweep. Name it with --stage.")
    [table] = make_tables(results, question, only_one="best")
    if across_tasks:
        winners = Winners([table], find_common_verdicts(table, top))
    else:
        winners = Winners([table], find_verdicts(table, top))
    for note in table.warnings():
        log.warning(note)
    unscored = [task or "the sweep" for task in table.by_task if not table.winner(task)]
    if unscored:
        log.warning("No score yet for %s.", ", ".join(unscored))
    if output and winners:
        write(output, winners.text(ending).encode())
    return winners


@public
def curves(
    *sources: Source,
    metric: Declared = None,
    file: str | None = None,
    step: str | None = None,
    regex: str | None = None,
    unfinished: bool = False,
    all: bool = False,
    set: Assignments = None,
    where: Assignments = None,
    stage: str | None = None,
    ssh: bool = True,
) -> Curves:
    """Return every finite value of a metric, for the jobs that `report` would score.

    Jobs that have diverged are included too.
    """
    question = Question(
        metric=metric,
        file=file,
        step=step,
        regex=regex,
        unfinished=unfinished,
        all=all,
        set=set,
        where=where,
        stage=stage,
        ssh=ssh,
    )
    tables = make_tables(Results(sources, stage), question, only_one="curves", whole_curves=True)
    for entry in (entry for cell in tables[0].cells for entry in cell.scored):
        entry.curve.check_steps()
    return Curves(tables)


def _is_same_file(first: FilePath, second: FilePath) -> bool:
    return os.path.realpath(first) == os.path.realpath(second)


def _as_list(paths: FilePath | Sequence[FilePath] | None) -> list[FilePath]:
    if isinstance(paths, str | os.PathLike):
        return [paths]
    return list(paths or ())


def _check_replaceable(path: FilePath) -> None:
    """Refuse to replace a file that `best` did not write.

    One slip of the tab key would otherwise replace the experiment, or the trainer.
    """
    if os.path.exists(path) and os.path.getsize(path):
        with open(path, "rb") as file:
            if FIRST_LINE.encode() not in file.read(200):
                raise SweepError(f"{path} was not written by `best`, so it is kept. Change -o.")
