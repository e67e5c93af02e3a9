"""Each search's rungs, and its candidates for parallel coordinates."""

from dataclasses import replace

from ...api.tables import make_tables
from ...results.cells import Cell
from ...results.searches import Search
from ...results.table import Table
from ..asking import Asked, Data


def data(asked: Asked) -> Data:
    sweeps = asked.snapshot.sweeps
    searches = [_tuned(sweep.name, search) for sweep in sweeps for search in sweep.searches]
    if not searches:
        question = replace(asked.question(), where=None, group_by=None)
        table = make_tables(asked.snapshot.results, question)[0]
        searches = [_untuned(table, task) for task in table.by_task if len(table.by_task[task]) > 1]
    return {"searches": searches}


def _tuned(name: str, search: Search) -> Data:
    return {
        "title": f"{name} {search.task}".strip(),
        "metric": search.metric,
        "summary": (
            f"The search has used {search.spent:,.1f} of {search.budget:g} runs"
            f"{', and is over' if search.is_over else ''}. "
            f"Candidates that failed or diverged: {search.lost:,}."
        ),
        "notes": search.notes,
        "rungs": [
            {"name": r.name, "seeds": r.seeds, "scored": r.candidates, "running": r.running}
            | {"best": r.best}
            for r in search.rungs
        ],
        "candidates": [
            {"settings": each.settings, "score": each.score, "rung": search.rungs[each.rung].name}
            for each in search.candidates
        ],
    }


def _untuned(table: Table, task: str) -> Data:
    """Describe a grid, or a search without `tune`, as a search with no rungs."""
    return {
        "title": task or table.sweeps[0].name,
        "metric": table.name,
        "summary": "Without tune, every candidate runs to its end, so there are no rungs.",
        "notes": [],
        "rungs": [],
        "candidates": [
            {"settings": _settings(table, cell), "score": cell.mean, "rung": "full run"}
            for cell in table.ranked(task)
        ],
    }


def _settings(table: Table, cell: Cell) -> Data:
    if len(table.sweeps) > 1:
        return {"sweep": cell.group.sweep.name, **cell.group.settings}
    return cell.group.settings
