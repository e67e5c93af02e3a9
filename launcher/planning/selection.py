"""Choosing among jobs: a machine's share, `--where`, and the parameters that tell jobs apart."""

import contextlib
import fnmatch
import heapq
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from ..errors import SweepError, suggest
from ..text import value_text
from .overrides import read_value, split_assignment, split_items

Item = TypeVar("Item")

EVERY_SHARE = -1


@dataclass(frozen=True)
class Share:
    index: int = EVERY_SHARE
    total: int = 8

    def __post_init__(self) -> None:
        if self.total < 1:
            raise SweepError(f"-tn is the number of machines: at least 1, not {self.total}.")
        if not EVERY_SHARE <= self.index < self.total:
            raise SweepError(
                f"-idx {self.index} is out of range. With -tn {self.total}, "
                f"use 0 to {self.total - 1}, or -1 for every job."
            )

    def cut(self, jobs: Sequence[Item]) -> Sequence[Item]:
        """Contiguous slices whose sizes differ by at most one, larger ones first."""
        if self.index == EVERY_SHARE:
            return jobs
        size, larger = divmod(len(jobs), self.total)
        start = self.index * size + min(self.index, larger)
        return jobs[start : start + size + (self.index < larger)]


def spread(
    jobs: Iterable[Item], slots: Mapping[str, int], busy: Mapping[str, int]
) -> dict[str, list[Item]]:
    """Give each job in turn to the host that would then have the fewest for each of its slots."""
    shares: dict[str, list[Item]] = {host: [] for host in slots}

    def turn(host: str) -> tuple[float, int, str]:
        return (busy.get(host, 0) + len(shares[host]) + 1) / slots[host], -slots[host], host

    turns = sorted(map(turn, slots))
    for job in jobs:
        host = turns[0][-1]
        shares[host].append(job)
        heapq.heapreplace(turns, turn(host))
    return shares


class Condition:
    """`KEY=GLOB`. Commas give alternatives, and lr=1e-4 also matches 0.0001."""

    def __init__(self, assignment: str) -> None:
        self.assignment = assignment
        self.key, text = split_assignment("--where", assignment)
        items = {text, *split_items(text)}
        self._pattern = re.compile("|".join(map(fnmatch.translate, items)))
        self._values = []
        for item in items:
            with contextlib.suppress(SweepError):  # such as [ab]*, which is only a glob
                self._values.append(read_value(item))

    def holds(self, params: Mapping[str, Any]) -> bool:
        value = params.get(self.key)
        if any(value == v and isinstance(value, bool) == isinstance(v, bool) for v in self._values):
            return True
        return self.key in params and self._pattern.match(value_text(value)) is not None


def matches(params: Mapping[str, Any], conditions: Sequence[Condition]) -> bool:
    return all(condition.holds(params) for condition in conditions)


def check_keys(conditions: Sequence[Condition], every_params: Iterable[Mapping[str, Any]]) -> None:
    missing = {condition.key: condition for condition in conditions}
    known: dict[str, Any] = {}
    for params in every_params:
        known.update(params)
        if known.keys() >= missing.keys():
            return
    for key, condition in missing.items():
        if key not in known:
            raise SweepError(
                f"--where {condition.assignment}: no job has the parameter {key!r}. "
                + suggest(key, known)
            )


def varying_keys(rows: Iterable[Mapping[str, Any]]) -> list[str]:
    """The keys that do not have one value in every row, in order of first appearance."""
    first: dict[str, str] | None = None
    order: dict[str, Any] = {}
    varying: set[str] = set()
    for row in rows:
        spelt = {key: repr(value) for key, value in row.items()}
        first = spelt if first is None else first
        order.update(spelt)
        varying.update(key for key, _ in spelt.items() ^ first.items())
    return [key for key in order if key in varying]
