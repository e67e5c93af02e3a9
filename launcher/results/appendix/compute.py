"""The appendix's tables of hours: for each run, for each kind of work, and for the whole study."""

import math
import statistics
from collections.abc import Mapping, Sequence

from ...text import count
from ..seed_axes import group_by
from .costs import Cost
from .document import Block
from .work import KINDS, Work

Costed = Sequence[tuple[Work, Cost]]

_HOURS = ["Wall hours", "GPU-hours", "CPU-hours"]
_UNKNOWN = "unknown"
_MOST_COLUMNS = 20
_RULES = (
    "Every attempt counts, and a stage that several methods need counts once. Wall hours add up "
    "the time that each process ran. At each moment, a GPU is divided equally among the jobs here "
    "that hold it, and a job with several GPUs counts each. CPU-hours are the processor time that "
    "a job's process, and those that it waited for, really used. A process that runs several seeds "
    "counts once, and is divided equally among them. Output that was copied from an identical job "
    "costs nothing more. An attempt that was lost or is still running counts to its last heartbeat."
)
_RULES_BLOCK = Block("How time is counted", _RULES)


def compute_blocks(costed: Costed, columns: Mapping[str, str]) -> list[Block]:
    """Return what one stage's runs took, and all of its work by kind.

    `columns` has the report's column of each finished run, by its id.
    """
    ran = [(work, cost) for work, cost in costed if work.span.process]
    if not ran:
        return []
    blocks = []
    runs = group_by((pair for pair in ran if pair[0].is_of_run), lambda pair: pair[0].job)
    if runs:
        rows = [_run_row(name, runs, place) for place, name in enumerate(_HOURS)]
        text = f"These cover {count(len(runs), 'finished run')}, with any attempts before the last."
        blocks.append(Block("Compute for each run", text, ["", "Median", "Least", "Most"], rows))
        blocks += _by_column(runs, columns)
    return [*blocks, _by_kind("All compute", ran)]


def total_blocks(by_stage: Sequence[tuple[str, Costed]]) -> list[Block]:
    """Return the compute of the whole study, given each stage's title and work, and the rules."""
    everything = [pair for _, costed in by_stage for pair in costed]
    rows = [_sum_row(title, costed) for title, costed in by_stage]
    rows.append(_sum_row("Total", everything))
    if len(by_stage) == 1:  # its own section has the same tables
        return [Block("Total", header=["", *_HOURS], rows=rows[:1]), _RULES_BLOCK]
    return [
        Block("By method and stage", header=["", *_HOURS], rows=rows, has_total=True),
        _by_kind("By kind of work", [pair for pair in everything if pair[0].span.process]),
        _RULES_BLOCK,
    ]


def _by_kind(heading: str, ran: Costed) -> Block:
    rows = []
    for kind in KINDS:
        of_kind = [pair for pair in ran if pair[0].kind == kind]
        if of_kind:
            rows.append(_sum_row(f"{kind} ({count(len(of_kind), 'attempt')})", of_kind))
    rows.append(_sum_row("Total", ran))
    return Block(heading, _gaps(ran), ["Work", *_HOURS], rows, has_total=True)


def _by_column(runs: Sequence[Costed], columns: Mapping[str, str]) -> list[Block]:
    """Return a median run of each column, since one sweep may compare methods of unlike cost."""
    by_column: dict[str, list[Costed]] = {column: [] for column in columns.values()}
    for run in runs:
        by_column[columns[run[0][0].job]].append(run)
    if not 1 < len(by_column) <= _MOST_COLUMNS:
        return []
    rows = []
    for column, its_runs in by_column.items():
        medians = (_run_row("", its_runs, place)[1] for place in range(len(_HOURS)))
        rows.append([column, *medians])
    return [Block("A median run of each setting", header=["Setting", *_HOURS], rows=rows)]


def _run_row(name: str, runs: Sequence[Costed], place: int) -> list[str]:
    """Summarise one kind of hours over the runs for which every attempt has recorded it."""
    parts = ([cost[place] for _, cost in run] for run in runs)
    whole = [math.fsum(filter(None, run)) for run in parts if None not in run]
    if not whole:
        return [name, *[_UNKNOWN] * 3]
    if len(whole) < len(runs):
        name += f" (known for {len(whole):,})"
    return [name, *map(_hours, (statistics.median(whole), min(whole), max(whole)))]


def _sum_row(name: str, costed: Costed) -> list[str]:
    row = [name]
    for place in range(len(_HOURS)):
        parts = [cost[place] for _, cost in costed]
        total = math.fsum(filter(None, parts))
        if None not in parts:
            row.append(_hours(total))
        elif total:
            row.append(f"at least {_hours(total)}")
        else:
            row.append(_UNKNOWN)
    return row


def _gaps(costed: Costed) -> str:
    """Return a sentence on each thing that some attempts have not recorded."""
    missing: Mapping[str, int] = {
        "running time": sum(cost.wall is None for _, cost in costed),
        "processor time": sum(cost.cpu is None for _, cost in costed),
    }
    return " ".join(
        f"The {what} of {count(number, 'attempt')} was not recorded, and is left out."
        for what, number in missing.items()
        if number
    )


def _hours(seconds: float) -> str:
    """Return hours with three figures, or in whole hours if there are more."""
    hours = seconds / 3600
    if hours <= 0:
        return "0"
    decimals = max(0, 2 - math.floor(math.log10(hours)))
    return f"{hours:,.{decimals}f}"
