"""What `clean` and `doctor` show."""

from collections import defaultdict
from collections.abc import Sequence

from rich.text import Text

from ...backends.protocol import Finding, Leftover
from ...text import count, near_path, printable
from .tables import make_console

_MAX_LISTED_OF_A_KIND = 20


def show_leftovers(leftovers: Sequence[Leftover]) -> None:
    """List what `clean` has found, under a heading for each kind with its count and size."""
    console = make_console()
    by_kind = defaultdict(list)
    for leftover in leftovers:
        by_kind[leftover.kind].append(leftover)
    for kind, same_kind in by_kind.items():
        heading = count(len(same_kind), kind)
        size = sum(leftover.bytes for leftover in same_kind)
        if size:
            heading += f", {size / 1e6:,.1f} MB"
        console.print(heading, style="bold")
        for leftover in same_kind[:_MAX_LISTED_OF_A_KIND]:
            console.print(f"  {near_path(leftover.name)}")
        unlisted = len(same_kind) - _MAX_LISTED_OF_A_KIND
        if unlisted > 0:
            console.print(f"  ... and {unlisted:,} more", style="dim")


def show_findings(findings: Sequence[Finding]) -> None:
    """Print a line for each of `doctor`'s checks, with the fix under any that found a problem."""
    console = make_console()
    for finding in findings:
        text = printable(f"{finding.subject}: {finding.text}")
        if finding.fix:
            console.print(Text.assemble(("problem  ", "bold red"), text))
            console.print(printable(f"         Fix: {finding.fix}"), style="yellow")
        else:
            console.print(Text.assemble(("ok       ", "green"), text))
