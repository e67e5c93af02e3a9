"""A report as one HTML page, with no script and nothing to fetch."""

import base64
import shlex
from collections.abc import Iterable
from html import escape

from ...parameters.secrets import Secrets
from ...text import count, describe, printable, short_id
from ..cells import DIVERGED, Cell
from ..importances import HEADERS, ParameterRanking, rankings
from ..sheets import Entry, Line, sheet_of
from ..table import Table, Tables
from .figures import as_svg

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1d2430; background: white;
       max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
h1 { margin-bottom: 0; overflow-wrap: anywhere }
h2 { margin-top: 2rem }
small, .quiet { color: #5b6472 }
.wide { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .35rem .8rem; text-align: left; vertical-align: baseline }
thead, tbody, tfoot { border-bottom: 1px solid #c5cbd3 }
.scores :is(td, th + th) { text-align: right }
.scores td { white-space: nowrap }
.best { background: #e5f4e8 }
.note { border-left: 3px solid #d98a00; padding-left: .6rem }
img { max-width: 100% }
summary { cursor: pointer; padding: .15rem 0 }
code { font-size: 13px; overflow-wrap: anywhere; white-space: pre-wrap; user-select: all }
"""
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def as_page(tables: Tables) -> str:
    """Return a page with each table, the learning curves, and every job's command."""
    tables = _without_secrets(tables)
    title = escape(printable(", ".join(sweep.name for sweep in tables[0].sweeps)))
    svg, caption = as_svg(tables)
    curves = base64.b64encode(svg).decode()
    jobs = "".join(
        _job_list(tables[0], f"{task} {column}".strip(), cell)
        for task, row in tables[0].by_task.items()
        for column, cell in row.items()
    )
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>{title}</title>
<style>{_STYLE}</style>
<h1>{title}</h1>
{"".join(map(_table, tables))}
{"".join(_ranking(ranking) for table in tables for ranking in rankings(table))}
<h2>Curves</h2>
<img alt="The figure described below" width="960" src="data:image/svg+xml;base64,{curves}">
<p class="quiet">{escape(caption)}</p>
<h2>Jobs</h2>
{jobs}
</html>
"""


def _without_secrets(tables: Tables) -> Tables:
    """Mask secrets in what the tables are made from, which reaches their notes and figures too."""
    secrets = Secrets()
    secrets.learn([cell.group for table in tables for cell in table.cells])
    if not secrets.values:
        return tables
    parts = secrets.rewritten([(table.cells, table.scoring, table.layout) for table in tables])
    return [Table(cells, scoring, layout) for cells, scoring, layout in parts]


def _table(table: Table) -> str:
    sheet = sheet_of(table)
    header = _row(sheet.corner, (f"<th>{escape(name)}</th>" for name in sheet.headers))
    body = _rows(sheet.body)
    footer = _rows(sheet.footer)
    if footer:
        footer = f"<tfoot>{footer}</tfoot>"
    notes = "".join(f'<p class="note">{escape(note)}</p>' for note in table.notes())
    return f"""<p class="quiet">{escape(table.caption)}</p>
<div class="wide"><table class="scores">
<thead>{header}</thead><tbody>{body}</tbody>{footer}
</table></div>
{notes}"""


def _ranking(ranking: ParameterRanking) -> str:
    header = _row(HEADERS[0], (f"<th>{text}</th>" for text in HEADERS[1:]))
    body = "".join(
        _row(key, (f"<td>{escape(text)}</td>" for text in texts)) for key, *texts in ranking.rows()
    )
    title = escape(printable(f"Parameters: {ranking.task}".removesuffix(": ")))
    return f"""<h2>{title}</h2>
<p class="quiet">{escape(ranking.caption)}</p>
<table><thead>{header}</thead><tbody>{body}</tbody></table>
"""


def _rows(rows: Iterable[Line]) -> str:
    return "".join(_row(name, map(_entry, entries)) for name, entries in rows)


def _row(name: str, cells: Iterable[str]) -> str:
    return f"<tr><th>{escape(name)}</th>{''.join(cells)}</tr>\n"


def _entry(entry: Entry) -> str:
    seeds = ""
    if entry.seeds:
        seeds = f" <small>({entry.seeds})</small>"
    if entry.is_best:
        return f'<td class="best"><b>{entry.numbers}</b>{seeds}</td>'
    return f"<td>{entry.numbers}{seeds}</td>"


def _job_list(table: Table, name: str, cell: Cell) -> str:
    """Return a folded list of a cell's jobs, each with its seed, state, score and command."""
    scores = {entry.job.id: table.number(entry.score, cell.mean) for entry in cell.scored}
    scores |= {entry.job.id: DIVERGED for entry in cell.unscored if entry.has_diverged}
    scores |= {entry.job.id: entry.why for entry in cell.unscored if entry.finding}
    rows = []
    for job in cell.group.jobs:
        seed = describe(job.params, cell.group.seed_keys)
        texts = [short_id(job.id), seed, job.state, scores.get(job.id, "")]
        cells = "".join(f"<td>{escape(text)}</td>" for text in texts)
        command = escape(printable(shlex.join(job.argv)))
        rows.append(f"<tr>{cells}<td><code>{command}</code></td></tr>\n")
    summary = f"{escape(name)} <small>{count(len(rows), 'job')}</small>"
    return f"<details><summary>{summary}</summary><table>{''.join(rows)}</table></details>\n"
