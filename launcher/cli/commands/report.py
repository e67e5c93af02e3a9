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
    as_json, form = take(arguments, "json"), take(arguments, "format")
    if as_json and form:
        raise SweepError("--json and --format both print the table. Write one to a file with -o.")
    if (explains := take(arguments, "explain")) and form:
        raise SweepError("--explain prints jobs, not the table. Write that to a file with -o.")
    found = call(reports.report, arguments, *take(arguments, "experiments"))
    if explains and as_json:
        print_json(found.explain())
    elif explains:
        from ..views.report import show_explanations

        show_explanations(found.explain())
    elif as_json or form:
        sys.stdout.buffer.write(as_utf8(found.text(form or "json")))
    else:
        from ..views.report import show_table

        for number, table in enumerate(found.tables):
            print(end="\n" * bool(number))
            show_table(table)
    for note in found.table_notes if explains or as_json or form else ():
        log.warning(note)
    if written := [*arguments.output, *filter(None, [arguments.profile])]:
        log.info("Wrote %s", ", ".join(dict.fromkeys(written)))
    return 0


def best(arguments: Namespace) -> int:
    as_json, typed = take(arguments, "json"), take(arguments, "experiment")
    winners = call(reports.best, arguments, typed)
    if as_json:
        print_json(winners)
    else:
        is_yaml = re.search(r"\.(ya?ml|json)$", typed, re.IGNORECASE)
        sys.stdout.write(winners.text(".yaml" if is_yaml else ".py"))
    if arguments.output and winners:
        log.info("Wrote %s", arguments.output)
    return 0
