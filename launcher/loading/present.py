"""What a run folder and a script say of the present settings that tuning tries first."""

import functools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import SweepError
from ..parameters.values import plain_value
from ..planning.present import Sources
from ..planning.sweep import Sweep, program_words
from .documents import read_document

if TYPE_CHECKING:
    from ..source_code.parsers import Parser

PRESENT_FILE = "present.json"


def script_parser(sweep: Sweep, directory: Path) -> "Parser":
    """Return the flags of a sweep's script, as far as reading it shows them."""
    from ..source_code.parsers import Parser  # Most commands are spared this import.

    python_path = sweep.env.get("PYTHONPATH", os.environ.get("PYTHONPATH", ""))
    return Parser(program_words(sweep), directory, str(python_path))


def recorded_settings(run_folder: Path) -> Mapping[str, Mapping[str, Any]]:
    """Return the present settings that earlier launches have recorded, by task."""
    path = run_folder / PRESENT_FILE
    if not path.exists():
        return {}
    recorded = read_document(path)
    if not (isinstance(recorded, dict) and all(isinstance(v, dict) for v in recorded.values())):
        raise SweepError(f"{path} is damaged. Delete it, and the next launch writes it again.")
    return recorded


def present_sources(sweep: Sweep, directory: Path, run_folder: Path) -> Sources | None:
    """Return where to look for a search's present settings, or None if it is to try none."""
    has_begun = (run_folder / "decisions").exists()
    if has_begun and not (run_folder / PRESENT_FILE).exists():
        return None  # It is too late to try anything first.
    parser = functools.cache(lambda: script_parser(sweep, directory))

    def script_default(key: str) -> Any:
        defaults = [flag.default for flag in parser().flags(key)]
        if not defaults or any(default != defaults[0] for default in defaults):
            return None
        try:
            return plain_value(defaults[0], key, nests=False)
        except SweepError:  # Only running the script would show it.
            return None

    return Sources(recorded_settings(run_folder), script_default)
