"""The report's table, and its exports."""

from dataclasses import replace

from ...api.outcomes import Report
from ...api.tables import make_tables
from ...results import formats
from ...results.sheets import Entry, sheet_of
from ...results.table import Table
from ..asking import Asked, Data


def data(asked: Asked) -> Data:
    # A row for each setting lets the user sort the settings by their score on a task.
    question = replace(asked.question(), transpose=True)
    report = Report(make_tables(asked.snapshot.results, question))
    return asked.choices() | {"tables": list(map(_table, report.tables)), "notes": report.notes}


def export(asked: Asked) -> tuple[str, str]:
    """Return a file's name, and the text that `report --format` gives."""
    name = asked.query.get("format", "")
    text = Report(make_tables(asked.snapshot.results, asked.question())).text(name)
    return f"report{formats.NAMES[name]}", text


def _table(table: Table) -> Data:
    sheet = sheet_of(table)
    return {
        "metric": table.name,
        "caption": table.caption,
        "minimize": table.minimize,
        "headers": list(sheet.headers),
        "rows": [
            {"name": line.name, "cells": list(map(_cell, line.entries))} for line in sheet.body
        ],
    }


def _cell(entry: Entry) -> Data:
    mean = None
    if entry.cell and entry.cell.scored:
        mean = entry.cell.mean
    return {"text": entry.numbers, "seeds": entry.seeds, "isBest": entry.is_best, "mean": mean}
