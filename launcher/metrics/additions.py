"""Finding what a job's last attempt has added to a metric, by the copies that `kept` made for it.

A curve cannot show this, since it has left out whatever a later attempt wrote again.
"""

import math
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from ..parameters.metric import Metric
from ..store.job_folders import KEPT
from ..tuning.resuming import Added
from . import logs
from .discovery import find_files
from .reading import Output, Reading
from .series import Query, Series


def added_by_last_attempt(output: Output, metric: Metric, reading: Reading) -> Added | None:
    """Return what the last attempt has written of this reading, or None if that is nothing."""
    if not reading.is_from_last_attempt:
        return None
    query = Query(reading.key, metric.step_key, output.is_done, restarts=output.attempts - 1)
    if metric.regex:
        log = f"/attempt-{output.attempts}.log"
        all_series = logs.read(output.dir, metric.regex, query)
        additions = [_addition(series, None) for series in all_series if series.path.endswith(log)]
    else:
        now = _series_in(output.dir, reading.files, metric, query)
        copies = f"{output.dir}/{KEPT}/{output.attempts}"
        before = _series_in(copies, reading.files, metric, replace(query, is_whole=False))
        additions = [_addition(series, before.get(key)) for key, series in now.items()]
    found = [added for added in additions if added]
    if not found:
        return None
    earliest = min(found, key=lambda added: added.lowest_step or 0)
    return earliest._replace(
        last_step=max(added.last_step for added in found),
        values=sum(added.values for added in found),
        step_key=reading.step_key,
    )


def _series_in(
    folder: str, names: Collection[str], metric: Metric, query: Query
) -> dict[tuple[str, str], Series]:
    """Return the metric's series in these files of a folder, by the file's name and the part."""
    by_format = defaultdict(list)
    for file in find_files(folder, metric.file, metric.name).files:
        if file.path[len(folder) + 1 :] in names:
            by_format[file.format].append(file.path)
    found: list[Series] = []
    for module, paths in by_format.items():
        named = [series for series in module.read(paths, query) if series.has_values]
        found += named or module.read(paths, replace(query, is_any_name=True))
    of_named_part = [series for series in found if f"/{series.part}/" in f"/{metric.name}"]
    return {(each.path[len(folder) + 1 :], each.part): each for each in of_named_part or found}


def _addition(series: Series, before: Series | None) -> Added | None:
    """Return what a series has that it did not have before."""
    length = len(series.values)
    if not length:
        return None
    shared = 0
    if before:
        shared = _shared_length(series, before)
    lowest = None
    if shared < length and series.step_key:
        lowest = series.steps[shared]
    elif shared == length:
        if before is None or length == len(before.values):
            return None
        # The file was cut back, or a seeded job is writing the very same values again.
        lowest = series.steps[-1]
    return Added(lowest, series.steps[-1], length - shared, series.step_key, series.is_figure)


def _shared_length(one: Series, other: Series) -> int:
    """Return how many values at the start of two series are the same, at the same steps."""
    shared = 0
    rows = zip(one.steps, other.steps, one.values, other.values, strict=False)
    for step, other_step, value, other_value in rows:
        is_same = value == other_value or (math.isnan(value) and math.isnan(other_value))
        if step != other_step or not is_same:
            break
        shared += 1
    return shared
