"""The sentences that go under a report's table."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ..errors import near_match
from ..metrics.scores import Scoring
from ..parameters.labels import Labels
from ..parameters.metric import Metric
from ..text import count, describe, loosely, printable, short_id, value_text
from .cells import SHORT, TWIN, Cell, Scored
from .seed_axes import group_by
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
    if any(cell.has_twin_elsewhere and not cell.no_effect for cell in cells):
        warnings.append("Some columns ran the very same settings, so their jobs are twins.")
    clash = next((cell.unit_clash for cell in cells if cell.unit_clash), None)
    if clash:
        warnings.append(f"Steps are in different units: {clash}. The metric's step can decide.")
    return warnings


def reading_warnings(cells: Sequence[Cell], metric: Metric) -> list[str]:
    """Return a warning for each doubt about how scored jobs were read, naming those jobs."""
    jobs_by_doubt = defaultdict(list)
    for cell in cells:
        for entry in cell.scored:
            if entry.length < metric.last and not _is_final_score(cell, entry):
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
        title = cell.group.sweep.title_of(search.metric)
        if title != metric.name or search.minimize != metric.minimize:
            warnings.append(f"Winners were chosen by the sweep's own {search.metric} and goal.")
        if not cell.scored:
            settings = describe(cell.group.settings, list(cell.group.settings))
            warnings.append(printable(f"{settings} ranks first, and has no score to report."))
    return warnings


def outside_warnings(cells: Sequence[Cell], scoring: Scoring) -> list[str]:
    """Return what a reader must know of the published results in a table."""
    warnings = []
    if any(cell.is_published and cell.scored for cell in cells):
        warnings.append(
            "A published mean has no seeds, so it is in no figure across tasks. It is tested "
            "against others only if it has a std and an n."
        )
    is_last_value = scoring.metric.last == 1 and not (scoring.best or scoring.select_by)
    final = [e.reading.files[0] for c in cells for e in c.scored if _is_final_score(c, e)]
    if final and not is_last_value:
        names = ", ".join(dict.fromkeys(final))
        warnings.append(printable(f"The scores in {names} have no steps, and stand as given."))
    return warnings


def _is_final_score(cell: Cell, entry: Scored) -> bool:
    return cell.group.sweep.origin == "table" and entry.reading.step_key is None


def naming_warnings(by_task: Mapping[str, Mapping[str, Cell]]) -> list[str]:
    """Return warnings about rows that may be one task, which several sources name differently."""
    sweeps_by_task = {
        task: {cell.group.sweep.name: cell.group.sweep for cell in row.values()}
        for task, row in by_task.items()
    }
    sweeps = {name: sweep for row in sweeps_by_task.values() for name, sweep in row.items()}
    if len(sweeps) == 1 and next(iter(sweeps.values())).origin == "launched":
        return []
    columns = dict.fromkeys(column for row in by_task.values() for column in row)
    warnings = []
    for kind, names in (("rows", by_task), ("columns", columns)):
        for alike in group_by(names, loosely):
            if len(alike) > 1 and "=" not in alike[0]:
                warnings.append(
                    f"{' and '.join(alike)} are separate {kind}. If they are the same, give them "
                    "one label."
                )
    if len(by_task) > 1:
        for name, sweep in sweeps_by_task.get("", {}).items():
            warnings.append(
                f"{name} has no parameter {sweep.task_key!r}, so its row has no name. Set "
                "good_config_key to the parameter that is its task."
            )
    if len(sweeps) > 1 and len(columns) > 1 and all(len(r) == 1 for r in sweeps_by_task.values()):
        warnings.append("No two sources have a task in common. Tasks with one label share a row.")
    return list(map(printable, warnings))


def misspelt_labels(cells: Sequence[Cell], labels: Labels) -> Iterator[str]:
    """Warn of each label whose key names nothing in these cells' sweeps, but nearly does."""
    known: set[str] = set()
    for sweep in {id(cell.group.sweep): cell.group.sweep for cell in cells}.values():
        known.update([sweep.name], *((metric.name, metric.title) for metric in sweep.metrics))
        pairs = {(key, value_text(each)) for job in sweep.jobs for key, each in job.params.items()}
        known.update(*pairs)
    for name in sorted(labels.texts.keys() - known):
        near = near_match(name, known - labels.texts.keys(), cutoff=0.85)
        if near and "=" not in name:
            yield printable(f"The label of {name!r} names nothing. Did you mean {near!r}?")


def tally(counts: Counter[str]) -> str:
    """Return counts as text such as `3 failed, 1 running`, with the largest first."""
    return ", ".join(f"{number:,} {state}" for state, number in counts.most_common())


def _list_jobs(jobs: Iterable[ReportJob]) -> str:
    ids = [short_id(job.id) for job in jobs]
    shown = ids[:_MAX_IDS_SHOWN]
    if len(ids) > _MAX_IDS_SHOWN:
        shown.append("...")
    return f"{count(len(ids), 'job')} ({', '.join(shown)})"
