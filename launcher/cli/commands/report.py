"""`gen-sweep report` and `best`."""

import re
import sys
from argparse import Namespace
from typing import TypedDict

from ...api import reports
from ...errors import SweepError
from ...runtime import log
from ...text import as_utf8, count
from .calls import print_json, stdout_to_stderr


class _ScoringFlags(TypedDict):
    """The keywords that the library's `report` and `best` share."""

    metric: list[str] | None
    minimize: bool
    file: str | None
    step: str | None
    regex: str | None
    last: int | None
    best: bool
    auc: bool
    at: float | None
    window: str | None
    select_by: str | None
    normalize: str | None
    shared_scale: bool
    early_stop: bool
    unfinished: bool
    all: bool
    set: list[str]
    where: list[str]
    stage: str | None
    group_by: list[str] | None
    ignore: list[str] | None
    ssh: bool
    digits: int | None


def _scoring_flags(arguments: Namespace) -> _ScoringFlags:
    return _ScoringFlags(
        metric=arguments.metric,
        minimize=arguments.minimize,
        file=arguments.file,
        step=arguments.step,
        regex=arguments.regex,
        last=arguments.last,
        best=arguments.best,
        auc=arguments.auc,
        at=arguments.at,
        window=arguments.window,
        select_by=arguments.select_by,
        normalize=arguments.normalize,
        shared_scale=arguments.shared_scale,
        early_stop=arguments.early_stop,
        unfinished=arguments.unfinished,
        all=arguments.all,
        set=arguments.set,
        where=arguments.where,
        stage=arguments.stage,
        group_by=arguments.group_by,
        ignore=arguments.ignore,
        ssh=arguments.ssh,
        digits=arguments.digits,
    )


def report(arguments: Namespace) -> int:
    """Print the tables, or with --explain where each job's score came from."""
    as_json = arguments.json
    form = arguments.format
    explains = arguments.explain
    if as_json and form:
        raise SweepError("--json and --format both print the table. Write one to a file with -o.")
    if explains and form:
        raise SweepError("--explain prints jobs, not the table. Write that to a file with -o.")
    with stdout_to_stderr():
        result = reports.report(
            *arguments.experiments,
            **_scoring_flags(arguments),
            sort=arguments.sort,
            baseline=arguments.baseline,
            interval=arguments.interval,
            labels=arguments.label,
            order=arguments.order,
            transpose=arguments.transpose,
            difference=arguments.difference,
            plot=arguments.plot,
            x=arguments.x,
            y=arguments.y,
            smooth=arguments.smooth,
            band=arguments.band,
            seeds=arguments.seeds,
            width=arguments.width,
            explain=explains,
            profile=arguments.profile,
            output=arguments.output,
        )
    if explains and as_json:
        print_json(result.explain())
    elif explains:
        from ..views.report import show_explanations

        show_explanations(result.explain())
    elif as_json or form:
        sys.stdout.buffer.write(as_utf8(result.text(form or "json")))
    else:
        from ..views.report import show_table

        for number, table in enumerate(result.tables):
            if number > 0:
                print()
            show_table(table)
    if explains or as_json or form:  # otherwise the tables have shown their own notes
        for note in result.table_notes:
            log.warning(note)
    if result.written:
        log.info("Wrote %s", ", ".join(result.written))
    if result.failures:
        raise SweepError(f"{count(len(result.failures), 'output')} could not be made: see above.")
    return 0


def best(arguments: Namespace) -> int:
    """Print each task's best settings, in the language that the experiment is written in."""
    as_json = arguments.json
    experiment = arguments.experiment
    with stdout_to_stderr():
        winners = reports.best(
            experiment,
            **_scoring_flags(arguments),
            top=arguments.top,
            across_tasks=arguments.across_tasks,
            output=arguments.output,
        )
    if as_json:
        print_json(winners)
    elif re.search(r"\.(ya?ml|json)$", experiment, re.IGNORECASE):
        sys.stdout.write(winners.text(".yaml"))
    else:
        sys.stdout.write(winners.text(".py"))
    if arguments.output and winners:
        log.info("Wrote %s", arguments.output)
    return 0
