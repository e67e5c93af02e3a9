"""A job's one curve of a metric, from all that its attempts wrote, and where it came from."""

import itertools
import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..errors import SweepError, near_match
from ..parameters.metric import Metric
from ..text import count, near_path
from . import logs
from .curves import Curve, make_curve
from .discovery import MOST_BYTES, File, find_files
from .series import Query, Series


class Output(NamedTuple):
    """A job's folder, and what is known of the attempts that wrote there."""

    dir: str
    is_done: bool = True
    attempts: int = 1
    began: float = 0.0
    """When the last attempt did."""


@dataclass(frozen=True)
class Reading:
    curve: Curve
    files: list[str]
    """Relative to the job's folder. The last has the last value."""
    key: str
    step_key: str | None
    """None if there are no steps, and values are counted."""
    is_from_last_attempt: bool = True
    ends_unreadable: bool = False
    """The last value written is no number, so the curve stops short."""
    dropped: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    """What may have made it wrong, each in words that follow "N jobs with"."""


def read_metric(output: Output, metric: Metric) -> Reading | None:
    """None if the job has not written it."""
    if metric.regex is not None:
        series = logs.read(output.dir, metric.regex, metric.name)
        files = {one.path: (one is series[-1], place) for place, one in enumerate(series)}
        return _Chooser(output, metric.name, files).choose(series)
    found = find_files(output.dir, metric.file, metric.name)
    began = output.began if output.attempts > 1 else -math.inf
    ages = {file.path: (file.written >= began, file.written) for file in found.files}
    for qualifier, key in _meanings(metric.name):
        query = Query(key, metric.step_key, output.is_done, output.attempts - 1)
        series = [
            one
            for one in _read(found.files, query, began)
            if not qualifier or qualifier in _qualifiers(one, output.dir)
        ]
        if reading := _Chooser(output, key, ages).choose(series):
            reading.dropped.extend(f"{_name(p, output)}, as too large" for p in found.too_large)
            return reading
    if found.too_large:
        raise SweepError(
            f"{near_path(found.too_large[0])} is over {MOST_BYTES >> 20} MB and does not start "
            f"with {metric.name}, and no other file has it. To read it, name it with --file."
        )
    return None


def metric_names(job_dir: str, pattern: str | None = None) -> set[str]:
    files = find_files(job_dir, pattern).files
    return {name for file in files for name in file.format.names(file.path)}


def list_metrics(names: Sequence[str]) -> str:
    if names:
        more = f", and {len(names) - 60:,} more" if len(names) > 60 else ""
        return f"The jobs have: {', '.join(names[:60])}{more}."
    return (
        "No job's folder has a JSON, CSV or TensorBoard file with numbers. Have the script write "
        "under {job_dir}, set own_folder in the sweep, or read what it prints with --regex."
    )


def no_such_metric(metric: Metric, names: Sequence[str]) -> str:
    """To follow "no job has"."""
    hint = f" Did you mean {near!r}?" if (near := near_match(metric.name, names)) else ""
    return f"the metric {metric.name!r}.{hint} {list_metrics(names)}"


def _meanings(name: str) -> Iterator[tuple[str, str]]:
    """`eval/score` is that key, or else `score` in a folder, file or part called `eval`."""
    yield "", name
    yield from ((name[:at], name[at + 1 :]) for at, mark in enumerate(name) if mark == "/")


def _qualifiers(series: Series, job_dir: str) -> list[str]:
    """Shortest first."""
    *folders, name = series.path[len(job_dir) + 1 :].split("/")
    words = [series.part] if series.part else []
    for parts in ([*folders, name.partition(".")[0]], [*folders, name]):
        spans = itertools.combinations(range(len(parts) + 1), 2)
        words += ("/".join(parts[start:end]) for start, end in spans)
    return sorted(words, key=lambda word: word.count("/"))


def _read(files: Sequence[File], query: Query, began: float) -> Iterator[Series]:
    together = defaultdict(list)
    for file in files:
        together[file.format, file.written >= began].append(file.path)
    for (module, is_current), paths in together.items():
        try:
            yield from module.read(paths, replace(query, is_whole=query.is_whole and is_current))
        except FileNotFoundError:  # a running job has cleared its folder
            continue


def _name(path: str, output: Output) -> str:
    return path[len(output.dir) + 1 :]


class _Line(NamedTuple):
    """Series that go on from one another."""

    series: list[Series]
    curve: Curve
    superseded: int


@dataclass
class _Chooser:
    output: Output
    key: str
    ages: Mapping[str, tuple[bool, float]]
    """By path: whether the last attempt wrote there, and when anything last did."""

    def choose(self, found: Sequence[Series]) -> Reading | None:
        curves = [one for one in found if not one.is_summary]
        usable = curves if any(one.has_values for one in curves) else found
        families = defaultdict(list)
        for one in usable:
            families[_family(one)].append(one)
        lines = [line for family in families.values() for line in self._lines(family)]
        lines = [line for line in lines if line.curve.steps or line.curve.diverged]
        # What only a dead attempt wrote gives way to anything of the last one's.
        lines = [line for line in lines if self._is_current(_last(line))] or lines
        if not lines:
            return None
        best = max(lines, key=_fullness)
        for line in lines:
            if line is not best and not _agrees(line, best):
                raise self._disagreement(*sorted([_last(best), _last(line)], key=lambda s: s.path))
        return self._reading(best, lines, found)

    def _is_current(self, series: Series) -> bool:
        return self.ages[series.path][0]

    def _lines(self, family: Sequence[Series]) -> Iterator[_Line]:
        """Earlier attempts' files come before each of the last one's."""
        earlier = [one for one in family if not self._is_current(one)]
        earlier.sort(key=lambda one: self.ages[one.path][1])
        chains: list[list[Series]] = []
        current = (one for one in family if self._is_current(one) and one.steps)
        for one in sorted(current, key=lambda one: (one.times or (0,), one.steps[0])):
            if chains and _goes_on(chains[-1][-1], one):
                chains[-1].append(one)
            else:
                chains.append([one])
        for chain in [earlier + chain for chain in chains] or [earlier]:
            steps = [step for one in chain for step in (*one.steps[:1], *one.steps)]
            values = [v for one in chain if one.steps for v in (None, *one.values)]
            if len(chain) == 1:
                steps, values = chain[0].steps, chain[0].values
            yield _Line(chain, *make_curve(steps, values, self.output.attempts > 1))

    def _disagreement(self, first: Series, second: Series) -> SweepError:
        names = [_qualifiers(one, self.output.dir) for one in (first, second)]
        choices = [
            next((f"{word}/{self.key}" for word in own if word not in other), self.key)
            for own, other in (names, names[::-1])
        ]
        paths = [_name(one.path, self.output) for one in (first, second)]
        where = (
            f"{paths[0]} has it for {first.part or 'itself'} and for {second.part or 'itself'}"
            if first.path == second.path
            else f"{paths[0]} and {paths[1]} disagree"
        )
        return SweepError(
            f"which {self.key}? In {near_path(self.output.dir)}, {where}. "
            f"Ask for {' or '.join(choices)}, or name a file with --file."
        )

    def _reading(self, best: _Line, lines: Sequence[_Line], found: Sequence[Series]) -> Reading:
        last, used = _last(best), [one for one in best.series if one.has_values]
        files = [_name(path, self.output) for one in used for path in (one.path, *one.others)]
        reading = Reading(
            best.curve, files, self.key, last.step_key, self._is_current(last), last.ends_unreadable
        )
        dropped, doubts = reading.dropped, reading.doubts
        if best.superseded:
            dropped.append(f"{count(best.superseded, 'value')} from past where it began again")
            if self.output.attempts == 1:
                doubts.append("steps that go back within one attempt, taken for a restart")
        if best.curve.skipped:
            dropped.append(f"{count(best.curve.skipped, 'value')} of NaN or infinity")
        if unreadable := sum(one.unreadable for one in used):
            dropped.append(count(unreadable, "unreadable row"))
            doubts.append("unreadable rows")
        counted = {id(one) for line in lines for one in line.series}
        for one in found:
            if one.has_values and id(one) not in counted:
                why = "a summary of the run" if one.is_summary else "an earlier attempt's"
                dropped.append(f"{_name(one.path, self.output)}, which is {why}")
        if self.output.attempts > 1 and last.step_key is None and len(best.curve.steps) > 1:
            doubts.append("several attempts, and no steps to tell their values apart")
        return reading


def _family(series: Series) -> tuple[str, str]:
    """A logger that starts again changes the numbers in its path, as in version_1."""
    folder, name = os.path.split(series.path)
    path = f"{folder}/{'events' if series.times else name}"
    return re.sub(r"[0-9a-f]*[0-9][0-9a-f]*", "0", path), series.part


def _last(line: _Line) -> Series:
    return next(one for one in reversed(line.series) if one.has_values)


def _goes_on(before: Series, after: Series) -> bool:
    """Within one attempt. Files that cover the same steps may be two seeds, or two workers."""
    if before.times and after.times:
        is_beside = os.path.dirname(before.path) == os.path.dirname(after.path)
        is_later = after.times[0] >= before.times[1]
        return is_later and (is_beside or after.steps[0] > before.steps[0])
    return after.step_key is not None and after.steps[0] > before.steps[-1]


def _fullness(line: _Line) -> tuple[int, bool]:
    curve = line.curve
    return len(curve.values) + curve.skipped, _last(line).step_key is not None


def _agrees(line: _Line, fullest: _Line) -> bool:
    """Whether it holds nothing that the fullest does not."""
    own, full = line.curve, fullest.curve
    if own.diverged and not full.diverged:
        return False
    if len(own.values) == len(full.values) and all(map(_same, own.values, full.values)):
        return True
    if _last(line).step_key is None and len(own.values) == 1:  # a final figure
        return bool(full.values) and _same(own.values[0], full.values[-1])
    at = dict(zip(full.steps, full.values, strict=True))
    points = zip(own.steps, own.values, strict=True)
    return all(step in at and _same(value, at[step]) for step, value in points)


def _same(a: float, b: float) -> bool:
    """To float32's digits, or to those that one of them was printed with."""
    rounded = (round(a, digits) == b or round(b, digits) == a for digits in range(2, 7))
    return math.isclose(a, b, rel_tol=1e-6) or any(rounded)
