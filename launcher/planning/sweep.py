"""The `Sweep`, which holds every setting of an experiment and checks them when it is made."""

import dataclasses
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import SweepError, suggest
from ..parameters import checks
from ..parameters.jobs import CONFIG_FILES, JOB_DIR
from ..parameters.ranges import is_range, range_values
from ..parameters.shell import shell_program, split_command
from ..tuning.distributions import quantiles
from ..tuning.settings import read_tune
from ..tuning.settling import read_settle
from .settings import (
    CommandLine,
    Environment,
    Measure,
    Modes,
    Policy,
    Resources,
    Searching,
    Session,
    Space,
    check_settings,
)

FULL = "full"
"""The name of the variant that `ablate` leaves unchanged."""

_PARTS = ("base", "exclusive", "aligned")


@dataclass(frozen=True, kw_only=True, init=False, repr=False, eq=False)
class Dependencies:
    """These settings say what has to run before the sweep. See docs/stages.md."""

    needs: "Sequence[Sweep | str | os.PathLike[str]]" = ()
    """Upstream stages: each a `Sweep`, the name of one in the same file, or an experiment file."""
    start_from: "Sweep | str | None" = None
    """One of those stages. Each job's folder starts as a copy of its job's in that stage."""


# A dataclass takes its bases' fields last to first, and that order is the signature's.
@dataclass(frozen=True)
class Sweep(
    Dependencies,
    Searching,
    Measure,
    Session,
    Modes,
    Policy,
    Resources,
    Environment,
    Space,
    CommandLine,
):
    """A sweep is a grid of jobs and how to run it. docs/experiments.md describes every setting.

    A parameter's value may come from `base`, `exclusive`, `aligned`, `good_config`, `refine`,
    `ablate`, or `--set` on the command line. Each overrides the ones before it.
    """

    def __new__(cls, *positional: Any, **settings: Any) -> "Sweep":
        # This runs before `__init__`, whose TypeError for a misspelt setting would suggest no fix.
        known = [setting.name for setting in dataclasses.fields(cls)]
        for name in settings:
            if name not in known:
                raise SweepError(f"Sweep has no setting {name!r}. {suggest(name, known)}")
        return super().__new__(cls)

    def __post_init__(self) -> None:
        check_settings(self)
        checks.command(self.command, self.shell)
        if self.style is None and has_config_file(self):
            object.__setattr__(self, "style", "config")
        self._read_grids()
        self._check_variants()
        self._check_rules()
        self._read_needs()
        if self.search or self.tune is not None:
            self._read_search()
        if self.settle is not None:
            self._check_settle()

    def _read_grids(self) -> None:
        main_grid = {"base": self.base, "exclusive": self.exclusive, "aligned": self.aligned}
        for part, values in _read_grid(main_grid).items():
            object.__setattr__(self, part, values)
        object.__setattr__(self, "grids", [_read_grid(grid) for grid in self.grids])

    def _check_variants(self) -> None:
        for name, values in self.ablate.items():
            checks.check_type("each name in ablate", name, str, "text")
            if name == FULL or not name.strip():
                raise SweepError(f"ablate cannot call a variant {name!r}. Choose another name.")
            if not values and not self.needs:
                raise SweepError(f"ablate[{name!r}] changes nothing. Give it a parameter's value.")
        if self.ablate and self.tune is not None:
            raise SweepError(
                "ablate does not go with tune, which would rank the variants as candidates. "
                "Put ablate in a stage that needs this one, where it varies the winner."
            )

    def _check_rules(self) -> None:
        if self.sample_groups and self.sample is None:
            raise SweepError("sample_groups says what sample counts. Give sample a number too.")
        if not all(self.exclude):
            raise SweepError("exclude has an empty rule, which would drop every job. Remove it.")
        for key in self.templates:
            if key in self.exclusive or key in self.aligned:
                raise SweepError(f"{key!r} is both an axis and a template. Keep one.")

    def _read_needs(self) -> None:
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
        if isinstance(self.start_from, Sweep):
            object.__setattr__(self, "start_from", self.start_from.name)
        if self.start_from is not None:
            checks.check_type("start_from", self.start_from, str, "the name of a stage in needs")
            if self.tune is not None:
                raise SweepError(
                    "start_from does not go with tune, whose rungs count steps from 0. "
                    "Pass the checkpoint as a parameter, with {needs.NAME}."
                )

    def _check_settle(self) -> None:
        read_settle(self.settle)
        if self.tune is not None:
            raise SweepError(
                "settle does not go with tune, whose winner is flattered by the seeds that chose "
                "it. Put settle in a stage that needs this one, where '{needs.NAME.KEY}' is the "
                "winner's value."
            )
        if not self.metric:
            raise SweepError("settle needs the sweep's metric, such as metric='eval/return'.")
        if self.sample is not None and not self.sample_groups:
            raise SweepError("settle needs each column's every seed. Set sample_groups=True.")

    def _read_search(self) -> None:
        search = dict(self.search)
        for key, spec in self.search.items():
            if isinstance(spec, Iterator):  # A generator could be read only once.
                search[key] = list(spec)
        object.__setattr__(self, "search", search)
        taken = {*self.exclusive, *self.aligned, *self.templates}
        for grid in self.grids:
            taken.update(*grid.values())
        for key, spec in search.items():
            checks.check_type("each key of search", key, str, "text")
            quantiles(f"search[{key!r}]", spec)  # Reading the distribution is what checks it.
            if key in taken:
                raise SweepError(f"{key!r} is in search, and is an axis or a template. Keep one.")
        if self.tune is not None and not read_tune(self.tune).early_terminate and self.sample:
            raise SweepError("tune chooses the jobs to run, so it takes no sample. Remove that.")


def _read_grid(grid: Mapping[str, Any]) -> dict[str, Any]:
    """Check a grid and return it with each axis as a list, since a generator is read only once."""
    for part, values in grid.items():
        if part not in _PARTS:
            raise SweepError(f"one of grids has the key {part!r}. {suggest(str(part), _PARTS)}")
        checks.mapping(part, values)
    exclusive = _read_axes("exclusive", grid.get("exclusive", {}))
    aligned = _read_axes("aligned", grid.get("aligned", {}))
    checks.check_axes_fit(exclusive, aligned)
    return {"base": grid.get("base", {}), "exclusive": exclusive, "aligned": aligned}


def _read_axes(part: str, given: Mapping[str, Any]) -> dict[str, Sequence[Any]]:
    axes: dict[str, Sequence[Any]] = {}
    for key, values in given.items():
        where = f"{part}[{key!r}]"
        if is_range(values):
            axes[key] = range_values(where, values)
        else:
            axes[key] = checks.as_axis(where, values)
    return axes


def has_config_file(sweep: Sweep) -> bool:
    """Return whether the sweep's command names a file that holds a job's parameters."""
    return any(placeholder in sweep.command for placeholder in CONFIG_FILES)


def program_words(sweep: Sweep, python: str = sys.executable) -> list[str]:
    """Return the words that start a job, before its arguments, with `python` for `{python}`."""
    command = sweep.command
    for placeholder, name in CONFIG_FILES.items():
        command = command.replace(placeholder, f"{JOB_DIR}/{name}")
    if sweep.shell:
        return shell_program(command, python)
    return [word.replace("{python}", python) for word in split_command(command)]
