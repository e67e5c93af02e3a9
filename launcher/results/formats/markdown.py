"""A report as a Markdown table."""

import re

from ..sheets import Entry, sheet_of
from ..table import Table

# An underscore between letters is never emphasis, and parameters are full of them.
_SPECIAL = re.compile(r"[\\`*\[\]<>|&~$#!]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.|@")


def as_markdown(table: Table) -> str:
    """Return a table in Markdown, with its caption and notes in a paragraph below it."""
    sheet = sheet_of(table)
    header = [escape(name) for name in (sheet.corner, *sheet.headers)]
    alignments = [":--"] + ["--:"] * len(sheet.headers)
    rows = [header, alignments]
    rows += [[escape(name), *map(_entry, entries)] for name, entries in sheet.body]
    rows += [[name, *map(_entry, entries)] for name, entries in sheet.footer]
    lines = [f"| {' | '.join(row)} |" for row in rows]
    notes = " ".join([f"Table: {table.caption}.", *table.notes()])
    return "\n".join([*lines, "", escape(notes), ""])


def _entry(entry: Entry) -> str:
    text = entry.numbers
    if entry.is_best:
        text = f"**{text}**"
    if entry.seeds:
        text += f" ({entry.seeds})"
    return text


def escape(text: str) -> str:
    """Return Markdown that shows this text as it is."""
    return _SPECIAL.sub(r"\\\g<0>", text)
