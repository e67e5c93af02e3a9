"""Putting every task's scores on one scale, so that they can be pooled."""

import math
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import SweepError, suggest
from ..metrics.curves import Curve
from ..metrics.series import as_number
from ..text import value_text
from .bounds_files import read_bounds_file
from .cells import Cell

Normalize = str | os.PathLike[str] | Mapping[str, Sequence[float]]
"""What the user gives as `normalize`: the word `range`, a file of bounds, or the bounds."""
Bounds = dict[str, tuple[float, float]]
"""For each task's text, the scores that become 0 and 1."""

OWN_RANGE = "range"
OWN_SCALE = "each task's range"


def read_bounds(given: Normalize) -> Bounds | None:
    """Read and check each task's bounds. Return None if the sweep's own range is asked for."""
    if given == OWN_RANGE:
        return None
    if isinstance(given, Mapping):
        where = "normalize"
        rows = list(given.items())
    else:
        where = os.fspath(given)
        path = Path(given)
        if not path.is_file():
            raise SweepError(f"--normalize {path}: give `{OWN_RANGE}`, or a file of bounds.")
        rows = read_bounds_file(path)

    bounds: Bounds = {}
    for task, ends in rows:
        pair = _checked_pair(ends, f"{where}: {task}")
        if bounds.setdefault(str(task), pair) != pair:
            raise SweepError(f"{where} has {task} twice, with different bounds.")
    return bounds


def _checked_pair(ends: Any, where: str) -> tuple[float, float]:
    if isinstance(ends, Mapping):
        ends = list(ends.values())
    if isinstance(ends, list | tuple) and len(ends) == 2:
        low, high = map(as_number, ends)
        if low is not None and high is not None and math.isfinite(high - low) and low != high:
            return low, high
    raise SweepError(
        f"{where} needs two different numbers, the scores that become 0 and 1, "
        f"and has {ends!r:.80}."
    )


def normalized(cells: Sequence[Cell], bounds: Bounds | None) -> list[Cell]:
    """Return the cells with their scores and curves scaled by each task's bounds.

    Without `bounds`, each task's lowest score becomes 0 and its highest 1. Bounds that fall reverse
    the goal, so that a metric to minimise becomes one to maximise.
    """
    scores_by_task: dict[str, list[float]] = defaultdict(list)
    fair_scores: dict[str, list[float]] = defaultdict(list)
    for cell in cells:
        if cell.scored:
            scores_by_task[cell.group.row] += [entry.score for entry in cell.scored]
        if not cell.group.is_flattered:
            fair_scores[cell.group.row] += cell.scores
    if bounds is None:
        bounds = {
            task: _range_of(fair_scores[task] or scores) for task, scores in scores_by_task.items()
        }
    else:
        bounds = _by_row(bounds, cells)
    for task in scores_by_task:
        if task not in bounds:
            raise SweepError(f"--normalize has no bounds for {task}. {suggest(task, bounds)}")
    falls = [bounds[task][1] < bounds[task][0] for task in scores_by_task]
    is_reversed = any(falls)
    if is_reversed and not all(falls):
        raise SweepError("--normalize has bounds that rise and bounds that fall. Use one order.")

    scaled_cells = []
    for cell in cells:
        if cell.scored:
            low, high = bounds[cell.group.row]
            cell = _scaled(cell, low, high)
        if is_reversed:
            cell = replace(cell, minimize=not cell.minimize)
        scaled_cells.append(cell)
    return scaled_cells


def _by_row(bounds: Bounds, cells: Sequence[Cell]) -> Bounds:
    """Return the bounds by each row's name. They may be given for its label or its tasks."""
    by_row = dict(bounds)
    for cell in cells:
        task = value_text(cell.group.task)
        if task in bounds and by_row.setdefault(cell.group.row, bounds[task]) != bounds[task]:
            raise SweepError(
                f"--normalize has two pairs of bounds for the row {cell.group.row}, one of them "
                f"as {task}. Keep one."
            )
    return by_row


def _range_of(scores: Sequence[float]) -> tuple[float, float]:
    if min(scores) < max(scores):
        return min(scores), max(scores)
    return scores[0] - 1, scores[0] + 1  # a task on which all jobs tie favours none of them


def _scaled(cell: Cell, low: float, high: float) -> Cell:
    def scale(value: float) -> float:
        return (value - low) / (high - low)

    def scale_curve(curve: Curve) -> Curve:
        return curve._replace(values=[scale(value) for value in curve.values])

    scored = []
    for entry in cell.scored:
        spreads = {
            step: (std and std / abs(high - low), seeds)
            for step, (std, seeds) in entry.reading.spreads.items()
        }
        reading = replace(entry.reading, curve=scale_curve(entry.curve), spreads=spreads)
        # Rounding errors depend on the task's units, and must not part scores that are equal.
        score = float(f"{scale(entry.score):.12g}")
        std, seeds = entry.spread
        spread = std and std / abs(high - low), seeds
        reshaped = entry.reshaped and scale_curve(entry.reshaped)
        scored.append(
            replace(entry, score=score, reading=reading, spread=spread, reshaped=reshaped)
        )
    return replace(cell, scored=scored)
