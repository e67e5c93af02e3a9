"""Reading a job's one curve of a metric from all that its attempts wrote, and noting its source."""

import bisect
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..errors import SweepError, near_match
from ..parameters.metric import Metric
from ..text import count, near_path
from . import logs
from .chains import Chain, FileAge, make_chains
from .curves import Curve
from .discovery import MOST_BYTES, MetricFile, find_files
from .series import Query, Series

_MAX_NAMES_LISTED = 60


class Output(NamedTuple):
    """A job's folder, and what is known of the attempts that wrote there."""

    dir: str
    is_done: bool = True
    attempts: int = 1
    began: float = 0.0
    """The time at which the last attempt began."""
    started_from: "Output | None" = None
    """The job whose folder this one began as a copy of."""


@dataclass(frozen=True)
class Reading:
    """A job's curve of one metric, with where it came from and what was left out of it."""

    curve: Curve
    files: list[str]
    """The files read, relative to the job's folder. The last has the last value."""
    key: str
    step_key: str | None
    """The key of the steps. It is None if there are no steps, and values are counted."""
    is_from_last_attempt: bool = True
    ends_unreadable: bool = False
    """Whether the last value written is no number, so that the curve stops short."""
    dropped: list[str] = field(default_factory=list)
    """What was left out, each in words that follow "dropped"."""
    doubts: list[str] = field(default_factory=list)
    """What may have made the curve wrong, each in words that follow "With"."""


def read_metric(output: Output, metric: Metric) -> Reading | None:
    """Read a metric from a job's folder, or return None if the job has not written it.

    Raise a SweepError if several files have the metric and disagree.
    """
    reading = _read_own(output, metric)
    if reading and output.started_from and reading.step_key:
        return _joined(read_metric(output.started_from, metric), reading)
    return reading


def _joined(start: Reading | None, reading: Reading) -> Reading:
    """Put back the start of a curve, which a script loses if it writes its copied log anew."""
    curve = reading.curve
    if start is None or start.step_key != reading.step_key or not curve.steps:
        return reading
    end = bisect.bisect_left(start.curve.steps, curve.steps[0])
    steps = [*start.curve.steps[:end], *curve.steps]
    values = [*start.curve.values[:end], *curve.values]
    return replace(reading, curve=curve._replace(steps=steps, values=values))


def _read_own(output: Output, metric: Metric) -> Reading | None:
    if metric.regex is None:
        return _read_from_files(output, metric)
    by_attempt = logs.read(output.dir, metric.regex, metric.name)
    ages = {
        series.path: FileAge(is_from_last_attempt=series is by_attempt[-1], order=number)
        for number, series in enumerate(by_attempt)
    }
    return _choose(by_attempt, ages, metric.name, output)


def metric_names(job_dir: str, pattern: str | None = None) -> set[str]:
    """Return the names of all the metrics in a job's files, or in those that match `pattern`."""
    names: set[str] = set()
    for file in find_files(job_dir, pattern).files:
        names.update(file.format.names(file.path))
    return names


def list_metrics(names: Sequence[str]) -> str:
    """Return a sentence that lists the jobs' metrics, or advice if they have none."""
    if not names:
        return (
            "No job's folder has a JSON, CSV or TensorBoard file with numbers. Have the script "
            "write under {job_dir}, set own_folder in the sweep, or read what it prints with "
            "--regex."
        )
    listed = ", ".join(names[:_MAX_NAMES_LISTED])
    if len(names) > _MAX_NAMES_LISTED:
        listed += f", and {len(names) - _MAX_NAMES_LISTED:,} more"
    return f"The jobs have: {listed}."


def no_such_metric(metric: Metric, names: Sequence[str]) -> str:
    """Return the end of a message that begins "no job has", with the names that the jobs have."""
    text = f"the metric {metric.name!r}."
    nearest = near_match(metric.name, names)
    if nearest:
        text += f" Did you mean {nearest!r}?"
    return f"{text} {list_metrics(names)}"


def _read_from_files(output: Output, metric: Metric) -> Reading | None:
    discovered = find_files(output.dir, metric.file, metric.name)
    began = output.began if output.attempts > 1 else -math.inf
    ages = {
        file.path: FileAge(is_from_last_attempt=file.modified >= began, order=file.modified)
        for file in discovered.files
    }
    for qualifier, key in _meanings(metric.name):
        query = Query(key, metric.step_key, is_whole=output.is_done, restarts=output.attempts - 1)
        matching = [
            series
            for series in _read_series(discovered.files, query, began)
            if not qualifier or qualifier in _qualifiers(series, output)
        ]
        reading = _choose(matching, ages, key, output)
        if reading:
            for path in discovered.too_large:
                reading.dropped.append(f"{_relative(path, output)}, as too large")
            return reading
    if discovered.too_large:
        raise SweepError(
            f"{near_path(discovered.too_large[0])} is over {MOST_BYTES >> 20} MB and does not "
            f"start with {metric.name}, and no other file has it. To read it, name it with --file."
        )
    return None


def _meanings(name: str) -> Iterator[tuple[str, str]]:
    """Yield each way to read a metric's name as a qualifier and a key.

    `eval/score` is that key, or else `score` in a folder, file or part called `eval`.
    """
    yield "", name
    for index, character in enumerate(name):
        if character == "/":
            yield name[:index], name[index + 1 :]


def _qualifiers(series: Series, output: Output) -> list[str]:
    """Return the names that can qualify a series' key, shortest first.

    They are its part, and each stretch of its path, with and without the file's ending.
    """
    *folders, file_name = _relative(series.path, output).split("/")
    qualifiers = []
    if series.part:
        qualifiers.append(series.part)
    for name in (file_name.partition(".")[0], file_name):
        parts = [*folders, name]
        for start, end in itertools.combinations(range(len(parts) + 1), 2):
            qualifiers.append("/".join(parts[start:end]))
    return sorted(qualifiers, key=lambda qualifier: qualifier.count("/"))


def _read_series(files: Sequence[MetricFile], query: Query, began: float) -> Iterator[Series]:
    """Yield the metric's series. A format gets its files together, since it may merge some."""
    batches = defaultdict(list)
    for file in files:
        batches[file.format, file.modified >= began].append(file.path)
    for (module, is_from_last_attempt), paths in batches.items():
        is_whole = query.is_whole and is_from_last_attempt
        try:
            yield from module.read(paths, replace(query, is_whole=is_whole))
        except FileNotFoundError:  # a running job has cleared its folder
            continue


def _relative(path: str, output: Output) -> str:
    return path[len(output.dir) + 1 :]


def _choose(
    all_series: Sequence[Series], ages: Mapping[str, FileAge], key: str, output: Output
) -> Reading | None:
    """Return the fullest curve that the series make, after checking that all others agree."""
    usable: Sequence[Series] = [series for series in all_series if not series.is_summary]
    if not any(series.has_values for series in usable):
        usable = all_series
    chains = make_chains(usable, ages, was_restarted=output.attempts > 1)
    # What only a dead attempt wrote gives way to anything of the last one's.
    current = [chain for chain in chains if ages[chain.last_series.path].is_from_last_attempt]
    chains = current or chains
    if not chains:
        return None

    best = max(chains, key=lambda chain: chain.fullness)
    last = best.last_series
    for chain in chains:
        if chain is not best and not chain.agrees_with(best):
            first, second = sorted([last, chain.last_series], key=lambda series: series.path)
            raise _disagreement(first, second, key, output)

    used = [series for series in best.series if series.has_values]
    paths = [path for series in used for path in (series.path, *series.others)]
    unreadable = sum(series.unreadable for series in used)
    return Reading(
        curve=best.curve,
        files=[_relative(path, output) for path in paths],
        key=key,
        step_key=last.step_key,
        is_from_last_attempt=ages[last.path].is_from_last_attempt,
        ends_unreadable=last.ends_unreadable,
        dropped=_dropped_values(best, unreadable) + _dropped_files(all_series, chains, output),
        doubts=_doubts(best, unreadable, output),
    )


def _dropped_values(chain: Chain, unreadable: int) -> list[str]:
    dropped = []
    if chain.superseded:
        dropped.append(f"{count(chain.superseded, 'value')} from past where it began again")
    if chain.curve.skipped:
        dropped.append(f"{count(chain.curve.skipped, 'value')} of NaN or infinity")
    if unreadable:
        dropped.append(count(unreadable, "unreadable row"))
    return dropped


def _dropped_files(
    all_series: Sequence[Series], chains: Sequence[Chain], output: Output
) -> list[str]:
    """Describe each series that has values but is in none of the chains."""
    in_a_chain = {id(series) for chain in chains for series in chain.series}
    dropped = []
    for series in all_series:
        if id(series) not in in_a_chain and series.has_values:
            name = _relative(series.path, output)
            if series.is_summary:
                dropped.append(f"{name}, which is a summary of the run")
            else:
                dropped.append(f"{name}, which is an earlier attempt's")
    return dropped


def _doubts(chain: Chain, unreadable: int, output: Output) -> list[str]:
    doubts = []
    if chain.superseded and output.attempts == 1:
        doubts.append("steps that go back within one attempt, taken for a restart")
    if unreadable:
        doubts.append("unreadable rows")
    if output.attempts > 1 and chain.last_series.step_key is None and len(chain.curve.steps) > 1:
        doubts.append("several attempts, and no steps to tell their values apart")
    return doubts


def _disagreement(first: Series, second: Series, key: str, output: Output) -> SweepError:
    """Return the error for two series that disagree, with a name that would select each."""
    first_path = _relative(first.path, output)
    if first.path == second.path:
        where = (
            f"{first_path} has it for {first.part or 'itself'} and for {second.part or 'itself'}"
        )
    else:
        where = f"{first_path} and {_relative(second.path, output)} disagree"
    first_name = _distinguishing_name(first, second, key, output)
    second_name = _distinguishing_name(second, first, key, output)
    return SweepError(
        f"which {key}? In {near_path(output.dir)}, {where}. "
        f"Ask for {first_name} or {second_name}, or name a file with --file."
    )


def _distinguishing_name(series: Series, other: Series, key: str, output: Output) -> str:
    """Return the shortest name of the metric that selects `series` and not `other`."""
    shared = _qualifiers(other, output)
    for qualifier in _qualifiers(series, output):
        if qualifier not in shared:
            return f"{qualifier}/{key}"
    return key
