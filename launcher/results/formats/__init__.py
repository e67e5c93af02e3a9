"""The forms of a report, a file each."""

from collections.abc import Callable

from ...text import as_utf8
from ..table import Table, Tables
from .latex import as_latex
from .markdown import as_markdown
from .page import as_page
from .plots import as_image, profiles_as_image
from .records import as_csv, as_json_lines, profiles_as_csv


def _one_after_another(form: Callable[[Table], str], between: str) -> Callable[[Tables], str]:
    return lambda tables: between.join(map(form, tables))


TEXTS: dict[str, Callable[[Tables], str]] = {
    ".md": _one_after_another(as_markdown, "\n"),
    ".tex": _one_after_another(as_latex, "\n"),
    ".csv": as_csv,
    ".jsonl": _one_after_another(as_json_lines, ""),
    ".html": as_page,
}
_IMAGES = (".png", ".pdf", ".svg")
ENDINGS = (*TEXTS, *_IMAGES)
PROFILE_ENDINGS = (".csv", *_IMAGES)
NAMES = {"markdown": ".md", "latex": ".tex", "csv": ".csv", "json": ".jsonl"}


def render(tables: Tables, ending: str) -> bytes:
    return as_utf8(TEXTS[ending](tables)) if ending in TEXTS else as_image(tables, ending[1:])


def render_profiles(tables: Tables, ending: str) -> bytes:
    if ending == ".csv":
        return as_utf8(profiles_as_csv(tables))
    return profiles_as_image(tables, ending[1:])
