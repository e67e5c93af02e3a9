"""`gen-sweep debug`, `clean` and `doctor`."""

import sys
from argparse import Namespace

from ...api import cleaning, debugging, upkeep
from ...runtime import log
from ...text import count
from ..views.upkeep import show_findings, show_leftovers
from .calls import stdout_to_stderr


def debug(arguments: Namespace) -> int:
    """Run one job in this terminal. The exit code is 1 if the job fails."""
    with stdout_to_stderr():
        code = debugging.debug(
            arguments.experiment,
            id=arguments.id,
            set=arguments.set,
            where=arguments.where,
            stage=arguments.stage,
            gpus=arguments.gpus,
        )
    if code:
        log.info("The job exited with code %d.", code)
        return 1
    return 0


def clean(arguments: Namespace) -> int:
    """Show what is no longer needed, and remove it if the user agrees."""
    is_confirmed = arguments.yes
    with stdout_to_stderr():
        leftovers = cleaning.clean(arguments.experiment)
    if not leftovers:
        log.info("There is nothing to remove.")
        return 0
    show_leftovers(leftovers)
    if not is_confirmed:
        print("Remove these? [y/N] ", end="", file=sys.stderr, flush=True)
        is_confirmed = sys.stdin.readline().strip().lower() in ("y", "yes")
    if not is_confirmed:
        log.info("Nothing was removed. --yes removes without asking.")
        return 0
    kept = 0
    for leftover in leftovers:
        if not leftover.remove():
            kept += 1
    if kept:
        log.info("Kept %s that a launch has since needed.", count(kept, "item"))
    if kept < len(leftovers):
        log.info("Removed.")
    return 0


def doctor(arguments: Namespace) -> int:
    """Show what the checks find. The exit code is 1 if anything needs a fix."""
    with stdout_to_stderr():
        findings = upkeep.doctor(arguments.experiment, hosts=arguments.hosts)
    show_findings(findings)
    if any(finding.fix for finding in findings):
        return 1
    return 0
