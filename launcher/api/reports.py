"""`report`, `best` and `curves`: what jobs have scored."""

import os
from collections.abc import Sequence

from ..errors import SweepError
from ..loading.sources import Source
from ..parameters.metric import Declared
from ..parameters.overrides import Assignments
from ..results import formats
from ..results.normalization import Normalize
from ..results.winners import find_common_verdicts, find_verdicts
from ..runtime import log
from ..state.selection import Names
from ..store import files
from .arguments import public
from .outcomes import FIRST_LINE, WRITERS, Curves, Report, Winners
from .tables import Question, make_tables

FilePath = str | os.PathLike[str]


@public
def report(
    *sources: Source,
    metric: Declared = None,
    file: str | None = None,
    step: str | None = None,
    regex: str | None = None,
    minimize: bool = False,
    last: int | None = None,
    best: bool = False,
    auc: bool = False,
    at: int | float | None = None,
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
        explain=explain and not (output or profile),
    )
    endings = {os.fspath(path): _ending(path, formats.ENDINGS) for path in _as_list(output)}
    profile_ending = ""
    if profile:
        profile_ending = _ending(profile, formats.PROFILE_ENDINGS, "--profile")
    tables = make_tables(sources, question)
    contents = {path: formats.render(tables, ending) for path, ending in endings.items()}
    if profile:
        if not any(table.whole_columns for table in tables):
            raise SweepError("--profile needs settings with a score on every task, and none has.")
        contents[os.fspath(profile)] = formats.render_profiles(tables, profile_ending)
    for path, content in contents.items():
        _write(path, content)
    return Report(tables)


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
        ending = _ending(output, list(WRITERS))
        _check_replaceable(output)
    [table] = make_tables([source], question, only_one="best")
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
        _write(output, winners.text(ending).encode())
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
    tables = make_tables(sources, question, only_one="curves", whole_curves=True)
    for entry in (entry for cell in tables[0].cells for entry in cell.scored):
        entry.curve.check_steps()
    return Curves(tables)


def _as_list(paths: FilePath | Sequence[FilePath] | None) -> list[FilePath]:
    if isinstance(paths, str | os.PathLike):
        return [paths]
    return list(paths or ())


def _ending(path: FilePath, endings: Sequence[str], flag: str = "-o") -> str:
    """Return the ending of a file that is to be written, and refuse any but these endings."""
    ending = os.path.splitext(path)[1].lower()
    if ending not in endings or os.path.isdir(path):
        raise SweepError(f"{flag} {path}: name a file that ends in {', '.join(endings)}.")
    return ending


def _write(path: FilePath, content: bytes) -> None:
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    files.replace(os.path.realpath(path), [content])


def _check_replaceable(path: FilePath) -> None:
    """Refuse to replace a file that `best` did not write.

    One slip of the tab key would otherwise replace the experiment, or the trainer.
    """
    if os.path.exists(path) and os.path.getsize(path):
        with open(path, "rb") as file:
            if FIRST_LINE.encode() not in file.read(200):
                raise SweepError(f"{path} was not written by `best`, so it is kept. Change -o.")
