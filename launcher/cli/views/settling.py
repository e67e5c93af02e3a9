"""What a launch and `status` show of `settle`."""

import textwrap
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.text import Text

from ...results.settling import Comparison, meaning
from ...text import count, printable
from ...tuning.sequential import FIRST_LOOK
from .tables import print_table

_MOST_ROWS = 12
_STYLES = {"better": "green", "worse": "red", "same": "cyan", "open": ""}


def print_comparisons(console: Console, comparisons: Sequence[Comparison], jobs: int) -> None:
    """Print the comparisons that a launch of this many jobs is to settle."""
    has_tasks = any(comparison.task for comparison in comparisons)
    headers = ["task", "column", "baseline", "seeds"]
    rows = [
        [each.task, each.column, each.baseline, _seed_range(each.most_seeds)]
        for each in comparisons[:_MOST_ROWS]
    ]
    first = 0 if has_tasks else 1
    cells = [[(printable(text), "") for text in row[first:]] for row in rows]
    print_table(console, headers[first:], cells, essential=len(headers[first:]))
    if len(comparisons) > len(rows):
        console.print(f"... and {len(comparisons) - len(rows):,} more", style="dim")
    console.print(f"{meaning(comparisons[0].margin)} That takes up to {count(jobs, 'job')}.\n")


def _seed_range(most: int) -> str:
    if most <= FIRST_LOOK:
        return str(most)
    return f"{FIRST_LOOK} to {most:,}"


def status_lines(comparisons: Sequence[Comparison], width: int) -> Iterator[Text]:
    """Yield a line for each comparison, and under an open one, what the user can do about it."""
    if comparisons:
        yield Text()
    for comparison in comparisons:
        summary = comparison.summary
        if comparison.verdict == "open":
            summary += f" ({comparison.seeds:,} of {count(comparison.most_seeds, 'seed')} used)"
        yield Text.assemble(f"{comparison.name}: ", (summary, _STYLES[comparison.verdict]))
        for line in textwrap.wrap(comparison.advice or "", max(width - 2, 20)):
            yield Text(f"  {line}", "yellow")
