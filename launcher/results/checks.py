"""The checks that scores pass before they make a table.

Each compares a job with others, which is how it sees what no reader of one job's files can: steps
in different units, a job that stopped short, and twins. Each finding changes a cell, or stops
the report.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ..errors import SweepError
from ..metrics.lengths import FINE_UNITS, Length, declared_lengths, unit_of
from ..metrics.reading import Reading
from ..metrics.scores import Scoring
from ..parameters.conditions import varying_keys
from ..text import number_text, printable, short_id
from .cells import SHORT, TWIN, Cell, Scored
from .groups import SeedGroup
from .seed_axes import full_settings, group_by
from .sweeps import ReportJob, ReportSweep

_NEAR = 0.75  # two steps are near each other if the lower is at least this share of the higher
_LEAST_UNIT_RATIO = 1.5
_LEAST_PROPORTIONAL_POINTS = 3
_LEAST_DISTINCT_VALUES = 6
_BEFORE_OTHER_SEEDS = "a score from far before the step at which most other seeds end"
_BEFORE_OTHER_COLUMNS = "a score from far before the step at which another column ends"
_BEFORE_OTHER_SETTINGS = "a score from far before the declared length, which other settings reached"


def checked_cells(cells: Sequence[Cell], scoring: Scoring, stops: bool = True) -> list[Cell]:
    """Return the cells as the findings leave them.

    Raise a SweepError if scores are taken at a step, and the jobs' steps are in different units.
    Without `stops`, such jobs are only left without a score.
    """
    cells = _check_units(cells, scoring, stops)
    cells = [_without_short_jobs(cell, scoring) for cell in cells]
    cells = _doubt_early_ends(cells, scoring)
    return _check_twins(cells)


@dataclass(frozen=True)
class _Run:
    """A job's curve, with what is known of how far it should go."""

    job: ReportJob
    group: SeedGroup
    reading: Reading

    @property
    def steps(self) -> Sequence[float]:
        return self.reading.curve.steps

    @property
    def end(self) -> float:
        return self.steps[-1]

    @functools.cached_property
    def unit(self) -> str:
        return unit_of(self.reading.step_key)

    @functools.cached_property
    def lengths(self) -> tuple[Length, ...]:
        searches = self.group.sweep.searches
        tuned_steps = searches[0].tuning.steps if searches else None
        return declared_lengths(self.job.params, self.job.argv, tuned_steps)

    @property
    def declared_steps(self) -> float:
        """The job's length in steps or frames, or 0 if it was given none."""
        fine = [length.value for length in self.lengths if length.unit in FINE_UNITS]
        return max(fine, default=0)

    def __str__(self) -> str:
        key = self.reading.step_key
        counted = f"the key {key}" if key else "its rows"
        return (
            f"{short_id(self.job.id)} counts to {number_text(self.end)} by {counted} "
            f"in {self.reading.files[-1]}"
        )


def _runs(cell: Cell) -> list[_Run]:
    """Return the cell's curves. A lone value with no step is a result, and not a curve."""
    runs = []
    for entry in cell.entries:
        reading = entry.reading
        if reading and len(reading.curve.steps) > (reading.step_key is None):
            runs.append(_Run(entry.job, cell.group, reading))
    return runs


def _is_near(first: float, second: float) -> bool:
    return min(first, second) >= _NEAR * max(first, second)


def _check_units(cells: Sequence[Cell], scoring: Scoring, stops: bool) -> list[Cell]:
    """Find the cells whose steps disagree, among their own jobs or with others of their task."""
    checked = {}
    for row in group_by(cells, lambda cell: cell.group.row):
        runs_by_cell = [_runs(cell) for cell in row]
        in_row = _unit_clash(list(itertools.chain(*runs_by_cell)), are_seeds=False)
        for cell, runs in zip(row, runs_by_cell, strict=True):
            in_cell = _unit_clash(runs, are_seeds=True)
            clash = in_cell or in_row
            if clash and runs:
                cell = _with_unit_clash(cell, clash, scoring, stops, bool(in_cell))
            checked[id(cell.group)] = cell
    return [checked[id(cell.group)] for cell in cells]


def _with_unit_clash(
    cell: Cell, clash: str, scoring: Scoring, stops: bool, is_within: bool
) -> Cell:
    cell = replace(cell, unit_clash=clash, has_mixed_units=is_within)
    if not scoring.is_at_steps:  # no other score depends on the unit
        return cell
    if stops:
        if scoring.metric.at is None:
            raise unit_error(clash, f"a mean {scoring.window_text}")
        raise unit_error(clash, f"a score at step {number_text(scoring.metric.at)}")
    return cell.without({entry.job.id: ("in other units", None) for entry in cell.scored})


def unit_error(clash: str, wanted: str) -> SweepError:
    """Return the refusal to give something that needs all steps to be in one unit."""
    return SweepError(
        f"{wanted} needs steps in one unit, but {clash}. Say which count is meant with --step KEY, "
        "or with `step` in each sweep's metric. --explain shows each job's key."
    )


def _unit_clash(runs: Sequence[_Run], are_seeds: bool) -> str | None:
    """Describe two runs whose steps are in different units, if there are any."""
    for first, second in _unlike_pairs(runs, are_seeds):
        return printable(f"{first}, and {second}")
    return None


def _unlike_pairs(runs: Sequence[_Run], are_seeds: bool) -> Iterator[tuple[_Run, _Run]]:
    if not are_seeds:
        yield from _frames_beside_steps(runs)

    # A declared unit is the one that the user means to compare by, and so the one that plain
    # steps are taken to count.
    declared_runs = [run for run in runs if run.reading.is_unit_declared]
    runs = [run for run in runs if not run.reading.is_unit_declared]
    units = {"steps", *(run.unit for run in declared_runs)}
    for run in runs:
        if declared_runs and run.unit not in units:
            yield declared_runs[0], run
        if run.unit != runs[0].unit:
            yield runs[0], run

    # Keys of one name may still count different things. TensorBoard calls every count a step.
    for alike in group_by(runs, lambda run: run.declared_steps):
        declared = alike[0].declared_steps
        on_target = next((run for run in alike if _is_near(run.end, declared)), None)
        if declared and on_target:
            for run in alike:
                if run.end >= _LEAST_UNIT_RATIO * declared or _is_rescaled(run, on_target):
                    yield on_target, run

    # Other settings, such as a larger batch, may well stretch the steps. Another seed does not.
    if are_seeds:
        for alike in group_by(runs, lambda run: (len(run.steps), _settings_text(run))):
            for run in alike[1:]:
                if _is_rescaled(run, alike[0]):
                    yield alike[0], run


def _frames_beside_steps(runs: Sequence[_Run]) -> Iterator[tuple[_Run, _Run]]:
    """Yield a sweep that is given its length in frames but counts steps, beside another sweep.

    Such a script repeats each action, so its steps may not be what the other's count.
    """
    by_sweep = group_by(runs, lambda run: id(run.group.sweep))
    furthest = [max(same_sweep, key=lambda run: run.end) for same_sweep in by_sweep]
    repeating = [
        run
        for run in furthest
        if run.unit == "steps" and run.job.state == "done" and not run.reading.is_unit_declared
        if any(each.unit == "frames" and not _is_near(run.end, each.value) for each in run.lengths)
    ]
    others = [run for run in furthest if all(run is not each for each in repeating)]
    return zip(others, repeating, strict=False)


def _settings_text(run: _Run) -> str:
    """Return a text that is the same for jobs which differ only in seed."""
    seeds = run.group.seed_keys
    return repr({key: value for key, value in run.job.coordinates.items() if key not in seeds})


def _is_rescaled(first: _Run, second: _Run) -> bool:
    """Return whether one run's steps are the other's, all multiplied by one factor far from 1."""
    if len(first.steps) != len(second.steps) or len(first.steps) < _LEAST_PROPORTIONAL_POINTS:
        return False
    lower, higher = sorted((first.end, second.end))
    if lower <= 0 or higher < _LEAST_UNIT_RATIO * lower:
        return False
    pairs = zip(first.steps, second.steps, strict=True)
    return all(math.isclose(a / first.end, b / second.end, abs_tol=0.002) for a, b in pairs)


def _without_short_jobs(cell: Cell, scoring: Scoring) -> Cell:
    """Leave out each done job that stopped far short of a length which its fellow seeds reached."""
    reasons = {}
    for fellows in _fellow_seeds(_runs_that_should_be_whole(cell, scoring)):
        whole = max(fellows, key=lambda run: run.end)
        reached = _length_reached(fellows)
        if reached:
            length, whole = reached
            why = f"With {length.name} {number_text(length.value)}"
        elif cell.group.sweep.origin == "folders" and len(whole.steps) > 1:
            why = "With the same settings"  # nothing else shows whether an old run finished
        else:
            continue
        for run in fellows:
            if _is_far_short(run, whole):
                finding = (
                    f"It ends at step {number_text(run.end)}. {why}, {short_id(whole.job.id)} "
                    f"reached {number_text(whole.end)}."
                )
                reasons[run.job.id] = SHORT, finding
    return cell.without(reasons)


def _runs_that_should_be_whole(cell: Cell, scoring: Scoring) -> list[_Run]:
    """Return the cell's scored runs, unless they may end wherever they like."""
    metrics = [scoring.metric, *cell.group.sweep.metrics]
    if any(metric.early_stop for metric in metrics) or scoring.unfinished:
        return []
    if scoring.has_fixed_end:  # a job that has a score got as far as it needs to
        return []
    scored_ids = {entry.job.id for entry in cell.scored}
    return [run for run in _runs(cell) if run.job.id in scored_ids]


def _fellow_seeds(runs: Sequence[_Run]) -> list[list[_Run]]:
    return group_by(runs, lambda run: (run.lengths, run.unit, _settings_text(run)))


def _doubt_early_ends(cells: Sequence[Cell], scoring: Scoring) -> list[Cell]:
    """Note each job that ended far before others, where too little is known to leave it out."""
    runs = [run for cell in cells for run in _runs_that_should_be_whole(cell, scoring)]
    clashing = {cell.group.row for cell in cells if cell.unit_clash}
    doubts = {}
    for fellows in _fellow_seeds_by_cell(runs):
        furthest = max(fellows, key=lambda run: run.end)
        if len(furthest.steps) > 1 and _most_end_with(furthest, fellows):
            for run in fellows:
                if _is_far_short(run, furthest):
                    doubts[run.job.id] = _BEFORE_OTHER_SEEDS

    # A setting may end all of its seeds early, and then no fellow seed shows the length.
    for alike in group_by(runs, lambda run: (run.group.row, run.lengths, run.unit)):
        lengths = [length.value for length in alike[0].lengths if length.unit == alike[0].unit]
        whole = next((run for run in alike if lengths and _is_near(run.end, lengths[0])), None)
        for run in alike:
            if whole and len(run.steps) > 1 and _is_far_short(run, whole):
                doubts[run.job.id] = _BEFORE_OTHER_SETTINGS

    # Nothing says that results from different places were meant to differ in length.
    comparable = [run for run in runs if run.reading.step_key and run.group.row not in clashing]
    for row in group_by(comparable, lambda run: run.group.row):
        ends = [max(own, key=lambda run: run.end) for own in group_by(row, lambda r: id(r.group))]
        longest = max(ends, key=lambda run: run.end)
        for run in ends:
            sweep = run.group.sweep
            is_one_grid = sweep is longest.group.sweep and sweep.origin == "launched"
            if not (is_one_grid or _is_near(run.end, longest.end)):
                for job in run.group.jobs:
                    doubts.setdefault(job.id, _BEFORE_OTHER_COLUMNS)
    return [_with_doubts(cell, doubts) for cell in cells]


def _fellow_seeds_by_cell(runs: Sequence[_Run]) -> Iterator[list[_Run]]:
    for in_cell in group_by(runs, lambda run: id(run.group)):
        yield from _fellow_seeds(in_cell)


def _with_doubts(cell: Cell, doubts: Mapping[str, str]) -> Cell:
    scored = []
    for entry in cell.scored:
        if entry.job.id in doubts:
            reading = replace(entry.reading, doubts=[*entry.reading.doubts, doubts[entry.job.id]])
            entry = replace(entry, reading=reading)
        scored.append(entry)
    return replace(cell, scored=scored)


def _most_end_with(furthest: _Run, fellows: Sequence[_Run]) -> bool:
    """Return whether most seeds end on one step, which seeds that stop by a rule seldom do."""
    return 2 * sum(run.end == furthest.end for run in fellows) > len(fellows)


def _length_reached(fellows: Sequence[_Run]) -> tuple[Length, _Run] | None:
    """Return the declared length and a run that reached it, or None if none is known to have."""
    furthest = max(fellows, key=lambda run: run.end)
    if len(furthest.steps) == 1:  # the step of a lone result may be that of its best checkpoint
        return None
    for length in furthest.lengths:
        for run in sorted(fellows, key=lambda run: -run.end):
            if _is_near(run.end, length.value) and (run is furthest or length.is_sure):
                return length, run

    # A length in another unit cannot be held against the steps.
    if _most_end_with(furthest, fellows):
        for length in furthest.lengths:
            is_other_unit = length.unit != furthest.unit or furthest.end > length.value
            if length.is_sure and is_other_unit:
                return length, furthest
    return None


def _is_far_short(run: _Run, whole: _Run) -> bool:
    if _is_near(run.end, whole.end) or run.end > whole.end or _is_rescaled(run, whole):
        return False
    if list(run.steps) == list(whole.steps[: len(run.steps)]):  # both log on one schedule
        return True
    # A log of episodes ends with the last whole one, so a long episode may explain the gap.
    gaps = [b - a for steps in (run.steps, whole.steps) for a, b in itertools.pairwise(steps)]
    return whole.end - run.end > 1.5 * max(gaps)


def _check_twins(cells: Sequence[Cell]) -> list[Cell]:
    """Count twins within a cell once, and note on each cell which parameters had no effect."""
    members = [
        (number, entry)
        for number, cell in enumerate(cells)
        for entry in cell.scored
        if entry.distinct_values >= _LEAST_DISTINCT_VALUES
    ]

    def identity(member: tuple[int, Scored]) -> object:
        group = cells[member[0]].group
        return id(group.sweep), group.code, member[1].digest

    checked = list(cells)
    for twins in group_by(members, identity):
        if len(twins) == 1:
            continue
        jobs = [entry.job for _, entry in twins]
        keys = _keys_that_differ(jobs, cells[twins[0][0]].group.sweep)
        for same_cell in group_by(twins, lambda member: member[0]):
            number = same_cell[0][0]
            entries = [entry for _, entry in same_cell]
            checked[number] = _with_twins(checked[number], entries, jobs, keys)
    return checked


def _keys_that_differ(jobs: Sequence[ReportJob], sweep: ReportSweep) -> list[str]:
    """Return the axes in which jobs differ. A variant stands for the parameters that it changes."""
    axes = varying_keys(job.coordinates for job in jobs)
    settings = varying_keys(map(full_settings, jobs))
    if not settings:  # as when a search's winner is the very value that it is compared with
        return []
    if sweep.variant_key in axes:
        changed = {key for values in sweep.variants.values() for key in values}
        named = [key for key in settings if key in changed and key not in axes]
        return [key for key in axes if key != sweep.variant_key] + named or axes
    return axes or settings


def _with_twins(
    cell: Cell, entries: Sequence[Scored], twins: Sequence[ReportJob], keys: Sequence[str]
) -> Cell:
    """Return the cell with only the first of these entries, whose jobs are among `twins`."""

    def finding(job: ReportJob) -> str:
        other = next(twin for twin in twins if twin is not job)
        why = f"despite {', '.join(keys)}" if keys else "which has the same settings"
        return f"Its curve is the same as that of {short_id(other.id)}, {why}."

    first, *others = entries
    cell = cell.without({entry.job.id: (TWIN, finding(entry.job)) for entry in others})
    scored = [
        replace(entry, finding=finding(entry.job)) if entry is first else entry
        for entry in cell.scored
    ]
    return replace(
        cell,
        scored=scored,
        no_effect=list(dict.fromkeys([*cell.no_effect, *keys])),
        has_twin_elsewhere=cell.has_twin_elsewhere or len(twins) > len(entries),
    )
