"""`gen-sweep report EXP...`: scores as a table, a plot or a page."""

import os
import sys
from argparse import Namespace
from collections.abc import Callable

from ..errors import SweepError
from ..results.latex import as_latex
from ..results.markdown import as_markdown
from ..results.page import as_page
from ..results.plots import as_image
from ..results.records import as_csv, as_json_lines
from ..results.table import Table
from ..text import printable
from .flags import warn
from .outputs import check_output, write_output
from .scoring import read_table

_TEXTS: dict[str, Callable[[Table], str]] = {
    ".md": as_markdown,
    ".tex": as_latex,
    ".csv": as_csv,
    ".jsonl": as_json_lines,
    ".html": as_page,
}
_IMAGES = (".png", ".pdf", ".svg")
_FORMATS = {"markdown": ".md", "latex": ".tex", "csv": ".csv"}


def main(arguments: Namespace) -> int:
    if arguments.json and arguments.format:
        raise SweepError("--json and --format both print the table. Write one to a file with -o.")
    endings = {path: check_output(path, [*_TEXTS, *_IMAGES]) for path in arguments.output}
    table = read_table(arguments, arguments.experiments)
    contents = {path: _render(table, ending) for path, ending in endings.items()}
    for path, content in contents.items():
        write_output(path, content)

    if arguments.json or arguments.format:
        sys.stdout.buffer.write(_render(table, _FORMATS.get(arguments.format, ".jsonl")))
        for note in table.notes():
            warn(note)
    else:
        from .scoreboard import show_table  # rich is slow to import

        show_table(table)
    if contents:
        print(printable(f"Wrote {', '.join(contents)}"), file=sys.stderr)
    return 0


def _render(table: Table, ending: str) -> bytes:
    if ending in _IMAGES:
        return as_image(table, ending[1:])
    return os.fsencode(_TEXTS[ending](table))
