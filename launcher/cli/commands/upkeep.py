"""`gen-sweep debug`, `clean` and `doctor`."""

import sys
from argparse import Namespace

from ...api import cleaning, debugging, upkeep
from ...runtime import log
from ...text import count
from ..views.upkeep import show_findings, show_leftovers
from .calls import call, take


def debug(arguments: Namespace) -> int:
    if code := call(debugging.debug, arguments, take(arguments, "experiment")):
        log.info("The job exited with code %d.", code)
    return int(code != 0)


def clean(arguments: Namespace) -> int:
    is_confirmed = take(arguments, "yes")
    if not (found := call(cleaning.clean, arguments, take(arguments, "experiment"))):
        log.info("There is nothing to remove.")
        return 0
    show_leftovers(found)
    if not is_confirmed:
        print("Remove these? [y/N] ", end="", file=sys.stderr, flush=True)
        is_confirmed = sys.stdin.readline().strip().lower() in ("y", "yes")
    if not is_confirmed:
        log.info("Nothing was removed. --yes removes without asking.")
        return 0
    kept = [leftover for leftover in found if not leftover.remove()]
    if kept:
        log.info("Kept %s that a launch has since needed.", count(len(kept), "item"))
    if len(kept) < len(found):
        log.info("Removed.")
    return 0


def doctor(arguments: Namespace) -> int:
    show_findings(findings := call(upkeep.doctor, arguments, take(arguments, "experiment")))
    return int(any(finding.fix for finding in findings))
