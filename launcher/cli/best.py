"""`gen-sweep best EXP`: each task's winning settings, as a `good_config`."""

import os
import re
import sys
from argparse import Namespace

from ..errors import SweepError
from ..results.winners import Winner, as_python, as_yaml, find_winners
from ..state.records import json_line
from ..text import printable
from .flags import warn
from .outputs import check_output, write_output
from .scoring import read_table

_WRITERS = {".py": as_python, ".yaml": as_yaml, ".yml": as_yaml}
_FIRST_LINE = "# Written by gen-sweep best, from"


def main(arguments: Namespace) -> int:
    output = arguments.output
    if output:
        ending = check_output(output, list(_WRITERS))
        _protect(output)
    table = read_table(arguments, [arguments.experiment])
    winners = find_winners(table)
    for note in table.notes():
        warn(note)
    if unscored := [task or "the sweep" for task in table.by_task if not table.winner(task)]:
        warn(f"No score yet for {', '.join(unscored)}.")

    source = printable(f"{table.sweeps[0].name}: {table.scoring.metric}, {table.scoring}")
    heading = f"{_FIRST_LINE} {source}\n"
    if arguments.json:
        sys.stdout.writelines(json_line(_record(winner)) for winner in winners)
    else:
        is_yaml = re.search(r"\.(ya?ml|json)$", arguments.experiment, re.IGNORECASE)
        sys.stdout.write(heading + (as_yaml if is_yaml else as_python)(winners))
    if output and winners:
        write_output(output, (heading + _WRITERS[ending](winners)).encode())
        print(printable(f"Wrote {output}"), file=sys.stderr)
    return 0


def _protect(path: str) -> None:
    """One slip of the tab key would otherwise replace the experiment, or the trainer."""
    if os.path.exists(path) and os.path.getsize(path):
        with open(path, "rb") as file:
            if _FIRST_LINE.encode() not in file.read(200):
                raise SweepError(f"{path} was not written by `best`, so it is kept. Change -o.")


def _record(winner: Winner) -> dict[str, object]:
    cell = winner.cell
    return {
        "task": cell.group.task,
        "params": winner.params,
        "mean": cell.mean,
        "std": cell.summary[1],
        "n": len(cell.scored),
        "not_counted": cell.left_out,
        "within_noise": [rival.group.settings for rival in winner.within_noise],
    }
