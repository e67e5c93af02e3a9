"""Learning curves: a panel for each task, a line for each setting, and a band over seeds."""

import contextlib
from array import array
from collections import Counter, OrderedDict
from collections.abc import Iterator
from dataclasses import replace

from ...api.live.snapshots import address_of
from ...errors import SweepError
from ...metrics.curves import Curve
from ...results.cells import DIVERGED, SHORT, Cell, Scored, Unscored
from ...results.formats.figures.means import curves_of, level_of, mean_curve
from ...results.formats.figures.spreads import MEANINGS
from ...results.table import Table
from ...text import describe
from ..asking import Asked, Data

_READING_SECONDS = 0.4
_POINTS = 200
_FEWEST_POINTS = 40
_POINTS_TIMES_JOBS = 100_000  # with many jobs, each line gets fewer points
_MOST_MEANS_KEPT = 1500

_means: OrderedDict[object, tuple[list[Curve], Data]] = OrderedDict()
"""Each mean is kept beside its curves, so that no other curve can take one of their ids."""


def data(asked: Asked) -> Data:
    question = asked.question()
    if "from" in asked.query or "to" in asked.query:
        question = replace(question, window=_zoom(asked))
    sweeps = asked.snapshot.sweeps
    jobs = sum(len(sweep.jobs) for sweep in sweeps)
    seconds = _READING_SECONDS * max(1, jobs / 2000)  # or grouping would take most of each turn
    tables = asked.curves.tables(asked.snapshot, question, seconds)
    band = question.drawing.band or "std"
    if band == "ci" and any(sweep.sides for sweep in sweeps):
        band = "std"  # an interval does not hold if the scores decide the number of seeds
    # This does not depend on the filter, so that a mean can be used again under another.
    points = max(_FEWEST_POINTS, min(_POINTS, _POINTS_TIMES_JOBS // max(jobs, 1)))
    notes = [note for table, _ in tables for note in table.layout.notes]
    notes += [cell.unit_clash for table, _ in tables for cell in table.cells if cell.unit_clash]
    return asked.choices() | {
        "charts": [_chart(table, band, points, "seeds" in asked.query) for table, _ in tables],
        "band": MEANINGS.get(band),
        "unread": sum(unread for _, unread in tables),
        "notes": list(dict.fromkeys(notes)),
    }


def _zoom(asked: Asked) -> tuple[float, float]:
    with contextlib.suppress(ValueError):
        first, last = float(asked.query.get("from", "-inf")), float(asked.query.get("to", "inf"))
        if first < last:
            return first, last
    raise SweepError("the steps must go from a number to a higher one. Reset the zoom.")


def _chart(table: Table, band: str, points: int, with_seeds: bool) -> Data:
    panels = []
    for task, row in table.by_task.items():
        best_first = sorted(row.items(), key=lambda item: item[1].rank)
        lines = [
            {"name": column, "seeds": "?" if cell.n is None else cell.n, "marks": _marks(cell)}
            | _mean(cell, band, points)
            | {"singles": list(_singles(cell, points, with_seeds))}
            for column, cell in best_first
            if any(entry.reading or _mark(entry) == DIVERGED for entry in cell.entries)
        ]
        keys = {
            entry.reading.step_key or "row" for cell in row.values() for entry in curves_of(cell)
        }
        if lines:
            panels.append({"task": task, "axis": " or ".join(sorted(keys)), "lines": lines})
    return {"metric": table.name, "columns": table.columns, "panels": panels}


def _mean(cell: Cell, band: str, points: int) -> Data:
    if not cell.scored or cell.has_mixed_units:
        return {}
    curves = [entry.drawn for entry in curves_of(cell)]
    if not curves:
        return {"level": level_of(cell, band)._asdict()}
    key = *map(id, curves), len(cell.scored), band, points
    if key not in _means:
        steps, spreads, are_whole = mean_curve(cell, band, points)
        means, lows, highs = (array("d", column) for column in zip(*spreads, strict=True))
        line: Data = {"x": array("d", steps), "y": means, "low": lows, "high": highs}
        _means[key] = curves, line | {"isWhole": array("b", are_whole)}
        if len(_means) > _MOST_MEANS_KEPT:
            _means.popitem(last=False)
    _means.move_to_end(key)
    return _means[key][1]


def _mark(entry: Scored | Unscored) -> str | None:
    """Return what sets a job apart from those that have run to their end."""
    if isinstance(entry, Unscored):
        return DIVERGED if entry.has_diverged else entry.why
    return None if entry.job.state == "done" else entry.job.state


def _marks(cell: Cell) -> list[str]:
    counts = Counter(filter(None, map(_mark, cell.entries)))
    counts["outdated"] = sum(bool(job.code and job.code.is_outdated) for job in cell.group.jobs)
    marks = [f"{number} {mark}" for mark, number in counts.items() if number]
    if cell.is_published:
        marks.append("published mean")
    if cell.unit_clash:
        marks.append("steps differ")
    return marks


def _singles(cell: Cell, points: int, with_seeds: bool) -> Iterator[Data]:
    """Yield the jobs that get a line of their own. One that is short or diverged always does."""
    for entry in cell.entries:
        mark = _mark(entry)
        is_left_out = mark in (SHORT, DIVERGED)
        if entry.reading and (with_seeds or is_left_out or cell.has_mixed_units):
            curve = entry.drawn if isinstance(entry, Scored) else entry.reading.curve
            curve = curve.thinned(points)
            yield {
                "address": address_of(cell.group.sweep, entry.job),
                "label": describe(entry.job.params, cell.group.seed_keys),
                "mark": mark,
                "isLeftOut": is_left_out,
                "x": array("d", curve.steps),
                "y": array("d", curve.values),
            }
