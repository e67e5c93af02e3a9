"""A CSV file of published results: each seed's score or curve, or else means over seeds."""

import functools
import math
import re
from array import array
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ...errors import SweepError
from ...loading.studies import Outside
from ...metrics.curves import Curve
from ...metrics.reading import Output, Reading
from ...metrics.series import as_number
from ...parameters.metric import Metric, read_metrics
from ...planning.settings import Measure
from ...text import loosely, number_text
from ..sweeps import ReportJob, ReportSweep
from .rows import Row, line_error, read_rows

_SUMMARY = re.compile(
    r"(mean|avg|average|median|iqm|std|stdev|stddev|sd|sem|stderr|min|max|best|sum|total|all)\W*",
    re.IGNORECASE,
)
_Run = tuple[str, str, int | str | None]
"""A method, a task and a seed. A mean has no seed."""


class _Value(NamedTuple):
    """What one row says of its run."""

    value: float
    std: float | None
    n: int | None
    line: int


_Series = dict[float | None, _Value]
"""A run's values of one metric, by their step. A final score has no step."""


def read_published(source: Outside) -> ReportSweep:
    """Return a job for each seed in the file, and one for each mean."""
    path = source.folder / source.path
    declared = read_metrics(source.metric)
    runs = _read_runs(path)
    names = dict.fromkeys(name for by_metric in runs.values() for name in by_metric)
    if "" in names and len(names) > 1:
        raise SweepError(f"{path} names a metric in some rows only. Fill in the others.")
    metric = source.metric or [name for name in names if name] or None
    scale = declared[0].step_scale if declared else 1

    jobs = []
    for (method, task, seed), by_metric in runs.items():
        params: dict[str, Any] = {"method": method, "task": task}
        if seed is not None:
            params["seed"] = seed
        readings = {
            name: _as_reading(series, path, name, is_mean=seed is None, step_scale=scale)
            for name, series in by_metric.items()
            if series
        }
        job = ReportJob(
            id=f"{path.name}:{'/'.join(map(str, params.values()))}",
            params=params,
            coordinates=params,
            state="done",
            output=Output(""),
            argv=[],
            grid="",
            reader=_reader(readings),
            is_mean=seed is None,
        )
        jobs.append(job)
    return ReportSweep(
        name=source.name or path.stem,
        jobs=jobs,
        task_key="task",
        good_config={},
        measure=Measure(metric=metric, seed_key="seed"),
        origin="table",
        method_key="method",
    )


def _reader(readings: Mapping[str, Reading]) -> Callable[[Metric], Reading | None]:
    """Return a job's reader. A file that names no metric has the one that is asked of it."""
    return lambda metric: readings.get(metric.name) or readings.get("")


def _read_runs(path: Path) -> dict[_Run, dict[str, _Series]]:
    runs: dict[_Run, dict[str, _Series]] = {}
    first_rows: dict[tuple[str, str], Row] = {}
    loose = functools.cache(loosely)
    for row in read_rows(path):
        first = first_rows.setdefault((loose(row.method), loose(row.task)), row)
        problem = _problem_with(row) or _clash(row, first)
        if problem:
            raise line_error(path, row.line, problem)
        by_metric = runs.setdefault((row.method, row.task, _seed(row.seed)), {})
        _add(by_metric.setdefault(row.metric, {}), row, path)
    if not runs:
        raise SweepError(f"{path} has no rows under its header.")
    return runs


def _problem_with(row: Row) -> str | None:
    if not (row.method and row.task):
        return "the method or the task is empty. Write both in every row."
    if _SUMMARY.fullmatch(row.seed):
        return f"the seed is {row.seed!r}, so this row sums up others. Remove it."
    if row.seed and row.mean is not None:
        return "there is both a seed and a mean. One seed's result goes in the column score."
    if not row.seed and row.score is not None:
        return "there is a score but no seed. Give the seed, or put a mean in the column mean."
    if row.step is not None and not math.isfinite(row.step):
        return f"step is {row.step}, and must be finite."
    if row.std is not None and (row.std < 0 or math.isinf(row.std)):
        return f"std is {row.std:g}, and must be finite and 0 or more."
    if row.n is not None and not math.isnan(row.n) and not (row.n >= 1 and row.n.is_integer()):
        return f"n is {row.n:g}, and must be a whole number of seeds."
    return None


def _clash(row: Row, first: Row) -> str | None:
    """Describe how a row contradicts the first one of its method and task, if it does."""
    if (row.method, row.task) != (first.method, first.task):
        return (
            f"{row.method} on {row.task} looks like {first.method} on {first.task} in line "
            f"{first.line}. Spell them alike, or else more differently."
        )
    if bool(row.seed) != bool(first.seed):
        return f"{row.method} on {row.task} has both seeds and a mean. Keep the seeds."
    return None


def _seed(text: str) -> int | str | None:
    """Return a seed. A spreadsheet may well have saved seed 1 as 1.0."""
    if text.isdecimal():
        return int(text)
    number = as_number(text)
    if number is not None and number.is_integer():
        return int(number)
    return text or None


def _add(series: _Series, row: Row, path: Path) -> None:
    number = row.score
    if not row.seed:
        number = _finite(row.mean)
    if number is None:
        return
    n = _finite(row.n)
    value = _Value(number, _finite(row.std), int(n) if n else None, row.line)
    known = series.setdefault(row.step, value)
    if known is not value and repr(known[:-1]) != repr(value[:-1]):
        where = "" if row.step is None else f" at step {number_text(row.step)}"
        seed = f", seed {row.seed}," if row.seed else ""
        problem = (
            f"{row.method} on {row.task}{seed} already has another value{where}, in line "
            f"{known.line}. Keep one, or tell them apart by their method, step or metric."
        )
        raise line_error(path, row.line, problem)
    if None in series and len(series) > 1:
        raise line_error(path, series[None].line, "the step is empty, and other rows have one.")


def _finite(number: float | None) -> float | None:
    if number is None or not math.isfinite(number):
        return None
    return number


def _as_reading(
    series: _Series, path: Path, name: str, is_mean: bool, step_scale: float
) -> Reading:
    has_steps = None not in series
    by_step = {(1 if step is None else step): value for step, value in series.items()}
    steps = sorted(step for step in by_step if math.isfinite(by_step[step].value))
    curve = Curve(
        steps=array("d", steps),
        values=array("d", (by_step[step].value for step in steps)),
        diverged=not math.isfinite(by_step[max(by_step)].value),
        skipped=len(by_step) - len(steps),
    )
    if has_steps and step_scale != 1:
        curve = curve.stretched(step_scale)
    reading = Reading(
        curve,
        files=[path.name],
        key=name or ("mean" if is_mean else "score"),
        step_key="step" if has_steps else None,
        is_unit_declared=has_steps,
    )
    if not is_mean:
        return reading
    spreads = ((by_step[step].std, by_step[step].n) for step in steps)
    return replace(reading, spreads=dict(zip(curve.steps, spreads, strict=True)))
