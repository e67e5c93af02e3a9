"""Failed jobs, gathered by their cause."""

import re
from collections import defaultdict
from collections.abc import Sequence

from .states import JobStatus


def group_failures(statuses: Sequence[JobStatus]) -> list[list[tuple[str, str]]]:
    """Group each failed job's id and error by its last error line, with the largest group first.

    Numbers in the line are ignored, because no two memory errors have the same ones.
    """
    groups = defaultdict(list)
    for status in statuses:
        outcome = status.last.outcome
        if status.state.name != "failed" or not outcome:
            continue
        if outcome.error:
            error = outcome.error
            kind = re.sub(r"(0x[0-9a-f]+|[0-9.]+)", "0", error)
        else:
            error = f"exit code {outcome.exit_code}, with no output"
            kind = error
        groups[kind].append((status.job.id, error))
    return sorted(groups.values(), key=len, reverse=True)
