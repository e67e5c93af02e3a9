"""`cmd_post_process`, which rewrites each job's whole shell line."""

import dataclasses
import functools
import shlex
from collections.abc import Callable
from typing import Any

from ..planning.grid import expand
from ..planning.styles import read_style
from ..planning.sweep import Sweep

LINE = "shell_line"


def with_rewritten_lines(sweep: Sweep, header: str, rewrite: Callable[[str], str]) -> Sweep:
    """If any line changes, each job runs its own line, which it gets as one more parameter."""
    style, rewritten = read_style(sweep.style), functools.cache(rewrite)
    exports = "".join(f"export {k}={shlex.quote(str(v))} && " for k, v in sweep.env.items())
    opening = f"{exports}cd {shlex.quote(str(sweep.directory))} && "

    def line_of(values: dict[str, Any]) -> str:
        words = (word for key, value in values.items() for word in style.arguments(key, value))
        return f"{opening}{header} {shlex.join(words)} "

    def refine(values: dict[str, Any]) -> dict[str, Any] | bool:
        kept: Any = sweep.refine(values) if sweep.refine else values
        # The worker does what the opening did. Without it, the line also suits another host.
        return kept is not False and {
            **kept,
            LINE: rewritten(line_of(kept)).replace(opening, "", 1).strip(),
        }

    lines = (line_of(job.params) for job in expand(sweep, str(sweep.directory)).jobs)
    if all(rewritten(line) == line for line in lines):
        return sweep
    return dataclasses.replace(
        sweep, command="bash -o pipefail -c", shell=False, positional=[LINE], refine=refine
    )
