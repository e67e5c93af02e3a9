"""Finding the series that a metric's name means, among all the files of one job."""

import itertools
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ..errors import SweepError
from ..parameters.metric import Metric
from ..store.job_folders import without_kept
from ..text import near_path
from .chains import FileAge
from .discovery import MetricFile
from .formats import arrays, headerless
from .series import Query, Series, name_in_store


def find_series(
    files: Sequence[MetricFile],
    ages: Mapping[str, FileAge],
    query: Query,
    metric: Metric,
    job_dir: str,
) -> tuple[str, list[Series], list[Series]]:
    """Return the key that the name is taken for, its series, and those of any other meaning."""
    found = _series_by_key(files, ages, query, job_dir)
    if not found:
        unnamed = [file for file in files if metric.file or _is_array_of(file, query.key, job_dir)]
        series = list(_read_series(unnamed, ages, replace(query, is_any_name=True)))
        found = {metric.name: series}
    if metric.step_key:
        found = _with_named_step(found, metric)
    key, matching = _first_curve(found)
    others = [series for other in found.values() if other is not matching for series in other]
    return key, matching, others


def _series_by_key(
    files: Sequence[MetricFile], ages: Mapping[str, FileAge], query: Query, job_dir: str
) -> dict[str, list[Series]]:
    """Return the series for each meaning of the metric's name that has any, the plainest first."""
    found: dict[str, list[Series]] = {}
    for qualifier, key in _meanings(query.key):
        candidates = files
        if found:  # then it is enough to look where the path leads, and not in every file again
            candidates = [file for file in files if qualifier in _path_names(file.path, job_dir)]
        if not candidates:
            continue
        matching = [
            series
            for series in _read_series(candidates, ages, query.with_key(key))
            if not qualifier or qualifier in qualifiers_of(series, job_dir)
        ]
        # In a train.csv that has the parts `train` and `eval`, `train/score` means the part.
        with_part = {series.path for series in matching if qualifier in _part_names(series)}
        matching = [s for s in matching if qualifier in _part_names(s) or s.path not in with_part]
        if any(series.has_values for series in matching):
            matching = _without_bare_lists(matching, candidates)
            found[key] = _without_longer_names(_without_old_figures(matching), query.key)
    return found


def _without_bare_lists(all_series: list[Series], files: Sequence[MetricFile]) -> list[Series]:
    """Leave out lists of numbers with no steps, if a log has the metric's curve.

    Such a list, as in `return.npy`, may as well hold the episodes of one evaluation.
    """
    lists = {file.path for file in files if file.format in (arrays, headerless)}
    logged = [series for series in all_series if series.path not in lists or series.step_key]
    if any(each.is_curve for each in logged):
        return logged
    return all_series


def _without_longer_names(all_series: list[Series], name: str) -> list[Series]:
    """Leave out a store's `train/score` if the metric is `score`, and the store has that too."""
    names = [name_in_store(series.path) for series in all_series]
    if name not in names:
        return all_series
    pairs = zip(all_series, names, strict=True)
    return [series for series, stored in pairs if stored in (None, name)]


def _without_old_figures(all_series: Sequence[Series]) -> list[Series]:
    """Leave out the kept copies of a file that only ever holds the latest figure."""
    figures = {series.path for series in all_series if series.is_figure}
    replaced = {
        path
        for path in figures
        if path.endswith(".json") and without_kept(path) in figures - {path}
    }
    return [series for series in all_series if series.path not in replaced]


def _is_array_of(file: MetricFile, name: str, job_dir: str) -> bool:
    """Say whether a file's arrays may go by this name. TD3's results/RUN.npy goes by `results`."""
    path = without_kept(file.path)[len(job_dir) :]
    if path.endswith(".npy"):
        return path.endswith(f"/{name}.npy") or os.path.dirname(path).endswith(f"/{name}")
    return path.endswith(".npz")


def _with_named_step(found: dict[str, list[Series]], metric: Metric) -> dict[str, list[Series]]:
    """Keep the series that have the step that the user named, or else those that name none."""
    curves = [series for group in found.values() for series in group if series.is_curve]
    lacking = [series for series in curves if series.has_named_step is False]
    wanted = None
    if any(series.has_named_step for series in curves):
        wanted = True
    elif lacking:
        path = near_path(lacking[0].path)
        raise SweepError(f"{path} has {metric.name}, but not the step {metric.step_key!r}.")
    return {
        key: [each for each in group if each.has_named_step is wanted or not each.has_values]
        for key, group in found.items()
    }


def _first_curve(found: dict[str, list[Series]]) -> tuple[str, list[Series]]:
    """Return the first meaning that has a curve, with the lone figures of those before it."""
    figures: list[Series] = []
    for key, group in found.items():
        if any(each.is_curve for each in group):
            group += figures
            return key, group
        figures += group
    return next(iter(found.items()))


def _meanings(name: str) -> Iterator[tuple[str, str]]:
    """Yield each way to read a metric's name as a qualifier and a key.

    `eval/score` is that key, or else `score` in a folder, file or part called `eval`.
    """
    yield "", name
    for index, character in enumerate(name):
        if character == "/":
            yield name[:index], name[index + 1 :]


def qualifiers_of(series: Series, job_dir: str) -> list[str]:
    """Return the names that can qualify a series' key, shortest first.

    They are its part, and each stretch of its path, with and without the file's ending.
    """
    return _part_names(series) + _path_names(series.path, job_dir)


def _part_names(series: Series) -> list[str]:
    """Return the names that select a series' part, such as `eval` and `eval/level=hard`."""
    if not series.part:
        return []
    return list(itertools.accumulate(series.part.split("/"), "{}/{}".format))


def _path_names(path: str, job_dir: str) -> list[str]:
    *folders, file_name = relative_path(without_kept(path), job_dir).split("/")
    qualifiers = []
    for name in (file_name.partition(".")[0], file_name):
        parts = [*folders, name]
        for start, end in itertools.combinations(range(len(parts) + 1), 2):
            qualifiers.append("/".join(parts[start:end]))
    return sorted(qualifiers, key=lambda qualifier: qualifier.count("/"))


def _read_series(
    files: Sequence[MetricFile], ages: Mapping[str, FileAge], query: Query
) -> Iterator[Series]:
    """Yield the metric's series. A format gets its files together, since it may merge some."""
    batches = defaultdict(list)
    for file in files:
        batches[file.format, ages[file.path].is_from_last_attempt].append(file.path)
    for (module, is_from_last_attempt), paths in batches.items():
        is_whole = query.is_whole and is_from_last_attempt
        try:
            yield from module.read(paths, replace(query, is_whole=is_whole))
        except FileNotFoundError:  # a running job has cleared its folder
            continue


def relative_path(path: str, job_dir: str) -> str:
    """Return a file's path within its job's folder."""
    return path[len(job_dir) + 1 :]
