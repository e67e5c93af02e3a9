"""What the figures across tasks share: their columns, their scale and their intervals."""

from collections.abc import Sequence

from ....errors import SweepError
from ....text import count
from ... import bootstrap
from ...table import Table
from . import captions


def pooled_columns(table: Table, kind: str, most: int) -> list[str]:
    """Return the columns that have seeds on every task, in order. Of many, it returns the best."""
    columns = list(table.whole_columns)
    if not columns:
        raise SweepError(
            f"--plot {kind} needs settings with seeds on every task, and none has them for "
            f"{table.name}. Choose the tasks that they share with --where."
        )
    if len(columns) <= most:
        return columns
    best = sorted(columns, key=table.across_tasks.rank)[:most]
    return [column for column in columns if column in best]


def extent(table: Table, columns: Sequence[str]) -> str:
    """Return text such as `18 tasks, with 5 seeds each`."""
    cells = [cell for column in columns for cell in table.whole_columns[column]]
    tasks = len(cells) // len(columns)
    if tasks == 1:
        return captions.seed_count(cells)
    return f"{count(tasks, 'task')}, with {captions.seed_count(cells)} each"


def on_intervals(table: Table, marks: str, has_intervals: bool) -> str:
    """Say what the intervals are, or why there are none. `marks` names how they are drawn."""
    if table.layout.is_sequential:
        return "There are no intervals, since the scores decided the number of seeds."
    if not has_intervals:
        return "There are no intervals, since one seed shows no noise."
    if table.method is bootstrap:
        return f"{marks} show 95% stratified bootstrap intervals, which few seeds make too narrow."
    return f"{marks} show 95% confidence intervals."


def on_columns(table: Table, columns: Sequence[str]) -> list[str]:
    """Say which columns are left out, and how runs that diverged count."""
    sentences = []
    lacking = [column for column in table.columns if column not in table.whole_columns]
    if lacking:
        names = captions.listed(captions.method_name(table, column) for column in lacking)
        sentences.append(f"Left out, for want of comparable seeds on every task: {names}.")
    if len(columns) < len(table.whole_columns):
        sentences.append(
            f"These are the best {len(columns)} of {len(table.whole_columns)} settings."
        )
    if any(cell.diverged for column in columns for cell in table.whole_columns[column]):
        sentences.append("A run that diverged counts as the worst possible.")
    return sentences
