"""`gen-sweep changes` and `accept`."""

from argparse import Namespace

from ...api import accepting
from ...api.changes import changes as list_changes
from ...code.sentences import name_some
from ...runtime import log
from ...text import count, printable
from .calls import print_json, stdout_to_stderr


def changes(arguments: Namespace) -> int:
    """List each version of the code, its jobs, and its difference from today's."""
    with stdout_to_stderr():
        versions = list_changes(arguments.experiment, stage=arguments.stage, ssh=arguments.ssh)
    if not versions:
        log.info("No job has a record of its code yet.")
    elif arguments.json:
        print_json(versions)
    else:
        from ..views.changes import show_versions

        show_versions(versions, arguments.experiment)
    return 0


def accept(arguments: Namespace) -> int:
    """Accept the edits so far. The exit code is 1 if a check has failed."""
    with stdout_to_stderr():
        result = accepting.accept(
            arguments.experiment,
            check=arguments.check,
            seconds=arguments.seconds,
            metric=arguments.metric,
            stage=arguments.stage,
            gpus=arguments.gpus,
        )
    for replay in result.replays:
        print(printable(str(replay)))
    if any(replay.has_crashed for replay in result.replays):
        log.info("Nothing was accepted. Mend today's code, and check again.")
        return 1
    if not result.ok:
        log.info(
            "Nothing was accepted. Either an edit or `defaults` changes results, or the script is "
            "not deterministic. `rerun --outdated` runs the jobs again, and `accept` alone keeps "
            "them."
        )
        return 1
    if not result.jobs:
        log.info("No job is outdated, so there is nothing to accept.")
    else:
        jobs = count(len(result.jobs), "job")
        log.info("Accepted the edits to %s, for %s.", name_some(result.changed), jobs)
    if result.replays:
        log.info("The check cannot show an edit that acts only after the steps that it compared.")
    if result.untried:
        log.info("It did not try every value of %s.", name_some(result.untried))
    return 0
