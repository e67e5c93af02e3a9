"""SmartLogger's two functions. Change a script's import to this module, and run it as before."""

import functools
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .cli.main import execute, fail, reporting_errors
from .cli.parsers import plan_parser
from .errors import SweepError
from .loading import smartlogger, smartlogger_scripts
from .loading.experiment import Experiment
from .loading.smartlogger import to_experiment

__all__ = ["generate_tmuxp_file", "make_cmd_array"]


@functools.wraps(smartlogger.make_cmd_array)
def make_cmd_array(*arguments: Any, **keywords: Any) -> tuple[list[list[Any]], str]:
    try:
        return smartlogger.make_cmd_array(*arguments, **keywords)
    except SweepError as error:
        # The loader reports errors itself. An error with a cause comes from the script's own
        # code, so its traceback is worth showing.
        if smartlogger_scripts.is_loading() or error.__cause__:
            raise
        raise SystemExit(fail(f"{sys.argv[0]}: {error}", 2)) from None


def generate_tmuxp_file(
    session_name: str,
    cmd_array: Sequence[Sequence[Any]],
    use_json: bool = False,
    layout: str = "tiled",
    window_names: Sequence[str] | None = None,
) -> None:
    """Plan the jobs and write the tmuxp file, as `gen-sweep SCRIPT` would."""
    if smartlogger_scripts.is_loading():
        smartlogger_scripts.record(session_name, cmd_array, use_json, layout, window_names)
        return

    def plan_script() -> int:
        script = Path(sys.argv[0])
        return _plan(to_experiment(script, session_name, cmd_array, use_json, layout, window_names))

    exit_code = reporting_errors(plan_script)
    if exit_code:
        raise SystemExit(exit_code)


def _plan(experiment: Experiment) -> int:
    arguments = plan_parser().parse_args([])
    arguments.experiment = experiment
    arguments.command = []
    return execute("plan", arguments)
