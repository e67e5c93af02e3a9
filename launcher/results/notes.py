"""The sentences that go under a report's table."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from ..parameters.metric import Metric
from ..text import count, describe, printable, short_id
from .cells import SHORT, TWIN, Cell
from .sweeps import ReportJob

_MAX_IDS_SHOWN = 3


def winner_notes(cells: Sequence[Cell]) -> list[str]:
    """Return the settings that won each search, and whether fresh seeds scored them."""
    notes = []
    for cell in cells:
        group = cell.group
        if group.search and group.rank == 1:
            settings = describe(group.settings, list(group.settings))
            notes.append(printable(f"{group.search.task or 'Tuned'}: {settings}."))
    if any(cell.group.is_confirmed for cell in cells):
        notes.append("Winners are scored on fresh seeds, which had no part in choosing them.")
    return list(dict.fromkeys(notes))


def counting_warnings(cells: Sequence[Cell]) -> list[str]:
    """Return warnings about jobs that are not counted, are counted unfinished, or have diverged."""
    warnings = []
    unscored = [entry for cell in cells for entry in cell.unscored]
    if unscored:
        warnings.append(f"Not counted: {tally(Counter(entry.why for entry in unscored))}.")
    states = [entry.job.state for cell in cells for entry in cell.scored]
    unfinished = Counter(state for state in states if state != "done")
    if unfinished:
        warnings.append(f"Counted though unfinished: {tally(unfinished)}.")
    diverged = [entry.job for entry in unscored if entry.has_diverged]
    if diverged:
        warnings.append(
            f"Ending in NaN or infinity: {_list_jobs(diverged)}. "
            "Those rank last, and are in no mean."
        )
    return warnings


def check_warnings(cells: Sequence[Cell], metric: str) -> list[str]:
    """Return a warning for each kind of finding that the checks have made."""
    warnings = []
    unscored = [entry for cell in cells for entry in cell.unscored]
    short = [entry.job for entry in unscored if entry.why == SHORT]
    if short:
        warnings.append(
            f"Done, but far short of the length that other seeds reached: {_list_jobs(short)}. "
            "If they stop early on purpose, set early_stop in the metric."
        )
    keys = dict.fromkeys(key for cell in cells for key in cell.no_effect)
    if keys:
        twins = [entry.job for cell in cells for entry in cell.scored if entry.finding]
        twins += [entry.job for entry in unscored if entry.why == TWIN]
        warning = (
            f"{', '.join(keys)} had no effect on {metric} in {_list_jobs(twins)}, which are twins: "
            "each logged the very same curve as another."
        )
        if any(entry.why == TWIN for entry in unscored):
            warning += " Twins in one cell count as one seed."
        warnings.append(printable(warning))
    clash = next((cell.unit_clash for cell in cells if cell.unit_clash), None)
    if clash:
        warnings.append(f"Steps are in different units: {clash}. The metric's step can decide.")
    return warnings


def reading_warnings(cells: Sequence[Cell], metric: Metric) -> list[str]:
    """Return a warning for each doubt about how scored jobs were read, naming those jobs."""
    jobs_by_doubt = defaultdict(list)
    for cell in cells:
        for entry in cell.scored:
            if entry.length < metric.last:
                jobs_by_doubt[f"fewer than {metric.last} values"].append(entry.job)
            if not entry.reading.is_from_last_attempt:
                jobs_by_doubt["no value from their last attempt"].append(entry.job)
            for doubt in entry.reading.doubts:
                jobs_by_doubt[doubt].append(entry.job)
    return [f"With {doubt}: {_list_jobs(jobs)}." for doubt, jobs in jobs_by_doubt.items()]


def winner_warnings(cells: Sequence[Cell], metric: Metric) -> list[str]:
    """Return warnings about searches' winners that another metric chose, or that have no score."""
    warnings = []
    for cell in cells:
        search = cell.group.search
        if search is None or cell.group.rank != 1:
            continue
        if search.metric != metric.name or search.minimize != metric.minimize:
            warnings.append(f"Winners were chosen by the sweep's own {search.metric} and goal.")
        if not cell.scored:
            settings = describe(cell.group.settings, list(cell.group.settings))
            warnings.append(printable(f"{settings} ranks first, and has no score to report."))
    return warnings


def tally(counts: Counter[str]) -> str:
    """Return counts as text such as `3 failed, 1 running`, with the largest first."""
    return ", ".join(f"{number:,} {state}" for state, number in counts.most_common())


def _list_jobs(jobs: Iterable[ReportJob]) -> str:
    ids = [short_id(job.id) for job in jobs]
    shown = ids[:_MAX_IDS_SHOWN]
    if len(ids) > _MAX_IDS_SHOWN:
        shown.append("...")
    return f"{count(len(ids), 'job')} ({', '.join(shown)})"
