"""SmartLogger's two functions. Change a script's import to this module, and run it as before."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .adapters import smartlogger_scripts
from .adapters.smartlogger import make_cmd_array, to_experiment
from .cli.main import reporting_errors
from .cli.plan import plan_experiment

__all__ = ["generate_tmuxp_file", "make_cmd_array"]


def generate_tmuxp_file(
    session_name: str,
    cmd_array: Sequence[Sequence[Any]],
    use_json: bool = False,
    layout: str = "tiled",
    window_names: Sequence[str] | None = None,
) -> None:
    """Plans the jobs and writes the tmuxp file, as `gen-sweep SCRIPT` would."""
    given = session_name, cmd_array, use_json, layout, window_names
    if smartlogger_scripts.is_loading():
        smartlogger_scripts.record(*given)
    elif code := reporting_errors(
        lambda: plan_experiment(to_experiment(Path(sys.argv[0]), *given))
    ):
        raise SystemExit(code)
