"""Tidy tables for pandas: a row for each observation, and a column for each variable."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ...errors import needing_extra
from ...parameters.conditions import varying_keys
from ..table import Table

if TYPE_CHECKING:
    import pandas

Row = tuple[Mapping[str, Any], Mapping[str, Any]]
"""An observation's parameters, and its results by the name of their column."""


def parameter_keys(table: Table) -> list[str]:
    """Return the keys of the task, the grid's axes, and whatever else differs between jobs."""
    jobs = [job for cell in table.cells for job in cell.group.jobs]
    keys = [sweep.task_key for sweep in table.sweeps]
    keys += [key for job in jobs for key in job.coordinates]
    keys += varying_keys(job.params for job in jobs)
    return list(dict.fromkeys(keys))


def as_frame(
    rows: Sequence[Row], keys: Sequence[str], result_names: Sequence[str]
) -> "pandas.DataFrame":
    """Return a data frame with a column for each parameter in `keys`, and then for each result.

    A parameter that has the name of a result gets `param_` in front.
    """
    with needing_extra("pandas", "to_pandas()"):
        import pandas

    columns = {}
    for key in keys:
        if any(key in params for params, _ in rows):
            name = f"param_{key}" if key in result_names else key
            columns[name] = [_hashable(params.get(key)) for params, _ in rows]
    for name in result_names:
        columns[name] = [results[name] for _, results in rows]
    return pandas.DataFrame(columns)


def _hashable(value: Any) -> Any:
    """Turn lists into tuples, so that `groupby` takes a column of layer sizes."""
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    return value
