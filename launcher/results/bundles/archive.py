"""The files of a bundle that are for people to read, and the zip that holds them all."""

import io
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ...metrics.reading import Reading
from ...runtime import version
from ...text import describe
from ..explanations import explain
from ..formats.records import write_csv
from ..table import Tables
from .stored import CONTENTS_FILE, StoredSweep

README, SCORES, CURVES = "README.md", "scores.csv", "curves.csv"
OWN_NAMES = (README, SCORES, CURVES, CONTENTS_FILE, "code", "experiments")
"""No output may take one of these names at the top of a bundle."""

_README = """\
# Results, and how to rebuild the paper's outputs

With gen-sweep {version} and its `plot` extra installed, run this in the unpacked folder:

```sh
{command}
```

It runs none of the code here, and writes these files:

{outputs}

The same command takes other questions, such as `--last 5` or `--explain`.

| File | Holds |
|---|---|
| `scores.csv` | Each job's settings and score, as that command prints them. |
| `curves.csv` | Every value of the metrics that the outputs read. |
| `bundle.json` | All that the command reads. |
| `code/` | The files that jobs ran, for each stage and each version that `scores.csv` names. |
| `experiments/` | The files that declare the sweeps. |

Names, paths, the values of variables and secrets have been replaced by placeholders, such as
`anon1user` and `<project>`.
"""


def readme(command: str, outputs: Iterable[str], left_out: Sequence[str]) -> str:
    """Return the page that a reviewer reads first. `left_out` names code that is not packed."""
    text = _README.format(version=version(), command=command, outputs=_listed(outputs))
    if left_out:
        text += "\nThese files are left out, because they are not text or no copy was kept:\n\n"
        text += f"{_listed(left_out)}\n"
    return text


def _listed(names: Iterable[str]) -> str:
    return "\n".join(f"- `{name}`" for name in names)


def scores_csv(tables: Tables) -> str:
    """Return a row for each job and metric, with its score or the reason that it has none."""
    header = ["sweep", "task", "column", "job", "settings", "code", "metric", "score", "step"]
    rows: list[list[Any]] = [[*header, "not_counted"]]
    for table in tables:
        columns = {id(cell): name for name, cells in table.by_column.items() for cell in cells}
        entries = [(cell, entry.job) for cell in table.cells for entry in cell.entries]
        for (cell, job), found in zip(entries, explain(table), strict=True):
            place = cell.group.sweep.name, cell.group.row, columns[id(cell)]
            about = job.id, describe(job.params, list(job.params)), job.code_label
            rows.append([*place, *about, table.name, found.score, found.step, found.not_counted])
    return write_csv(rows)


def curves_csv(sweeps: Iterable[StoredSweep]) -> str:
    """Return a row for each value that a job has logged. A curve in several views comes once."""
    curves: dict[tuple[str, str, str], Reading] = {}
    for stored in sweeps:
        for job, readings in zip(stored.sweep.jobs, stored.readings, strict=True):
            for metric, reading in zip(stored.metrics, readings, strict=True):
                if isinstance(reading, Reading):
                    curves.setdefault((stored.sweep.name, job.id, metric.name), reading)
    return "".join([write_csv([["sweep", "job", "metric", "step", "value"]]), *_points(curves)])


def _points(curves: Mapping[tuple[str, str, str], Reading]) -> Iterator[str]:
    for names, reading in curves.items():
        start = write_csv([names]).removesuffix("\r\n")  # once, since there may be millions of rows
        points = zip(reading.curve.steps, reading.curve.values, strict=True)
        yield "".join(f"{start},{step:.15g},{value!r}\r\n" for step, value in points)


def zipped(members: Mapping[str, bytes]) -> bytes:
    """Return a zip with no times or owners in it, so that the same files give the same bytes."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in sorted(members):
            entry = zipfile.ZipInfo(name.encode(errors="backslashreplace").decode())
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, members[name], zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
