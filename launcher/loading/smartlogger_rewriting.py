"""SmartLogger's `cmd_post_process`: a function that rewrites each job's line of shell."""

import dataclasses
import functools
import shlex
from collections.abc import Callable, Collection, Mapping
from typing import Any

from ..parameters.overrides import Overrides
from ..parameters.styles import read_style
from ..planning.binding import Upstream
from ..planning.grid import Grid, expand
from ..planning.sweep import Sweep
from .experiment import Experiment

_LINE_KEY = "shell_line"


class Rewriter:
    """A rewriter is a `refine` that gives each job its rewritten line as one more parameter."""

    def __init__(self, sweep: Sweep, header: str, rewrite: Callable[[str], str]) -> None:
        self._refine = sweep.refine
        self._header = header
        self._style = read_style(sweep.style)
        self.rewrite = functools.cache(rewrite)
        exports = "".join(
            f"export {name}={shlex.quote(str(value))} && " for name, value in sweep.env.items()
        )
        self._opening = f"{exports}cd {shlex.quote(str(sweep.directory))} && "
        self.pinned: Collection[str] = ()
        """The keys of `--set`, which has the last word on the line too."""

    def original_line(self, values: dict[str, Any]) -> str:
        """Return the line that SmartLogger would have passed to `cmd_post_process` for a job."""
        words: list[str] = []
        for key, value in values.items():
            words += self._style.arguments(key, value)
        return f"{self._opening}{self._header} {shlex.join(words)} "

    def __call__(self, values: dict[str, Any]) -> dict[str, Any] | bool:
        refined: Any = values
        if self._refine:
            refined = self._refine(values)
        if refined is False:
            return False
        refined = refined | {key: values[key] for key in self.pinned}
        line = self.rewrite(self.original_line(refined))
        # The worker does what the opening did. Without it, the line also suits another host.
        line = line.replace(self._opening, "", 1).strip()
        return {**refined, _LINE_KEY: line}


class RewrittenExperiment(Experiment):
    """This experiment tells its `Rewriter` which keys `--set` has changed."""

    def _expand(self, overrides: Overrides, upstream: Mapping[str, Upstream]) -> Grid:
        assert isinstance(self.sweep.refine, Rewriter)
        self.sweep.refine.pinned = overrides.keys()
        return super()._expand(overrides, upstream)


def with_rewritten_lines(sweep: Sweep, header: str, rewrite: Callable[[str], str]) -> Sweep:
    """Return a sweep whose jobs run their rewritten lines, or the same sweep if no line changes."""
    rewriter = Rewriter(sweep, header, rewrite)
    for job in expand(sweep, str(sweep.directory)).jobs:
        line = rewriter.original_line(job.params)
        if rewriter.rewrite(line) != line:
            return dataclasses.replace(
                sweep,
                command="bash -o pipefail -c",
                shell=False,
                positional=[_LINE_KEY],
                refine=rewriter,
            )
    return sweep
