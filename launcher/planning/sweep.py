"""The `Sweep`: all that an experiment may say."""

import dataclasses
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import SweepError, suggest
from ..parameters import checks
from ..parameters.ranges import is_range, range_values
from ..parameters.shell import shell_program, split_command
from ..tuning.draws import quantiles
from ..tuning.settings import read_tune
from .settings import (
    Choosing,
    CommandLine,
    Environment,
    Measure,
    Modes,
    Policy,
    Resources,
    Session,
    Space,
    check_settings,
)

_PARTS = ("base", "exclusive", "aligned")


@dataclass(frozen=True, kw_only=True, init=False, repr=False, eq=False)
class Dependencies:
    """What has to run before this sweep. See docs/stages.md."""

    needs: "Sequence[Sweep | str | os.PathLike[str]]" = ()
    """Upstream stages: each a `Sweep`, the name of one in the same file, or an experiment file."""


# A dataclass takes its bases' fields last to first, and that order is the signature's.
@dataclass(frozen=True)
class Sweep(
    Dependencies,
    Choosing,
    Measure,
    Session,
    Modes,
    Policy,
    Resources,
    Environment,
    Space,
    CommandLine,
):
    """A grid of jobs and how to run it. docs/experiments.md describes every setting.

    A parameter's value comes from, lowest first: `base`, `exclusive`, `aligned`, `good_config`,
    `refine`, and `--set` on the command line.
    """

    def __new__(cls, *positional: Any, **settings: Any) -> "Sweep":
        known = [setting.name for setting in dataclasses.fields(cls)]
        for name in settings:
            if name not in known:
                raise SweepError(f"Sweep has no setting {name!r}. {suggest(name, known)}")
        return super().__new__(cls)

    def __post_init__(self) -> None:
        check_settings(self)
        checks.command(self.command, self.shell)
        for part, value in _read_grid({part: getattr(self, part) for part in _PARTS}).items():
            object.__setattr__(self, part, value)
        object.__setattr__(self, "grids", [_read_grid(grid) for grid in self.grids])
        if self.sample_groups and self.sample is None:
            raise SweepError("sample_groups says what sample counts. Give sample a number too.")
        if not all(self.exclude):
            raise SweepError("exclude has an empty rule, which would drop every job. Remove it.")
        for key in self.templates:
            if key in self.exclusive or key in self.aligned:
                raise SweepError(f"{key!r} is both an axis and a template. Keep one.")
        if isinstance(self.needs, Sweep | str | os.PathLike):
            object.__setattr__(self, "needs", [self.needs])
        checks.check_type("needs", self.needs, list | tuple, "a list of stages")
        for need in self.needs:
            checks.check_type(
                "each of needs",
                need,
                Sweep | str | os.PathLike,
                "a Sweep, a stage's name or a file",
            )
        if self.search or self.tune is not None:
            self._check_choosing()

    def _check_choosing(self) -> None:
        search = {k: list(v) if isinstance(v, Iterator) else v for k, v in self.search.items()}
        object.__setattr__(self, "search", search)
        axes = (own for grid in self.grids for own in grid.values())
        taken = {*self.exclusive, *self.aligned, *self.templates}.union(*axes)
        for key, spec in search.items():
            checks.check_type("each key of search", key, str, "text")
            quantiles(f"search[{key!r}]", spec)
            if key in taken:
                raise SweepError(f"{key!r} is in search, and is an axis or a template. Keep one.")
        if self.tune is not None and not read_tune(self.tune).early_terminate and self.sample:
            raise SweepError("tune chooses the jobs to run, so it takes no sample. Remove that.")


def _read_grid(grid: Mapping[str, Any]) -> dict[str, Any]:
    """With each axis as a list, since a generator could be read only once."""
    for part, values in grid.items():
        if part not in _PARTS:
            raise SweepError(f"one of grids has the key {part!r}. {suggest(str(part), _PARTS)}")
        checks.mapping(part, values)
    read = {"base": grid.get("base", {})}
    for part in _PARTS[1:]:
        read[part] = {
            key: (range_values if is_range(values) else checks.as_axis)(f"{part}[{key!r}]", values)
            for key, values in grid.get(part, {}).items()
        }
    checks.check_axes_fit(read["exclusive"], read["aligned"])
    return read


def program_words(sweep: Sweep, python: str = sys.executable) -> list[str]:
    if sweep.shell:
        return shell_program(sweep.command, python)
    return [word.replace("{python}", python) for word in split_command(sweep.command)]
