"""What `changes` shows."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.text import Text

from ...api.changes import CodeVersion
from ...code.sentences import name_some, ways_out
from ...records.code import Setup
from ...text import count, printable, short_id
from .tables import make_console, state_counts

_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def show_versions(versions: Sequence[CodeVersion], typed: str) -> None:
    """Print each version with its jobs, and then its difference from today's code."""
    console = make_console()
    has_stages = len({version.stage for version in versions}) > 1
    earlier_setup = None
    for version in versions:
        console.print(_heading(version, has_stages))
        console.print(f"  Jobs: {name_some(map(short_id, version.jobs))}", style="dim")
        console.print(f"  Files: {name_some(version.files) or 'none'}", style="dim")
        for setup in version.setups:
            console.print(f"  {printable(_setup_text(setup, earlier_setup))}", style="dim")
            earlier_setup = setup
        is_python = any(name.endswith(".py") for name in version.files)
        if is_python and not all(setup.python for setup in version.setups):
            console.print("  Its Python could not be watched, so its files are a guess.")
        for accepted in version.accepted:
            console.print(f"  Accepted since: {printable(accepted)}")
        if version.outdated:
            console.print(f"  Changed since: {name_some(version.changed)}")
        _print_diff(console, version.diff)
        console.print()
    if any(version.outdated for version in versions):
        console.print(f"Some jobs are outdated. {ways_out(typed)}")


def _heading(version: CodeVersion, has_stages: bool) -> Text:
    name = version.code
    if has_stages:
        name = f"{printable(version.stage)} {name}"
    verdict = ("agrees with today's code", "green")
    if version.outdated:
        verdict = ("outdated", "yellow")
    days = dict.fromkeys(map(_minute, (version.first_started, version.last_started)))
    return Text.assemble(
        (name, "bold"),
        ": ",
        verdict,
        f". {count(len(version.jobs), 'job')} (",
        state_counts(Counter(version.states)),
        f"), started {' to '.join(days)}",
    )


def _minute(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))


def _setup_text(setup: Setup, earlier: Setup | None) -> str:
    facts = [setup.host, *dict.fromkeys(setup.gpus)]
    if setup.python:
        facts += [f"Python {setup.python}", count(len(setup.packages), "package")]
    text = f"Ran on: {', '.join(facts)}"
    if earlier and earlier.python and setup.python and earlier.packages != setup.packages:
        text += f". Unlike the one above: {name_some(_package_changes(earlier, setup))}"
    return text


def _package_changes(earlier: Setup, later: Setup) -> Iterator[str]:
    for name in sorted({name for name, _ in earlier.packages.items() ^ later.packages.items()}):
        yield f"{name} {later.packages.get(name, 'removed')}"


def _print_diff(console: Console, diff: str) -> None:
    for line in diff.splitlines():
        console.print(Text(printable(line.expandtabs()), _DIFF_STYLES.get(line[:1], "")))
