"""Tidy tables for pandas: a row an observation, a column a variable."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ...errors import needing_extra
from ...parameters.conditions import varying_keys
from ..table import Table

if TYPE_CHECKING:
    import pandas

Row = tuple[Mapping[str, Any], Mapping[str, Any]]  # parameters, and the table's own columns


def parameter_keys(table: Table) -> list[str]:
    """The task, the grid's axes, and whatever else differs between jobs."""
    jobs = [job for cell in table.cells for job in cell.group.jobs]
    axes = (key for job in jobs for key in job.coordinates)
    tasks = (sweep.task_key for sweep in table.sweeps)
    return list(dict.fromkeys([*tasks, *axes, *varying_keys(job.params for job in jobs)]))


def as_frame(rows: Sequence[Row], keys: Sequence[str], own: Sequence[str]) -> "pandas.DataFrame":
    """A parameter with the name of one of the table's `own` columns gets `param_` in front."""
    with needing_extra("pandas", "to_pandas()"):
        import pandas

    columns = {
        f"param_{key}" if key in own else key: [_hashable(params.get(key)) for params, _ in rows]
        for key in keys
        if any(key in params for params, _ in rows)
    }
    return pandas.DataFrame(columns | {name: [values[name] for _, values in rows] for name in own})


def _hashable(value: Any) -> Any:
    """So that `groupby` takes a column of layer sizes."""
    return tuple(map(_hashable, value)) if isinstance(value, list) else value
