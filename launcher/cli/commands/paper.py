"""`gen-sweep appendix` and `bundle`."""

import sys
from argparse import Namespace

from ...api import appendices, bundles
from ...runtime import log
from ...text import as_utf8, count
from .calls import stdout_to_stderr


def appendix(arguments: Namespace) -> int:
    """Print the appendix, or write it to a file."""
    with stdout_to_stderr():
        text = appendices.appendix(
            arguments.experiment,
            format=arguments.format,
            output=arguments.output,
            ssh=arguments.ssh,
        )
    if arguments.output:
        log.info("Wrote %s", arguments.output)
    else:
        sys.stdout.buffer.write(as_utf8(text))
    return 0


def bundle(arguments: Namespace) -> int:
    """Write the bundle, and say which names were replaced, so that the user can judge them."""
    with stdout_to_stderr():
        made = bundles.bundle(
            arguments.experiment,
            output=arguments.output,
            metric=arguments.metric,
            hide=arguments.hide,
            allow=arguments.allow,
            ssh=arguments.ssh,
        )
    if made.replaced:
        log.info("Replaced %s. --allow WORD keeps an ordinary word.", ", ".join(made.replaced))
    log.info(
        "Wrote %s, with %s. Search all of it for names that only you know, and --hide them.",
        arguments.output,
        count(len(made.members), "file"),
    )
    return 0
