"""A run's progress: a bar with an ETA on a terminal, and an occasional line anywhere else."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from typing import Protocol

from tqdm import tqdm


class Report(Protocol):
    """The function that `progress` yields, to move the bar with."""

    def __call__(self, done: int, note: str, total: int | None = None) -> None:
        """Show that `done` units of work are done, with a note beside the bar.

        `total` replaces the first estimate, for work that stops when it stops improving.
        """


@contextmanager
def progress(label: str, total: int, done: int = 0) -> Iterator[Report]:
    """Yield `report(done, note)`, which is cheap enough to call on every update."""
    on_terminal = sys.stderr.isatty()
    with tqdm(
        desc=label,
        total=total,
        initial=done,
        # The figures come first, because a narrow pane cuts the line's end.
        bar_format="{desc} {percentage:3.0f}% ETA {remaining}{postfix}"
        + (" |{bar:20}|" if on_terminal else "\n"),
        dynamic_ncols=on_terminal,
        mininterval=1 if on_terminal else 30,  # every redraw also lands in the job's log
        maxinterval=300,
        miniters=0,
        smoothing=0.05,
        colour="cyan" if on_terminal else None,
    ) as bar:

        def report(done: int, note: str, total: int | None = None) -> None:
            bar.total = total = total or int(bar.total or 0)
            bar.set_postfix_str(note, refresh=False)
            bar.update(min(done, total) - bar.n)

        yield report


def passed(before: int, after: int, interval: int | Fraction) -> bool:
    """Return whether a count reached a new multiple of `interval` between `before` and `after`."""
    return after // interval > before // interval


def say(message: str) -> None:
    """Print a line to stderr without breaking a bar that is being drawn."""
    tqdm.write(message, file=sys.stderr)
