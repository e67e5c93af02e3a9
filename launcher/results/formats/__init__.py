"""The formats in which a report can be written. Each has a module here."""

import os
from collections.abc import Callable

from ...text import as_utf8
from ..drawing import Drawing
from ..table import Table, Tables
from .figures import figure_files
from .latex import as_latex
from .markdown import as_markdown
from .page import as_page
from .records import as_csv, as_json_lines, profiles_as_csv


def _one_after_another(form: Callable[[Table], str], between: str) -> Callable[[Tables], str]:
    """Turn a format for one table into a format for several."""
    return lambda tables: between.join(map(form, tables))


TEXTS: dict[str, Callable[[Tables], str]] = {
    ".md": _one_after_another(as_markdown, "\n"),
    ".tex": as_latex,
    ".csv": as_csv,
    ".jsonl": _one_after_another(as_json_lines, ""),
    ".html": as_page,
}
"""The function that writes each text format, by the ending of its file."""
IMAGES = (".png", ".pdf", ".svg")
ENDINGS = (*TEXTS, *IMAGES)
PROFILE_ENDINGS = (".csv", *IMAGES)
NAMES = {"markdown": ".md", "latex": ".tex", "csv": ".csv", "json": ".jsonl"}
"""The ending of each format that can be asked for by name."""


def contents(tables: Tables, path: str) -> dict[str, bytes]:
    """Return the content of each file that `-o PATH` writes, by its path."""
    ending = os.path.splitext(path)[1].lower()
    if ending in TEXTS:
        return {path: as_utf8(TEXTS[ending](tables))}
    return figure_files(tables, tables[0].layout.drawing, path)


def profile_contents(tables: Tables, path: str) -> dict[str, bytes]:
    """Return the content of each file that `--profile PATH` writes, by its path."""
    ending = os.path.splitext(path)[1].lower()
    if ending == ".csv":
        return {path: as_utf8(profiles_as_csv(tables))}
    return figure_files(tables, Drawing("profile", width=tables[0].layout.drawing.width), path)
