"""`gen-sweep report` and `best`."""

import re
import sys
from argparse import Namespace

from ...api import reports
from ...errors import SweepError
from ...runtime import log
from ...text import as_utf8
from .calls import call, print_json, take


def report(arguments: Namespace) -> int:
    """Print the tables, or with --explain where each job's score came from."""
    as_json = take(arguments, "json")
    form = take(arguments, "format")
    explains = take(arguments, "explain")
    if as_json and form:
        raise SweepError("--json and --format both print the table. Write one to a file with -o.")
    if explains and form:
        raise SweepError("--explain prints jobs, not the table. Write that to a file with -o.")
    result = call(reports.report, arguments, *take(arguments, "experiments"))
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
    written = list(arguments.output)
    if arguments.profile:
        written.append(arguments.profile)
    if written:
        log.info("Wrote %s", ", ".join(dict.fromkeys(written)))
    return 0


def best(arguments: Namespace) -> int:
    """Print each task's best settings, in the language that the experiment is written in."""
    as_json = take(arguments, "json")
    experiment = take(arguments, "experiment")
    winners = call(reports.best, arguments, experiment)
    if as_json:
        print_json(winners)
    elif re.search(r"\.(ya?ml|json)$", experiment, re.IGNORECASE):
        sys.stdout.write(winners.text(".yaml"))
    else:
        sys.stdout.write(winners.text(".py"))
    if arguments.output and winners:
        log.info("Wrote %s", arguments.output)
    return 0
