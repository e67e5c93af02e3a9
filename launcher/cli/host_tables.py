"""A row for each host: how its check went, and what it has started."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich.text import Text

from ..backends.ssh.checking import Checked
from ..backends.ssh.connection import HostFailed, Unreachable
from ..text import count, printable
from .flags import warn
from .tables import Cell, make_console, print_table


def show_checks(checked: Sequence[Checked]) -> None:
    console = make_console(stderr=True)
    rows: list[list[Cell]] = []
    for one in checked:
        reply = one.reply
        disk = "" if not reply else "shared" if reply["shared"] else "own"
        facts = (reply.get("slots", ""), disk, reply.get("gpus", ""), reply.get("directory", ""))
        verdict = ("failed", "bold red") if one.problems else ("ok", "green")
        rows.append([(one.host.name, "bold"), verdict, *((printable(str(f)), "") for f in facts)])
    headers = ["host", "check", "slots", "disk", "GPUs", "directory"]
    print_table(console, headers, rows, essential=len(headers), whole=4)
    for one in checked:
        for problem in one.problems:
            console.print(Text.assemble((f"{one.host.name}: ", "bold red"), printable(problem)))
    console.print()


def show_starts(replies: Mapping[str, dict[str, Any] | HostFailed]) -> bool:
    """Returns whether every host has started its share."""
    console, width = make_console(stderr=True), max(map(len, replies), default=0) + 2
    for name, reply in replies.items():
        if isinstance(reply, HostFailed):
            doubt = " It may have started, so its jobs stay its own." * isinstance(
                reply, Unreachable
            )
            fact = Text(printable(f"{str(reply).rstrip('.')}.{doubt}"), "red")
        else:
            for note in reply["notes"]:
                warn(f"{name}: {note}")
            started = f"{reply['granted']:,} to run, on {count(reply['workers'], 'worker')}"
            fact = Text(started if reply["granted"] else "nothing to run")
        console.print(Text.assemble((name.ljust(width), "bold"), fact))
    return not any(isinstance(reply, HostFailed) for reply in replies.values())
