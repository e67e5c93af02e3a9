"""A study: several methods that are run and reported together, and the paper's files."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..errors import SweepError, suggest
from ..parameters import checks
from ..parameters.labels import read_labels
from ..parameters.metric import read_metrics
from .sweep import Sweep

APPENDIX = "appendix"

_OUTSIDE_KEYS = ("path", "name", "metric")
_WANTED_SOURCE = "a Sweep, an experiment file, a CSV file or a pattern of folders"


@dataclass(frozen=True)
class Study:
    """A study holds independent sweeps, and results from elsewhere. docs/paper.md describes it."""

    sources: Sequence[Sweep | str | os.PathLike[str] | Mapping[str, Any]]
    """Each is a `Sweep`, an experiment file, a run folder, a CSV file or a pattern of folders.

    The last two may be given as a dict of their `path`, and any of `name` and `metric`.
    """
    labels: Mapping[Any, str] = field(default_factory=dict)
    """The text to show for a sweep, method, task, metric, parameter or value, by its name."""
    outputs: Mapping[str | os.PathLike[str], Mapping[str, Any] | str | None] = field(
        default_factory=dict
    )
    """The files that `report` writes, each with the keywords of `report`, or `"appendix"`."""
    order: Sequence[Any] = ()
    """The names or labels that come first, in this order."""

    def __new__(cls, *positional: Any, **settings: Any) -> "Study":
        # This runs before `__init__`, whose TypeError for a misspelt setting would suggest no fix.
        known = [setting.name for setting in dataclasses.fields(cls)]
        for name in settings:
            if name not in known:
                raise SweepError(f"Study has no setting {name!r}. {suggest(name, known)}")
        return super().__new__(cls)

    def __post_init__(self) -> None:
        if isinstance(self.sources, Sweep | str | os.PathLike):
            object.__setattr__(self, "sources", [self.sources])
        checks.check_type("a study's sources", self.sources, list | tuple, "a list")
        if not self.sources:
            raise SweepError(f"a study needs a source: {_WANTED_SOURCE}.")
        for source in self.sources:
            _check_source(source)
        read_labels(self.labels, self.order)
        if isinstance(self.outputs, list | tuple):
            object.__setattr__(self, "outputs", dict.fromkeys(map(str, self.outputs)))
        checks.check_type("outputs", self.outputs, Mapping, "a dict of files and their options")
        for path, options in self.outputs.items():
            checks.check_type("each key of outputs", path, str | os.PathLike, "a file's path")
            if options not in (None, APPENDIX):
                wanted = f"a dict of options such as {{'last': 10}}, or {APPENDIX!r}"
                checks.check_type(f"outputs[{os.fspath(path)!r}]", options, Mapping, wanted)


def _check_source(source: Any) -> None:
    kinds = (Sweep, str, os.PathLike, Mapping)
    checks.check_type("each of a study's sources", source, kinds, _WANTED_SOURCE)
    if not isinstance(source, Mapping):
        return
    for key in source:
        if key not in _OUTSIDE_KEYS:
            advice = suggest(str(key), _OUTSIDE_KEYS)
            raise SweepError(f"results from elsewhere have no setting {key!r}. {advice}")
    wanted = "a CSV file or a pattern of folders"
    checks.check_type("the path of a study's source", source.get("path"), str | os.PathLike, wanted)
    checks.check_type("the name of a study's source", source.get("name", ""), str, "text")
    read_metrics(source.get("metric"))
