"""What `report`, `best` and `curves` return."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..errors import SweepError, suggest
from ..results import formats
from ..results.cells import Scored
from ..results.explanations import Explanation, explain
from ..results.formats.frames import as_frame, parameter_keys
from ..results.formats.good_config import as_python, as_yaml
from ..results.formats.records import Group, as_groups
from ..results.importances import ParameterRanking, rankings
from ..results.searches import Search
from ..results.settling import Comparison
from ..results.stats import ProfilePoint
from ..results.sweeps import left_out
from ..results.table import Table, Tables
from ..results.winners import Verdict
from ..text import count, printable

if TYPE_CHECKING:
    import pandas

WRITERS = {".py": as_python, ".yaml": as_yaml, ".yml": as_yaml}
"""The function that writes a `good_config`, by the ending of its file."""
FIRST_LINE = "# Written by gen-sweep best, from"

_FLOAT_COLUMNS = ("mean", "std", "iqm", "ci_low", "ci_high")


@dataclass(frozen=True, repr=False)
class _FromTable:
    """A result that is made from a table for each metric."""

    tables: Tables

    @property
    def table(self) -> Table:
        """The table of the first metric."""
        return self.tables[0]

    @property
    def table_notes(self) -> list[str]:
        """The warnings of all the tables, without repeats."""
        return list(dict.fromkeys(note for table in self.tables for note in table.warnings()))

    @property
    def notes(self) -> list[str]:
        """What a reader must know before trusting the numbers, such as jobs that were left out."""
        return self.table_notes + [left_out(sweep) for sweep in self.table.sweeps if sweep.outside]


@dataclass(frozen=True, repr=False)
class Report(_FromTable):
    """The scores of a sweep's jobs, summarised over seeds. It prints as a Markdown table."""

    written: Sequence[str] = ()
    """These are the files that were written, or already had the same content."""
    failures: Sequence[str] = ()
    """This says why each of a study's outputs that could not be made was not."""

    @functools.cached_property
    def groups(self) -> list[Group]:
        """The results of each group of jobs, as in the lines of `report --json`."""
        return [group for table in self.tables for group in as_groups(table)]

    @property
    def searches(self) -> list[Search]:
        """The search of each task that is tuned: its rungs, its candidates and what they cost."""
        return [search for sweep in self.table.sweeps for search in sweep.searches]

    def importances(self) -> list[ParameterRanking]:
        """Return each search's parameters in order of importance, with or without `tune`."""
        return rankings(self.table)

    @property
    def comparisons(self) -> list[Comparison]:
        """With `settle`, how each column of each task stands against its baseline."""
        return [cell.comparison for table in self.tables for cell in table.cells if cell.comparison]

    def explain(self) -> list[Explanation]:
        """Return each score's source: its file, key, step and attempt, and anything dropped."""
        return [explanation for table in self.tables for explanation in explain(table)]

    def profiles(self) -> dict[tuple[str, str], list[ProfilePoint]]:
        """Return the performance profile of each column with every task, by metric and column."""
        profiles = {}
        for table in self.tables:
            for column, points in table.profiles().items():
                profiles[table.name, column] = points
        return profiles

    def to_pandas(self) -> "pandas.DataFrame":
        """Return a row for each group: its task and settings, then sweep, n, mean and the rest."""
        rows = [(group.params | group.settings, vars(group)) for group in self.groups]
        result_names = [
            *_label_columns(self.table),
            "sweep",
            "metric",
            "n",
            *_FLOAT_COLUMNS,
            "best",
            "diverged",
        ]
        if self.table.layout.is_sequential:
            result_names += ["verdict", "verdict_seeds", "seeds_needed"]
        frame = as_frame(rows, parameter_keys(self.table), result_names)
        return frame.astype(dict.fromkeys(_FLOAT_COLUMNS, float))

    def text(self, format: str = "markdown") -> str:
        """Return the report as "markdown", "latex", "csv" or "json" (a line for each group)."""
        if format not in list(formats.NAMES):
            raise SweepError(
                f"there is no format {format!r}. {suggest(str(format), formats.NAMES)}"
            )
        return formats.TEXTS[formats.NAMES[format]](self.tables)

    def __repr__(self) -> str:
        return self.text()

    _repr_markdown_ = __repr__


def _label_columns(table: Table) -> list[str]:
    """Return the columns that say where a group stands, if its parameters alone do not."""
    if table.layout.names_sweeps or table.layout.labels.texts:
        return ["row", "column"]
    return []


@dataclass(frozen=True)
class Winner:
    """A task's best settings, or a runner-up, with the scores of its jobs."""

    task: Any
    params: dict[str, Any]
    """The task's present `good_config`, overridden by the settings that won."""
    mean: float
    std: float | None
    n: int | None
    not_counted: dict[str, int]
    within_noise: list[dict[str, Any]]
    """The settings of the rivals that cannot be told from it, best first."""
    diverged: int
    rank: int
    """This is 1 for the best settings, and higher for a runner-up."""
    confirmed: bool | None
    """After tuning, whether `mean` is of fresh seeds. If not, they chose it, and flatter it."""
    no_effect: list[str]
    """The parameters in which its jobs differ from their twins, which logged the same curves."""


@dataclass(frozen=True, repr=False)
class Winners(_FromTable, Sequence[Winner]):
    """A `Winner` for each task that has a score, each followed by any runners-up."""

    verdicts: Sequence[Verdict]

    def __len__(self) -> int:
        return len(self.verdicts)

    def __getitem__(self, index: Any) -> Any:
        return list(self)[index]

    def __iter__(self) -> Iterator[Winner]:
        for verdict in self.verdicts:
            cell = verdict.cell
            mean, std = cell.summary
            yield Winner(
                task=cell.group.task,
                params=verdict.params,
                mean=mean,
                std=std,
                n=cell.n,
                not_counted=dict(cell.left_out),
                within_noise=verdict.within_noise,
                diverged=cell.diverged,
                rank=verdict.rank,
                confirmed=cell.group.is_confirmed,
                no_effect=list(cell.no_effect),
            )

    def __repr__(self) -> str:
        return repr(list(self))

    @property
    def good_config(self) -> dict[Any, dict[str, Any]]:
        """Each task's best parameters, in the form that a `Sweep` takes as `good_config`."""
        if any(winner.task is None for winner in self):
            raise SweepError("this sweep has no tasks. Put the one winner's params in base.")
        good_config = {}
        for winner in self:
            if winner.rank == 1:
                task = winner.task
                if isinstance(task, list):  # a list cannot be a dict's key
                    task = tuple(task)
                good_config[task] = winner.params
        return good_config

    def text(self, ending: str = ".py") -> str:
        """Return the `good_config`, with comments, as a file with this ending would hold it."""
        if ending not in list(WRITERS):
            raise SweepError(f"there is no ending {ending!r}. {suggest(str(ending), WRITERS)}")
        scoring = self.table.scoring
        source = printable(f"{self.table.sweeps[0].name}: {self.table.name}, {scoring}")
        return f"{FIRST_LINE} {source}\n{WRITERS[ending](self.verdicts)}"


@dataclass(frozen=True, slots=True)
class Point:
    """One value that a job has logged, and its step."""

    sweep: str
    id: str
    params: dict[str, Any]
    step: float
    value: float


@dataclass(frozen=True, repr=False)
class Curves(_FromTable, Sequence[Point]):
    """A `Point` for each value that each job has logged."""

    def __len__(self) -> int:
        return sum(entry.length for _, entry in self._scored)

    def __getitem__(self, index: Any) -> Any:
        return self._points[index]

    def __repr__(self) -> str:
        return f"<{count(len(self), 'point')} of {count(len(self._scored), 'job')}>"

    def to_pandas(self) -> "pandas.DataFrame":
        """Return a row for each point: its task, settings and seed, then sweep, id, step, value."""
        # For speed, this makes one row for each job, repeats it, and then fills in the points.
        entries = [entry for _, entry in self._scored]
        rows = [
            (entry.job.params, {"sweep": sweep, "id": entry.job.id, "step": 0, "value": 0})
            for sweep, entry in self._scored
        ]
        frame = as_frame(rows, parameter_keys(self.table), ("sweep", "id", "step", "value"))
        repeated = frame.index.repeat([entry.length for entry in entries])
        frame = frame.loc[repeated].reset_index(drop=True)
        frame["step"] = [step for entry in entries for step in entry.curve.steps]
        frame["value"] = [value for entry in entries for value in entry.curve.values]
        return frame

    @functools.cached_property
    def _scored(self) -> list[tuple[str, Scored]]:
        """Each job that has a curve, with the name of its sweep."""
        cells = self.table.cells
        return [(cell.group.sweep.name, entry) for cell in cells for entry in cell.scored]

    @functools.cached_property
    def _points(self) -> list[Point]:
        return [
            Point(sweep=sweep, id=entry.job.id, params=entry.job.params, step=step, value=value)
            for sweep, entry in self._scored
            for step, value in zip(entry.curve.steps, entry.curve.values, strict=True)
        ]
