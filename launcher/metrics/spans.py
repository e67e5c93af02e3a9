"""Noting which steps each attempt covered in a file, whatever metrics it logged there."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from .batches import Batch
from .series import as_numbers
from .steps import step_candidates


class Span(NamedTuple):
    """These are the steps that one attempt logged under one key."""

    first: float
    last: float
    gap: float
    """This is the distance between its last two steps."""


class SpanCollector:
    """This takes a file's steps in order, and keeps each attempt's span of every counter."""

    def __init__(self, step_key: str | None) -> None:
        self.spans: dict[tuple[str, str], dict[int, Span]] = {}
        """A counter is a step's key and a tag. Its spans are by attempt within the file, from 0."""
        self._step_key = step_key
        self._attempt = 0
        self._falling: set[tuple[str, str]] = set()

    def add(self, batch: Batch) -> None:
        if not batch.rows:
            return
        keys = {*step_candidates(batch.row(0) | batch.row(-1), ""), *(key for key, _ in self.spans)}
        if self._step_key:
            keys.add(self._step_key)
        for key in keys:
            steps = as_numbers(batch.cells(key))
            self.add_steps(key, "", [s for s in steps if s is not None and math.isfinite(s)])

    def add_steps(self, key: str, tag: str, steps: Sequence[float]) -> None:
        counter = key, tag
        if not steps or counter in self._falling:
            return
        spans = self.spans.setdefault(counter, {})
        first, last, gap = spans.get(self._attempt, Span(steps[0], steps[0], 0))
        for before, after in itertools.pairwise([last, *steps]):
            if after < before:  # it goes back with no restart, so it does not count progress
                self._falling.add(counter)
                del self.spans[counter]
                return
            gap = after - before or gap
        spans[self._attempt] = Span(first, steps[-1], gap)

    def begin_attempt(self) -> None:
        self._attempt += 1

    def found(self) -> int:
        return len(self.spans)

    def has_steps(self) -> bool:
        """Say no, so that no part of a file is skipped."""
        return False
