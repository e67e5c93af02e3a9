"""The steps that every launch shares: launch, write the tmuxp file, summarise."""

import itertools
import json
import os
from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..backends.worker_script import write_worker_script
from ..backends.workspace import Workspace, check_typeable, make_workspace
from ..errors import SweepError
from ..planning.experiment import Experiment
from ..running.drafts import Draft, make_draft
from ..running.launch import Launch, launch
from ..running.relaunch import relaunch
from ..running.request import Request
from ..state import files
from ..state.folder import RunFolder
from ..state.hosts import HostFiles
from ..state.status import JobStatus
from .flags import read_gpus
from .selecting import current_statuses
from .summary import local_facts, show_launch


@dataclass(frozen=True)
class Source:
    """An experiment file's jobs, or a run folder's, ready to be launched."""

    folder: RunFolder
    monitors: Sequence[str]
    launch: Callable[[], Launch]
    request: Request | None = None


def from_request(request: Request, arguments: Namespace) -> Source:
    folder = RunFolder(request.experiment.run_folder)

    def launch_request() -> Launch:
        statuses = current_statuses(folder, warns_of_damage=False)
        draft = make_draft(request, statuses, arguments.parallel, read_gpus(arguments))
        withdraw_elsewhere(draft, statuses)
        return launch(draft)

    sweep = request.experiment.sweep
    lines = [*sweep.monitors, *itertools.chain(*sweep.windows.values())]
    return Source(folder, lines, launch_request, request)


def from_statuses(
    folder: RunFolder,
    chosen: Sequence[JobStatus],
    arguments: Namespace,
    redo: bool = False,
    set_aside: bool = False,
) -> Source:
    own = [status for status in chosen if not status.is_reported]
    apart = {
        s.host or "" for s in chosen if s.is_reported and (redo or s.state != "done" or not own)
    }
    if apart:
        raise SweepError(
            f"these jobs lie on the disks of {', '.join(sorted(apart))}. `run` and `rerun` start "
            "them there, without --no-tmux. To run them here, launch the experiment file."
        )
    choices = arguments.parallel, read_gpus(arguments)
    return Source(
        folder, (), lambda: relaunch(folder, own, *choices, redo=redo, set_aside=set_aside)
    )


def withdraw_elsewhere(draft: Draft, statuses: Sequence[JobStatus]) -> None:
    """A plan withdraws jobs only in the folder that it is written to."""
    withdrawn, by_host = set(draft.plan.withdrawn), defaultdict(list)
    for status in statuses:
        if status.job.id in withdrawn and status.is_reported and status.host:
            by_host[status.host].append(status.job.id)
    for name, job_ids in by_host.items():
        HostFiles(draft.folder, name).add_order("stop-after", job_ids)


def launch_for_tmux(
    source: Source, arguments: Namespace, starts_now: bool
) -> tuple[Launch, Workspace, str]:
    output = (
        arguments.output or (source.request.experiment if source.request else Experiment).output
    )
    _check_output(output)
    try:
        check_typeable(source.folder, source.monitors)
    except SweepError as error:
        raise SweepError(f"{arguments.experiment}: {error}") from None
    launched = _launch(source)
    # By the time that a file is loaded, live workers may have gone. Spare panes stand by.
    panes = (starts_now and launched.new_workers) or launched.plan.workers
    # Written even with nothing to run, or the file of some earlier launch would be loaded.
    workspace = make_workspace(launched.folder, launched.plan, panes)
    files.replace(
        output, [json.dumps(workspace, indent=2, ensure_ascii=output.endswith(".json")), "\n"]
    )
    show_launch(source.request, launched, local_facts(launched, workspace))
    return launched, workspace, output


def launch_for_foreground(source: Source) -> Launch:
    launched = _launch(source)
    show_launch(source.request, launched, local_facts(launched, None))
    return launched


def _launch(source: Source) -> Launch:
    launched = source.launch()
    write_worker_script(launched.folder, launched.plan)
    return launched


def _check_output(output: str) -> None:
    if os.path.splitext(output)[1] not in (".json", ".yaml", ".yml") or os.path.isdir(output):
        raise SweepError(f"-o {output}: tmuxp loads a file whose name ends in .json or .yaml.")
    folder = os.path.dirname(output) or "."
    if not os.access(folder, os.W_OK):
        raise SweepError(f"cannot write {output}: {folder} is missing or read-only. Change -o.")
    if os.path.exists(output) and os.path.getsize(output):
        with open(output, "rb") as file:
            if b"session_name" not in file.read(1 << 20):
                raise SweepError(f"{output} is not a tmuxp file, so it is kept. Change -o.")
