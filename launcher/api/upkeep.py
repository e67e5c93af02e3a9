"""`doctor`: checking that this machine, and a sweep's hosts, can run it."""

import os
from collections.abc import Sequence
from dataclasses import replace

from ..backends.protocol import Finding, Options
from ..backends.registry import BACKENDS, open_backend, open_study
from ..errors import SweepError
from ..launch.drafts import Draft, from_request
from ..launch.relaunching import as_launched, on_this_machine
from ..loading.hosts import read_hosts
from ..loading.request import Choice, make_requests
from ..loading.sources import Source, folder_named
from ..state.copies import best_copies
from ..state.selection import Selection
from ..store.folder import RunFolder
from .arguments import public


@public
def doctor(
    source: Source | None = None, *, hosts: str | os.PathLike[str] | Sequence[str] | None = None
) -> list[Finding]:
    """Check tmux, the GPUs, torch, the disk and Slurm, and for a sweep its command and hosts."""
    options = Options(dry_run=True)
    if hosts is not None:
        if source is None:
            raise SweepError("--hosts are checked for an experiment. Name its file.")
        options = replace(options, hosts=read_hosts(hosts))
    stages = _stages(source)
    findings = {}
    for name in reversed(BACKENDS):
        for folder, draft in stages:
            for finding in open_backend(name, folder, options).diagnose(draft):
                # What is well in every stage is said only once.
                findings[finding.subject, finding.fix and finding.text] = finding
    return list(findings.values())


def _stages(source: Source | None) -> list[tuple[RunFolder, Draft | None]]:
    """Return each run folder to check, with what a launch would start there."""
    if source is None:
        return [(RunFolder("runs"), None)]
    if not folder_named(source):
        requests = make_requests(source, Choice(None, None, None, None, False))
        return [(draft.folder, draft) for draft in map(from_request, requests)]
    folder = Selection(source).folder
    statuses = best_copies(open_study().look(), folder)
    if not statuses:
        return [(folder, None)]
    return [(folder, on_this_machine(replace(as_launched(folder, statuses), redo=True)))]
