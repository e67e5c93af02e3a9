"""The sentences and names that several kinds of figure share."""

import re
from collections.abc import Iterable, Sequence

from ....text import count, printable
from ...cells import Cell
from ...drawing import Drawing
from ...normalization import OWN_SCALE
from ...notes import (
    check_warnings,
    counting_warnings,
    reading_warnings,
    winner_warnings,
)
from ...table import Table
from ..latex_text import escape

_END_OF_SENTENCE = re.compile(r"(?<!et al\.)(?<=\.) ")
_JOB_IDS = re.compile(r"(?:(?<=\d job)|(?<=\d jobs)) \([^()]*\)")
_MOST_NAMED = 6


def as_latex(sentences: Sequence[str]) -> str:
    """Return a file for `\\caption[A short title]{\\input{FILE}}`."""
    # A blank line would end the paragraph, and the last line's ending would be a space.
    return "\n".join(map(escape, sentences)) + "%\n"


def notes(table: Table) -> list[str]:
    """Return those of a table's notes that bear on its figures."""
    cells = table.cells
    metric = table.scoring.metric
    on_searching = {note for search in table.searches for note in search.notes}
    findings = [
        *counting_warnings(cells),
        *reading_warnings(cells, metric),
        *check_warnings(cells, table.name),
        *winner_warnings(cells, metric),
        *(note for note in table.layout.notes if note not in on_searching),
    ]
    if any(cell.group.is_confirmed for cell in cells):
        findings.append(
            "Tuned settings are run on fresh seeds, which had no part in choosing them."
        )
    # A note first says what was found. Its advice is for the author, who sees it under the table.
    return [_END_OF_SENTENCE.split(_JOB_IDS.sub("", note))[0] for note in findings]


def metric_label(table: Table) -> str:
    """Return the label of an axis of scores."""
    if table.layout.scale:
        return printable(f"{table.name}, normalised")
    return printable(table.name)


def method_name(table: Table, column: str) -> str:
    """Return a column's name. One that the table has named after the metric gets its sweep's."""
    group = table.by_column[column][0].group
    if column == printable(table.name) and not group.settings:
        return printable(table.layout.labels.of(group.sweep.name))
    return column


def listed(names: Iterable[str]) -> str:
    """Return text such as `a, b and c`, without repeats. Of many names, it has the first few."""
    *others, last = distinct = list(dict.fromkeys(names))
    if len(distinct) > _MOST_NAMED:
        return (
            f"{', '.join(distinct[: _MOST_NAMED - 1])} and {len(distinct) - _MOST_NAMED + 1} more"
        )
    if others:
        return f"{', '.join(others)} and {last}"
    return last


def seed_count(cells: Iterable[Cell]) -> str:
    """Return text such as `5 seeds` or `3 to 5 seeds`, for the cells that have seeds."""
    numbers = [len(cell.scores) for cell in cells if cell.scores]
    if not numbers:
        return "seeds"
    if min(numbers) == max(numbers):
        return count(numbers[0], "seed")
    return f"{min(numbers):,} to {max(numbers):,} seeds"


def on_scores(table: Table) -> list[str]:
    """Say how each run was scored."""
    return [printable(f"A run's score is its {table.scoring}."), *on_scale(table)]


def on_scale(table: Table) -> list[str]:
    """Say how the scores were normalised, if they were."""
    if table.layout.scale == OWN_SCALE:
        return ["Each task is normalised so that its runs' scores go from 0 to 1."]
    if table.layout.scale:
        return [f"Scores are normalised by {table.layout.scale}."]
    return []


def on_training(drawing: Drawing, cells: Iterable[Cell]) -> list[str]:
    """Say how curves were smoothed, and where their wall time comes from."""
    sentences = []
    if drawing.smooth and drawing.smooth > 1:
        sentences.append(
            f"Each seed's curve is smoothed by a centred moving mean of {drawing.smooth:,} logged "
            "values."
        )
    keys = [e.reading.time_key for cell in cells for e in cell.scored if e.reading.time_key]
    if keys:
        sentences.append(
            printable(
                f"Wall time is as logged under {listed(keys)}, without waits between attempts."
            )
        )
    return sentences
