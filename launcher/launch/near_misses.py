"""Noticing that a launch is about to run jobs which are almost the same as finished ones."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from ..loading.request import Request
from ..parameters.jobs import Job
from ..parameters.seeds import without
from ..planning.needs import OPENING, is_needed_path
from ..state.states import JobStatus
from ..text import count, printable

_MOST_KEYS = 2
_NEW_JOBS_TRIED = 10
_FINISHED_JOBS_TRIED = 5000


class _NearMiss(NamedTuple):
    keys: tuple[str, ...]
    new_keys: tuple[str, ...]
    """These are those of `keys` that the finished job does not have."""


def near_miss_note(
    request: Request, statuses: Sequence[JobStatus], seed_keys: Collection[str]
) -> str | None:
    """Return a note if new jobs differ in only a key or two from former, done ones."""
    done = [status for status in statuses if status.is_done]
    if not done:
        return None
    in_grid = {job.id for job in request.grid.jobs}
    former = [_params(status) for status in done if status.job.id not in in_grid]
    started = {status.job.id for status in statuses if status.last.number}
    new = [_params(job) for job in request.jobs if former and job.id not in started]
    if not new:
        return None
    misses = Counter(_nearest(params, former, seed_keys) for params in new[:_NEW_JOBS_TRIED])
    found = [miss for miss, _ in misses.most_common() if miss]
    if not found:
        return None
    keys, new_keys = found[0]
    twins = {without(keys, params) for params in former}
    alike = [params for params in new if without(keys, params) in twins]
    jobs = count(len(alike), "job")
    if not keys:
        return _same_parameters_note(request, jobs, alike[0])
    note = f"{jobs} to run, differing from finished ones only in {' and '.join(keys)}."
    is_from_winner = any(OPENING in repr(alike[0].get(key)) for key in keys)  # so it is no default
    if keys == new_keys and not is_from_winner:
        line = _defaults_line(request, {key: alike[0][key] for key in keys}, alike)
        note += f" If the finished ones ran with {line}"
    return printable(note)


def _params(job: Job | JobStatus) -> dict[str, Any]:
    """Return the parameters that reach the program, less the paths that follow from its needs."""
    planned = job.job if isinstance(job, JobStatus) else job
    params = planned.params.items()
    return {k: v for k, v in params if v is not None and not is_needed_path(v, planned.needs)}


def _nearest(
    params: Mapping[str, Any], former: Sequence[Mapping[str, Any]], seed_keys: Collection[str]
) -> _NearMiss | None:
    misses = []
    for other in former[:_FINISHED_JOBS_TRIED]:
        keys = tuple(key for key in {**other, **params} if other.get(key) != params.get(key))
        if len(keys) <= _MOST_KEYS and not any(key in seed_keys for key in keys):
            misses.append(_NearMiss(keys, tuple(key for key in keys if key not in other)))
    return min(misses, key=lambda miss: len(miss.keys), default=None)


def _same_parameters_note(request: Request, jobs: str, params: Mapping[str, Any]) -> str | None:
    """Explain the one case where `defaults` loses work: jobs that were given the value outright."""
    keys = [key for key, value in request.grid.defaults.items() if params.get(key) == value]
    if not keys or request.earlier:
        return None
    return printable(
        f"{jobs} to run, with the same parameters as finished ones. If those were launched before "
        f"defaults had {' and '.join(keys)}, take that out of defaults to keep them."
    )


def _defaults_line(
    request: Request, values: Mapping[str, Any], jobs: Sequence[Mapping[str, Any]]
) -> str:
    """Return the end of the note, with the setting in the experiment's own language."""
    is_swept = any(params.get(key) != values[key] for params in jobs for key in values)
    is_yaml = request.experiment.path.suffix in (".yaml", ".yml", ".json")
    spell: Callable[[Any], str] = json.dumps if is_yaml else repr
    texts = {key: spell(value) for key, value in {**request.grid.defaults, **values}.items()}
    if is_swept:  # a guess could be pasted, and would put the finished jobs in the wrong column
        texts |= dict.fromkeys(values, "<the value that they ran with>")
    if is_yaml:
        entries = ", ".join(f"{key}: {text}" for key, text in texts.items())
        setting = f"defaults: {{{entries}}}"
    else:
        entries = ", ".join(f"{json.dumps(key)}: {text}" for key, text in texts.items())
        setting = f"defaults={{{entries}}}"
    if is_swept:
        return f"one of the new values, add this to the sweep to keep them: {setting}"
    return f"that value, add this to the sweep to keep them: {setting}"
