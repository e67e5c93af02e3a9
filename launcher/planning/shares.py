"""Cutting a grid into one share for each machine."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from ..errors import SweepError

Item = TypeVar("Item")


EVERY_SHARE = -1


@dataclass(frozen=True)
class Share:
    """A share is the part of a grid for machine `index` (-idx) out of `total` (-tn)."""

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
        """Return this share's jobs.

        Shares are contiguous slices whose sizes differ by at most one, with the larger ones first.
        """
        if self.index == EVERY_SHARE:
            return jobs
        size, remainder = divmod(len(jobs), self.total)
        start = self.index * size + min(self.index, remainder)
        if self.index < remainder:
            size += 1
        return jobs[start : start + size]
