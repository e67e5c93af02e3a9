"""Dropping the values that an attempt logged past the step from which the job was resumed.

A sparse metric's own steps may never go back: it has step 100, the job resumes from step 50, and
it next has step 150. The job's other logs show the rollback. But they may count something else,
such as updates, so they are trusted only where the metric's steps keep pace with theirs.
"""

import bisect
import contextlib
import functools
import itertools
import math
import operator
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..errors import SweepError
from ..parameters.metric import Metric
from . import logs
from .columns import as_column
from .discovery import find_files
from .kept import History, read_history
from .lengths import unit_of
from .restarts import Stretch
from .series import Query, Series, logger_of
from .spans import Span

_STEPS_FOR_PACE = 1000

Spans = Mapping[int, Span]
"""These are the spans of one counter, by the number of the attempt."""


class _Share(NamedTuple):
    """These are the steps of a series that one attempt wrote."""

    attempt: int
    first: float
    last: float
    longest_gap: float
    """This is the greatest distance between two of its latest steps."""


class _Rollback(NamedTuple):
    """Earlier attempts' values are in question strictly between these two steps."""

    resumed_at: float
    next_value_at: float
    is_sure: bool


class Rollbacks:
    """This knows where the later attempts of one job began, from all of its logs."""

    def __init__(self, job_dir: str, metric: Metric) -> None:
        self._job_dir = job_dir
        self._metric = replace(metric, file=None)

    def applied(self, chain: Sequence[Series], kept: list[Stretch]) -> tuple[list[Stretch], bool]:
        """Return what still stands of a chain's stretches, and whether some of that is in doubt."""
        shares = self._shares(chain)
        if not (kept and shares):
            return kept, False
        newest = [share for share in shares if share.attempt == self._history.last_attempt]
        if newest and newest[0].first <= kept[0].steps[kept[0].start]:
            return kept, False  # no earlier attempt's value is left, so nothing more need be read
        unit = unit_of(next(series.step_key for series in chain if series.has_values))
        rollbacks = [
            rollback
            for key, spans in self._counters
            if unit_of(key) == unit
            for rollback in _rollbacks(spans, shares)
        ]
        for rollback in rollbacks:
            if rollback.is_sure:
                kept = _without(kept, rollback)
        return kept, any(_without(kept, rollback) != kept for rollback in rollbacks)

    def _shares(self, chain: Sequence[Series]) -> list[_Share]:
        """Part a chain by attempt. Return nothing unless each attempt's steps are in order."""
        shares = []
        for series in chain:
            if not series.has_values:
                continue
            if series.step_key is None:
                return []
            edges = [0, *series.attempt_indices, len(series.steps)]
            if any(fall not in edges for fall in as_column(series.steps).trend().falls):
                return []
            attempts = self._history.attempts_in(series.path)
            attempt_of_log = logs.attempt_of(series.path)
            if attempt_of_log:
                attempts = (attempt_of_log,)
            for attempt, (start, end) in zip(attempts, itertools.pairwise(edges), strict=False):
                if start < end:
                    latest = series.steps[max(start, end - _STEPS_FOR_PACE) : end]
                    gap = max(map(operator.sub, latest[1:], latest), default=0)
                    shares.append(_Share(attempt, series.steps[start], latest[-1], gap))
        return shares

    @functools.cached_property
    def _history(self) -> History:
        return read_history(self._job_dir, self._metric)

    @functools.cached_property
    def _counters(self) -> list[tuple[str, Spans]]:
        """The key and the spans of each counter, joined over the files of its logger."""
        history = self._history
        files = list(history.lost)
        with contextlib.suppress(SweepError):  # the folder is too crowded to search
            files += find_files(self._job_dir).files
        query = Query("", self._metric.step_key, False, attempt_offsets=history.attempt_offsets)
        joined: dict[tuple[str, str, str], dict[int, Span]] = defaultdict(dict)
        for file in files:
            if not hasattr(file.format, "spans"):
                continue
            # A file may be gone, or need an extra that the metric's own files do not.
            with contextlib.suppress(FileNotFoundError, SweepError):
                attempts = history.attempts_in(file.path)
                for (key, tag), spans in file.format.spans(file.path, query).spans.items():
                    known = joined[logger_of(file.path, is_events=bool(tag)), key, tag]
                    for place, span in spans.items():
                        other = known.get(attempts[place], span)
                        later = max(span, other, key=lambda each: each.last)
                        known[attempts[place]] = later._replace(first=min(span.first, other.first))
        return [(key, spans) for (_, key, _), spans in joined.items()]


def _rollbacks(spans: Spans, shares: Sequence[_Share]) -> Iterator[_Rollback]:
    """Yield each time that a counter went back, unless it is seen not to count the same steps."""
    newest = max(shares, key=lambda share: (share.attempt, share.last))
    if newest.attempt not in spans or _is_ahead(newest, spans):
        return
    # In an attempt that was killed, the other log may only have lost the end of its buffer.
    is_ever_ahead = any(_is_ahead(share, spans) for share in shares if share.attempt in spans)
    beginning = spans[min(spans)].first
    interval = max(share.longest_gap for share in shares)
    interval = interval or shares[0].first - beginning
    for before, attempt in itertools.pairwise(sorted(spans)):
        resumed_at = spans[attempt].first
        if resumed_at >= spans[before].last:
            continue
        later = [share.first for share in shares if share.attempt >= attempt]
        next_value_at = min(later, default=math.inf)
        # A job that had really gone back so far would have logged a value within the usual time.
        is_on_pace = next_value_at - resumed_at <= interval
        # A log also returns to its beginning if it is written anew, or if its count is not saved.
        is_midway = resumed_at > beginning
        if is_on_pace or is_midway:
            is_sure = is_on_pace and is_midway and not is_ever_ahead
            yield _Rollback(resumed_at, next_value_at, is_sure)


def _is_ahead(share: _Share, spans: Spans) -> bool:
    """Say whether a metric got further than a counter, as frames do beside steps or updates."""
    span = spans[share.attempt]
    return share.last > span.last + span.gap


def _without(kept: Sequence[Stretch], rollback: _Rollback) -> list[Stretch]:
    """Return the stretches without the values that a rollback has put in question."""
    rest = []
    for stretch in kept:
        # A value at the very step of the resume may be that of the checkpoint itself.
        start = bisect.bisect_right(stretch.steps, rollback.resumed_at, stretch.start, stretch.end)
        end = stretch.index_of(rollback.next_value_at)
        if start < end:
            rest += [stretch._replace(end=start), stretch._replace(start=end)]
        else:
            rest.append(stretch)
    return [stretch for stretch in rest if stretch.start < stretch.end]
