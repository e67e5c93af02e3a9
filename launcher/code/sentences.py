"""What commands say about code that has changed."""

import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ..state.states import JobStatus
from ..text import count, printable
from .study import JobCode

_MOST_NAMED = 4


def name_some(names: Iterable[str]) -> str:
    """Return text such as `a.py, b.py and 3 more`."""
    names = list(dict.fromkeys(names))
    text = ", ".join(names[:_MOST_NAMED])
    if len(names) > _MOST_NAMED:
        text += f" and {len(names) - _MOST_NAMED:,} more"
    return printable(text)


def ways_out(typed: str) -> str:
    """Return the sentence with the two commands. `typed` is how they are to name the sweep."""
    name = printable(shlex.quote(typed))
    return (
        f"`gen-sweep rerun {name} --outdated` runs them again. If the edit changes no result, "
        f"`gen-sweep accept {name} --check` keeps them."
    )


def outdated_line(codes: Iterable[JobCode | None], typed: str) -> str | None:
    """Return how many of these jobs are outdated, why, and what to do. Return None if none is."""
    outdated = [code for code in codes if code and code.is_outdated]
    if not outdated:
        return None
    changed = name_some(name for code in dict.fromkeys(outdated) for name in code.changed)
    verb = "is" if len(outdated) == 1 else "are"
    line = f"{count(len(outdated), 'job')} {verb} outdated: {changed} changed."
    mixed = sum(code.is_mixed for code in outdated)
    if mixed:
        line += f" {mixed:,} of them ran both versions, across an edit."
    return f"{line} {ways_out(typed)}"


def outdated_lines(stages: Iterable[tuple[str, Iterable[JobCode | None]]]) -> list[str]:
    """Return one `outdated_line` for all stages that are typed alike, given as (typed, codes)."""
    by_typed: dict[str, list[JobCode | None]] = {}
    for typed, codes in stages:
        by_typed.setdefault(typed, []).extend(codes)
    return list(filter(None, (outdated_line(codes, typed) for typed, codes in by_typed.items())))


def codes_that_matter(
    statuses: Iterable[JobStatus], codes: Mapping[str, JobCode]
) -> Iterator[JobCode | None]:
    """Yield each job's code. A failed job is left out, since the next launch runs it anyway."""
    for status in statuses:
        if status.last.state != "failed" or status.search:
            yield codes.get(status.job.id)


def changed_while_running(
    statuses: Sequence[JobStatus], codes: Mapping[str, JobCode]
) -> str | None:
    """Return a sentence if the code has been edited since a launch that is still under way."""
    live_plans = {status.plan.id: status.plan for status in statuses if status.can_advance}
    if not live_plans:
        return None
    for status in statuses:
        code, claim = codes.get(status.job.id), status.last.claim
        if code and code.is_outdated and claim and (status.is_running or claim.plan in live_plans):
            if all(plan.program.snapshot for plan in live_plans.values()):
                return "The code changed while the sweep was running. Its jobs keep their snapshot."
            return (
                "The code changed while the sweep was running, so jobs that start now run the new "
                "code. snapshot=True prevents that."
            )
    return None
