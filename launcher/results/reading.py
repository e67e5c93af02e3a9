"""Finding a metric among whatever a job has written in its folder."""

import os
import re
from collections.abc import Iterator
from types import ModuleType

from ..state import files
from .curves import Curve, make_curve
from .sources import events, logs, rows

# In order of preference: event files keep only seven digits, and are slow to read.
SOURCES = {
    "metrics.jsonl": rows,
    "progress.csv": rows,
    "progress.json": rows,
    "tfevents": events,
}


def read_curve(job_dir: str, name: str, expression: str | None = None) -> Curve | None:
    """From the first kind of file that has the metric, or else by `expression` from the logs."""
    if expression is None:
        found = (source.points(paths, name) for source, paths in _sources(job_dir))
    else:
        found = (logs.points(paths, expression, name) for paths in [_logs(job_dir)])
    return next((make_curve(steps, values) for steps, values in found if steps), None)


def metric_names(job_dir: str) -> set[str]:
    return {name for source, paths in _sources(job_dir) for name in source.names(paths)}


def _sources(job_dir: str) -> Iterator[tuple[ModuleType, list[str]]]:
    if os.path.isfile(own := f"{job_dir}/metrics.jsonl"):
        yield rows, [own]
    found: dict[str, list[str]] = {kind: [] for kind in SOURCES}
    for folder, _, names in os.walk(job_dir):
        for name in names:
            kind, path = "tfevents" if ".tfevents." in name else name, f"{folder}/{name}"
            if kind in found and path != own and os.path.isfile(path):
                found[kind].append(path)
    for kind, paths in found.items():
        if paths:  # a trainer that starts again tends to make a new file
            yield SOURCES[kind], sorted(paths, key=lambda path: (os.path.getmtime(path), path))


def _logs(job_dir: str) -> list[str]:
    matches = (re.fullmatch(r"attempt-([0-9]+)\.log", name) for name in files.names(job_dir))
    return [f"{job_dir}/{m[0]}" for m in sorted(filter(None, matches), key=lambda m: int(m[1]))]
