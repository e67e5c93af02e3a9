"""Folders of old runs, whose settings are in their paths, as in `old/{algo}/{task}/seed{seed}`."""

import glob
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from ...errors import SweepError
from ...loading.studies import Outside
from ...metrics.reading import Output
from ...parameters.conditions import sort_key
from ...parameters.seeds import named_like_seeds
from ...parameters.tasks import TASK_NAMES
from ...planning.settings import Measure
from ...text import count, printable
from ..sweeps import ReportJob, ReportSweep

MOST_FOLDERS = 100_000

_METHOD_KEYS = ("method", "algo", "algorithm", "agent")
_PART = re.compile(
    r"\{(?P<key>[^{}:/]+)(?::(?P<choices>[^{}/]+))?\}|(?P<star>\*+)|(?P<text>[^{}*]+)"
)
_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?")


class _Pattern:
    """A pattern finds folders, and reads the values of its keys from their paths."""

    def __init__(self, text: str) -> None:
        self.text = text.rstrip("/")
        self._parts = list(_PART.finditer(self.text))
        if "".join(part[0] for part in self._parts) != self.text:
            raise SweepError(
                f"{text} has a brace that names no key. Write it as 'old/{{task}}/seed{{seed}}'."
            )
        self.keys = list(dict.fromkeys(part["key"] for part in self._parts if part["key"]))
        self.seeds = named_like_seeds(self.keys)
        self.glob = re.sub(r"\*+", "*", "".join(map(_as_glob, self._parts)))
        self.fixed_folder = os.path.dirname(re.split(r"[{*]", self.text)[0])

    def values_by_path(self, paths: Sequence[str]) -> dict[str, dict[str, str]]:
        """Return the keys' values for each path that fits.

        If any seed is a number then all must be, so that `seed3_backup` is no further seed.
        """
        for numbers in (self.seeds, ()):
            shortest, longest = (self._regex(numbers, repeat) for repeat in ("+?", "+"))
            fitting = {}
            for path in paths:
                values = self._values(shortest, path)
                if values is None:
                    continue
                other_values = self._values(longest, path) or values
                if values != other_values:
                    raise self._ambiguous(path, values, other_values)
                fitting[path] = values
            if fitting:
                break
        return fitting

    def _values(self, regex: re.Pattern[str], path: str) -> dict[str, str] | None:
        match = regex.fullmatch(path)
        if match is None:
            return None
        return dict(zip(self.keys, match.groups(), strict=True))

    def _regex(self, numbers: Sequence[str], repeat: str) -> re.Pattern[str]:
        pieces = []
        seen: list[str] = []
        for part in self._parts:
            key = part["key"]
            if part["text"]:
                pieces.append(re.escape(part["text"]))
            elif part["star"]:
                pieces.append("[^/]*")
            elif key in seen:
                pieces.append(f"(?P=key{seen.index(key)})")
            else:
                value = f"[^/]{repeat}"
                if part["choices"]:
                    value = "|".join(map(re.escape, part["choices"].split("|")))
                elif key in numbers:
                    value = r"(?<!\d)\d+(?!\d)"
                pieces.append(f"(?P<key{len(seen)}>{value})")
                seen.append(key)
        return re.compile("".join(pieces))

    def _ambiguous(self, path: str, first: dict[str, str], second: dict[str, str]) -> SweepError:
        key = next(key for key in self.keys if first[key] != second[key])
        return SweepError(
            f"{path} fits {self.text} in two ways, since {key} may be {first[key]} or "
            f"{second[key]}. List a key's values, as in {{{key}:{second[key]}|other}}."
        )


def _as_glob(part: re.Match[str]) -> str:
    if part["text"]:
        return glob.escape(part["text"])
    return "*"


def read_folders(source: Outside) -> ReportSweep:
    """Return a job for each folder that fits the pattern."""
    pattern = _Pattern(source.path)
    folders = sorted(itertools.islice(_folders(source, pattern), MOST_FOLDERS + 1))
    if len(folders) > MOST_FOLDERS:
        raise SweepError(f"{source.path} fits more folders than the limit of {MOST_FOLDERS:,}.")
    fitting = pattern.values_by_path(folders)
    if not fitting:
        raise SweepError(
            f"no folder fits {source.folder / source.path}. A pattern names each run's folder, "
            "and not a file in it."
        )

    task_key = _first_among(TASK_NAMES, pattern.keys) or "task"
    above = os.path.dirname(pattern.fixed_folder)
    jobs = [
        ReportJob(
            id=os.path.relpath(path, above or ".") + "/",
            params=params,
            coordinates=params,
            state="done",
            output=Output(os.path.abspath(source.folder / path)),
            argv=[],
            grid="",
        )
        for path, params in ((path, _typed(values, task_key)) for path, values in fitting.items())
    ]
    jobs.sort(key=lambda job: list(map(sort_key, job.params.values())))
    if pattern.seeds:
        _refuse_repeats(jobs, pattern)
    notes = []
    others = [path for path in folders if path not in fitting]
    if others:
        example = os.path.relpath(others[0], above or ".")
        number = count(len(others), "folder")
        notes.append(printable(f"The pattern does not fit {number}, such as {example}."))
    return ReportSweep(
        name=source.name or os.path.basename(pattern.fixed_folder).strip(".") or "folders",
        jobs=jobs,
        task_key=task_key,
        good_config={},
        measure=Measure(metric=source.metric),
        origin="folders",
        method_key=_first_among(_METHOD_KEYS, pattern.keys),
        notes=notes,
    )


def _folders(source: Outside, pattern: _Pattern) -> Iterator[str]:
    for path in glob.iglob(pattern.glob, root_dir=source.folder):
        if (source.folder / path).is_dir():
            yield path


def _first_among(usual: Sequence[str], keys: Sequence[str]) -> str | None:
    return next((key for key in usual if key in keys), None)


def _typed(values: dict[str, str], task_key: str) -> dict[str, Any]:
    """Return the values with each number as a number. A task is a name, whatever it looks like."""
    params: dict[str, Any] = dict(values)
    for key, text in values.items():
        if key != task_key and text.isdecimal():
            params[key] = int(text)
        elif key != task_key and _NUMBER.fullmatch(text):
            params[key] = float(text)
    return params


def _refuse_repeats(jobs: Sequence[ReportJob], pattern: _Pattern) -> None:
    for first, second in itertools.pairwise(jobs):
        if first.params == second.params:
            raise SweepError(
                f"{first.id} and {second.id} are the same seed of the same settings, by "
                f"{pattern.text}. Narrow the pattern, move one away, or name what differs "
                "with a key such as {run}."
            )
