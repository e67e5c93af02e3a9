"""A progress bar with an ETA on a terminal, and an occasional line anywhere else."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

Report = Callable[[int, str], None]


@contextmanager
def progress(label: str, total: int, done: int = 0) -> Iterator[Report]:
    """Yield `report(done, note)`, which is cheap enough to call on every update."""
    on_terminal = sys.stderr.isatty()
    with tqdm(
        desc=label,
        total=total,
        initial=done,
        # The figures come first, because a narrow pane cuts the line's end.
        bar_format="{desc} {percentage:3.0f}% ETA {remaining}{postfix} |{bar}|"
        + ("" if on_terminal else "\n"),
        dynamic_ncols=on_terminal,
        mininterval=1 if on_terminal else 30,  # every redraw also lands in the job's log
        maxinterval=300,
        miniters=0,
        smoothing=0.05,
        colour="cyan" if on_terminal else None,
    ) as bar:

        def report(done: int, note: str) -> None:
            bar.set_postfix_str(note, refresh=False)
            bar.update(min(done, total) - bar.n)

        yield report
