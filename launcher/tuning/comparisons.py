"""Judging a column against its baseline from their seeds, which are taken strictly in order.

The rule, `status` and the report all call `judge`, so they cannot disagree about the same scores.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .sequential import FIRST_LOOK, Evidence, Verdict, looks

FAILED = "failed"
DIVERGED = "diverged"
SHORT = "short"
TWIN = "twin"

_LEAST_DISTINCT_VALUES = 6  # two runs may well share a curve that has fewer
_FAR_SHORT = 0.75
_AS_FAR = 0.95


class Trace(NamedTuple):
    """What is kept of a job's whole curve, to see whether the job is short or has a twin."""

    end: float
    """This is the step of the last value."""
    points: int
    distinct_values: int
    digest: str
    """This is the same for curves that are the same."""
    declared_end: float = 0
    """The job's command says that it runs to this step. It is 0 if the command does not say."""


class Seed(NamedTuple):
    """How one job stands. If it has neither a score nor a problem, it is still to come."""

    score: float | None = None
    """A higher score is always better."""
    trace: Trace | None = None
    problem: str | None = None
    """This says why the job has ended without a score that can be used."""


class Blocker(NamedTuple):
    """A seed that a comparison cannot get past. To skip it would bias the comparison."""

    is_baseline: bool
    seed: int
    """This is the seed's place on its axis, from 0."""
    problem: str


class Judgement(NamedTuple):
    """How a comparison stands."""

    verdict: Verdict
    evidence: Evidence
    """This is of the seeds that gave the verdict, or for an open one, of all that can be used."""
    blocker: Blocker | None = None


_NO_EVIDENCE = Evidence(seeds=0, difference=0, variances=(0, 0))


def judge(
    column: Sequence[Seed], baseline: Sequence[Seed], margin: float | None, allows_short: bool
) -> Judgement:
    """Look after each seed that both sides have, and return the first verdict that a look finds."""
    usable = [list(_usable_scores(side)) for side in (column, baseline)]
    history = [_NO_EVIDENCE]
    for evidence in looks(zip(*usable, strict=False)):
        history.append(evidence)
        if evidence.seeds >= FIRST_LOOK and not allows_short:
            for is_baseline, side in ((False, column), (True, baseline)):
                short = _first_short(side, evidence.seeds)
                if short is not None:
                    return Judgement("open", history[short], Blocker(is_baseline, short, SHORT))
        verdict = evidence.verdict(margin)
        if verdict != "open":
            return Judgement(verdict, evidence)
    return Judgement("open", history[-1], _blocker_at(history[-1].seeds, column, baseline))


def _usable_scores(side: Sequence[Seed]) -> Iterator[float]:
    """Yield the scores up to the first seed that has none, or that only repeats an earlier one."""
    digests = set()
    for score, trace, _ in side:
        if score is None:
            return
        if trace and trace.distinct_values >= _LEAST_DISTINCT_VALUES:
            if trace.digest in digests:
                return
            digests.add(trace.digest)
        yield score


def _blocker_at(place: int, column: Sequence[Seed], baseline: Sequence[Seed]) -> Blocker | None:
    """Return what is wrong with the first seed that was not used, or None if it is yet to come."""
    if place == min(len(column), len(baseline)):
        return None
    for is_baseline, side in ((False, column), (True, baseline)):
        score, _, problem = side[place]
        if problem:
            return Blocker(is_baseline, place, problem)
        is_used = any(True for _ in itertools.islice(_usable_scores(side), place, None))
        if score is not None and not is_used:
            return Blocker(is_baseline, place, TWIN)
    return None


def _first_short(side: Sequence[Seed], seeds: int) -> int | None:
    """Return the place of the first of so many seeds that ended far short of a whole run.

    A run is whole if it reached its declared length, or a step at which most of those seeds end.
    """
    # The step of a lone value may be that of a best checkpoint, so it sets no length.
    curves = [seed.trace for seed in side if seed.trace and seed.trace.points > 1]
    whole = [trace.end for trace in curves if 0 < _FAR_SHORT * trace.declared_end <= trace.end]
    traces = {place: seed.trace for place, seed in enumerate(side[:seeds]) if seed.trace}
    ends = [trace.end for trace in traces.values() if trace.points > 1]
    furthest = max(ends, default=0)
    if furthest > 0 and 2 * sum(end >= _AS_FAR * furthest for end in ends) > seeds:
        whole.append(furthest)
    if not whole:
        return None
    short = (place for place, trace in traces.items() if trace.end < _FAR_SHORT * max(whole))
    return next(short, None)
