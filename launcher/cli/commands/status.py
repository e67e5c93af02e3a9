"""`gen-sweep status` and `logs`."""

import gc
import sys
from argparse import Namespace

from ...api import statuses
from ...api.logs import logs as read_logs
from ...errors import SweepError
from ...runtime import gc_paused, log
from ...text import short_id
from .calls import print_json, selection_flags, stdout_to_stderr


def status(arguments: Namespace) -> int:
    """Show the state of a sweep's jobs, or list the sweeps here if none is named."""
    experiment = arguments.experiment
    as_json = arguments.json
    every_row = arguments.all
    watches = arguments.watch
    selection = selection_flags(arguments)
    if watches and (as_json or every_row or not sys.stdout.isatty()):
        raise SweepError("--watch fills a terminal, so it goes with no --json, --all or pipe.")
    if experiment is None:
        has_filters = any(selection.values())
        if watches or as_json or every_row or has_filters:
            raise SweepError("name a sweep. `gen-sweep status` alone lists those here.")
        from ..views.board import show_sweeps

        show_sweeps(statuses.sweeps())
    elif watches:
        from ..views.board import keep_showing

        with stdout_to_stderr():
            overviews = statuses.watch(experiment, **selection, ssh=arguments.ssh)
        keep_showing(overviews)
    else:
        with gc_paused():
            with stdout_to_stderr():
                overview = statuses.overview(experiment, **selection, ssh=arguments.ssh)
            _show(overview, as_json, every_row)
            gc.freeze()  # or the collector would go through the jobs as this process ends
    return 0


def _show(overview: statuses.Overview, as_json: bool, every_row: bool) -> None:
    if not any(stage.everything for stage in overview.stages):
        log.info("Nothing has been launched in %s yet.", overview.place)
    elif as_json:
        print_json(overview)
        for reason in overview.reasons:
            log.warning(reason)
    else:
        from ..views.board import show_board

        show_board(overview, every_row)


def logs(arguments: Namespace) -> int:
    """Print what jobs have printed. With several jobs, a heading names each, as in `tail`."""
    with stdout_to_stderr():
        output = read_logs(
            arguments.experiment,
            **selection_flags(arguments),
            ssh=arguments.ssh,
            follow=arguments.follow,
            lines=arguments.lines,
            attempt=arguments.attempt,
        )
    out = sys.stdout.buffer
    current = None
    for chunk in output:
        if len(output.ids) > 1 and (chunk.id, chunk.label, chunk.attempt) != current:
            if current:
                out.write(b"\n")
            name = f"{short_id(chunk.id)} {chunk.label}".strip()
            out.write(f"==> {name}, attempt {chunk.attempt} <==\n".encode())
        current = (chunk.id, chunk.label, chunk.attempt)
        out.write(chunk.data)
        out.flush()
    return 0
