"""Reading a job's one curve of a metric from all that its attempts wrote, and noting its source."""

import bisect
import contextlib
import glob
import itertools
import math
import os
import threading
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..errors import SweepError, near_match
from ..parameters.metric import Metric
from ..store.job_folders import without_kept
from ..text import count, near_path, number_text
from . import logs
from .chains import Chain, FileAge, make_chains
from .clocks import clock_candidates
from .columns import Column
from .curves import Curve
from .discovery import MOST_BYTES, find_files
from .kept import read_history
from .naming import find_series, qualifiers_of, relative_path
from .rollbacks import Rollbacks
from .series import Query, Series
from .wall_time import has_pause, running_times, times_at

_MAX_NAMES_LISTED = 60
_MAX_PARTS_LISTED = 8
_OWN_EVENTS = ".gen-sweep"  # a bundled trainer that resumes writes these anew, with new times
_ONE_READER = threading.RLock()  # what is remembered of a file is shared by all threads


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
    is_unit_declared: bool = False
    """Whether the user has said what the steps count, by their key or their scale."""
    spreads: Mapping[float, tuple[float | None, int | None]] = field(default_factory=dict)
    """If the values are published means, this has each step's std and number of seeds."""
    times: Sequence[float] | None = None
    """If the metric `is_timed`, this has the seconds that the job had run at each value."""
    time_key: str | None = None
    """The name under which those times were logged."""


def read_metric(output: Output, metric: Metric) -> Reading | None:
    """Read a metric from a job's folder, or return None if the job has not written it.

    Raise a SweepError if several files have the metric and disagree. If they differ only in their
    steps, the curve has a `step_conflict`.
    """
    reading = _read_own(output, metric, only_newest=False)
    if reading and metric.is_timed and reading.curve.steps:
        reading = _with_checked_times(reading, output, metric)
    if reading:
        reading = with_declared_steps(reading, metric)
    if reading and output.started_from and reading.step_key:
        return _joined(read_metric(output.started_from, metric), reading)
    return reading


def _with_checked_times(reading: Reading, output: Output, metric: Metric) -> Reading:
    if reading.times is None and reading.step_key and not metric.regex:
        with contextlib.suppress(SweepError):  # then the job has no times, and a figure says so
            reading = _with_times_of_other_rows(reading, output, metric)
    if reading.times and has_pause(reading.curve.steps, reading.times):
        doubt = "a long pause in their wall time, which no known restart explains"
        return replace(reading, doubts=[*reading.doubts, doubt])
    return reading


def _with_times_of_other_rows(reading: Reading, output: Output, metric: Metric) -> Reading:
    """Take the times from the file's other rows, or else from any other file of the job.

    Stable-Baselines3's evaluations have no times, and the bundled trainers keep theirs apart.
    """
    for file in (glob.escape(os.path.basename(reading.files[-1])), None):
        for key in clock_candidates(sorted(metric_names(output.dir, file)), reading.key):
            clock = _read_own(output, replace(metric, name=key, file=file), only_newest=False)
            if clock and clock.times and clock.step_key == reading.step_key:
                times = times_at(reading.curve.steps, Curve(clock.curve.steps, clock.times))
                return replace(reading, times=times, time_key=clock.time_key)
    return reading


def with_declared_steps(reading: Reading, metric: Metric) -> Reading:
    """Return the reading with its steps in the unit that the metric declares, if it does."""
    if metric.step_scale != 1:
        reading = replace(reading, curve=reading.curve.stretched(metric.step_scale))
    if metric.step_key or metric.step_scale != 1:
        return replace(reading, is_unit_declared=True)
    return reading


def read_newest(output: Output, metric: Metric) -> Reading | None:
    """Read a metric for its last value and step alone. The curve may lack its middle."""
    try:
        return _read_own(output, metric, only_newest=True)
    except _Disagreement:  # two files may only seem to differ, for what was left out of them
        return _read_own(output, metric, only_newest=False)


class _Disagreement(SweepError):
    """Two series have the metric, and their values differ."""


def _joined(start: Reading | None, reading: Reading) -> Reading:
    """Put back the start of a curve, which a script loses if it writes its copied log anew."""
    curve = reading.curve
    if start is None or start.step_key != reading.step_key or not curve.steps:
        return reading
    end = bisect.bisect_left(start.curve.steps, curve.steps[0])
    steps = Column(itertools.chain(start.curve.steps[:end], curve.steps))
    values = Column(itertools.chain(start.curve.values[:end], curve.values))
    times = reading.times
    if end and times and start.times:
        offset = start.times[end - 1]
        times = array("d", [*start.times[:end], *(offset + time for time in times)])
    elif end:
        times = None
    return replace(reading, curve=curve._replace(steps=steps[:], values=values[:]), times=times)


def _read_own(output: Output, metric: Metric, only_newest: bool) -> Reading | None:
    query = Query(
        metric.name,
        metric.step_key,
        is_whole=output.is_done,
        restarts=output.attempts - 1,
        only_newest=only_newest,
        is_timed=metric.is_timed,
    )
    rollbacks = None
    if output.attempts > 1 and not only_newest:
        rollbacks = Rollbacks(output.dir, metric)
    with _ONE_READER:
        if metric.regex is None:
            return _read_from_files(output, metric, query, rollbacks)
        return _read_from_logs(output, metric.regex, query, rollbacks)


def _read_from_logs(
    output: Output, regex: str, query: Query, rollbacks: Rollbacks | None
) -> Reading | None:
    by_attempt = logs.read(output.dir, regex, query)
    ages = {}
    for number, series in enumerate(by_attempt):
        is_earlier = series is not by_attempt[-1] and logs.attempt_of(series.path)
        ages[series.path] = FileAge(is_from_last_attempt=not is_earlier, order=number)
    return _choose(by_attempt, [], ages, query.key, output, rollbacks)


def metric_names(job_dir: str, pattern: str | None = None) -> set[str]:
    """Return the names of all the metrics in a job's files, or in those that match `pattern`."""
    names: set[str] = set()
    for file in find_files(job_dir, pattern).files:
        with _ONE_READER, contextlib.suppress(FileNotFoundError):
            names.update(file.format.names(file.path))
    return names


def list_metrics(names: Sequence[str]) -> str:
    """Return a sentence that lists the jobs' metrics, or advice if they have none."""
    if not names:
        return (
            "No JSON, CSV or TensorBoard file with numbers was found. Have the script "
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


def _read_from_files(
    output: Output, metric: Metric, query: Query, rollbacks: Rollbacks | None
) -> Reading | None:
    discovered = find_files(output.dir, metric.file, metric.name)
    files = discovered.files
    began = -math.inf
    if output.attempts > 1:
        began = output.began
        history = read_history(output.dir, metric)
        files = files + history.lost
        query = replace(
            query, attempt_offsets=history.attempt_offsets, has_offsets=history.is_recorded
        )
    ages = {}
    for file in files:
        is_current = file.modified >= began and file.path == without_kept(file.path)
        ages[file.path] = FileAge(is_from_last_attempt=is_current, order=file.modified)

    key, matching, others = find_series(files, ages, query, metric, output.dir)
    reading = _choose(matching, others, ages, key, output, rollbacks)
    if reading:
        for path in discovered.too_large:
            reading.dropped.append(f"{relative_path(path, output.dir)}, as too large")
        return reading
    if discovered.too_large:
        raise SweepError(
            f"{near_path(discovered.too_large[0])} is over {MOST_BYTES >> 20} MB and does not "
            f"start with {metric.name}, and no other file has it. To read it, name it with --file."
        )
    return None


def _choose(
    all_series: Sequence[Series],
    others: Sequence[Series],
    ages: Mapping[str, FileAge],
    key: str,
    output: Output,
    rollbacks: Rollbacks | None,
) -> Reading | None:
    """Return the fullest curve that the series make, after checking that all the rest agree.

    `others` have the metric under a less plain meaning of its name. Only their steps are checked.
    """
    usable: Sequence[Series] = [series for series in all_series if not series.is_summary]
    if not any(series.has_values for series in usable):
        usable = all_series
    was_restarted = output.attempts > 1
    chains = make_chains(usable, ages, was_restarted, rollbacks)
    # What only a dead attempt wrote gives way to anything of the last one's.
    current = [chain for chain in chains if ages[chain.last_series.path].is_from_last_attempt]
    chains = current or chains
    if not chains:
        return None

    best = max(chains, key=lambda chain: chain.fullness)
    last = best.last_series
    rest = [chain for chain in chains if chain is not best]
    for chain in rest:
        if not chain.agrees_with(best):
            raise _disagreement(last, chain.last_series, chains, key, output)
    curve = best.curve
    for chain in rest + make_chains(others, ages, was_restarted, rollbacks):
        if chain.has_other_steps_than(best):
            curve = curve._replace(step_conflict=_step_conflict(best, chain, key, output))

    used = [series for series in best.series if series.has_values]
    paths = [path for series in used for path in (series.path, *series.others)]
    unreadable = sum(series.unreadable for series in used)
    times, time_key = _times_of([best, *rest], output)
    return Reading(
        curve=curve,
        files=[relative_path(path, output.dir) for path in paths],
        key=key,
        step_key=last.step_key,
        is_from_last_attempt=ages[last.path].is_from_last_attempt,
        ends_unreadable=last.ends_unreadable or last.ends_blank,
        dropped=_dropped_values(best, unreadable) + _dropped_files(all_series, chains, output),
        doubts=_doubts(best, unreadable, output),
        times=times,
        time_key=time_key,
    )


def _times_of(chains: Sequence[Chain], output: Output) -> tuple[Sequence[float] | None, str | None]:
    """Return the times of the first chain's values, and their key, from any that has them all."""
    is_known_to_be_unresumed = output.attempts == 1 and output.began > 0
    for chain in chains:
        if chain.last_series.path.endswith(_OWN_EVENTS) and not is_known_to_be_unresumed:
            continue
        clock = chain.last_series.clock
        if clock and len(chain.curve.steps) == len(chains[0].curve.steps):
            times = running_times(chain.kept, chain.curve.steps)
            if times:
                return times, clock.key
    return None, None


def _dropped_values(chain: Chain, unreadable: int) -> list[str]:
    dropped = []
    if chain.superseded:
        dropped.append(f"{count(chain.superseded, 'value')} from past where it began again")
    if chain.curve.skipped:
        dropped.append(f"{count(chain.curve.skipped, 'value')} of NaN or infinity")
    if unreadable:
        dropped.append(count(unreadable, "unreadable row"))
    if chain.last_series.ends_blank:
        dropped.append("the empty cells after its last value, which may stand for NaN")
    return dropped


def _dropped_files(
    all_series: Sequence[Series], chains: Sequence[Chain], output: Output
) -> list[str]:
    """Describe each series that has values but is in none of the chains."""
    in_a_chain = {id(series) for chain in chains for series in chain.series}
    dropped = []
    for series in all_series:
        if id(series) not in in_a_chain and series.has_values:
            name = relative_path(series.path, output.dir)
            if series.is_summary:
                dropped.append(f"{name}, which is a summary of the run")
            else:
                dropped.append(f"{name}, which is an earlier attempt's")
    return dropped


def _doubts(chain: Chain, unreadable: int, output: Output) -> list[str]:
    doubts = []
    if chain.superseded and output.attempts == 1:
        doubts.append("steps that go back within one attempt, taken for a restart")
    if chain.may_be_rolled_back:
        doubts.append("values that a resume may have discarded, as another log's steps went back")
    if unreadable:
        doubts.append("unreadable rows")
    if output.attempts > 1 and chain.last_series.step_key is None and len(chain.curve.steps) > 1:
        doubts.append("several attempts, and no steps to tell their values apart")
    return doubts


def _disagreement(
    one: Series, other: Series, chains: Sequence[Chain], key: str, output: Output
) -> SweepError:
    """Return the error for two series that disagree, with a name that would select each."""
    first, second = sorted([one, other], key=lambda series: series.path)
    first_path = relative_path(first.path, output.dir)
    if first.path == second.path:
        in_file = [chain.last_series for chain in chains if chain.last_series.path == first.path]
        parts = [series.part or "itself" for series in in_file]
        if len(parts) > _MAX_PARTS_LISTED:
            parts[_MAX_PARTS_LISTED:] = [f"{len(parts) - _MAX_PARTS_LISTED} more"]
        where = f"{first_path} has it for {' and for '.join(parts)}"
    else:
        where = f"{first_path} and {relative_path(second.path, output.dir)} disagree"
    first_name = _distinguishing_name(first, second, key, output)
    second_name = _distinguishing_name(second, first, key, output)
    return _Disagreement(
        f"which {key}? In {near_path(output.dir)}, {where}. "
        f"Ask for {first_name} or {second_name}, or name a file with --file."
    )


def _step_conflict(best: Chain, other: Chain, key: str, output: Output) -> str:
    index = min(len(best.curve.steps), len(other.curve.steps)) - 1
    first, second = (
        f"{chain.last_series.step_key} {number_text(chain.curve.steps[index])} in "
        f"{relative_path(chain.last_series.path, output.dir)}"
        for chain in (best, other)
    )
    return (
        f"which steps? In {near_path(output.dir)}, one value of {key} is at {first}, and at "
        f"{second}. Name the steps' key with --step or the metric's `step`, or the file with "
        "--file or its `file`."
    )


def _distinguishing_name(series: Series, other: Series, key: str, output: Output) -> str:
    """Return the shortest name of the metric that selects `series` and not `other`."""
    if series.part and series.path == other.path:
        return f"{series.part}/{key}"
    shared = qualifiers_of(other, output.dir)
    for qualifier in qualifiers_of(series, output.dir):
        if qualifier not in shared:
            return f"{qualifier}/{key}"
    return key
