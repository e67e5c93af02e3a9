"""The present settings of a search's parameters, which tuning tries before any draw."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ..parameters.jobs import Job, Parameters, Renderer
from ..text import value_text
from ..tuning.distributions import as_drawn
from ..tuning.settings import read_tune
from ..tuning.when import inactive_keys, read_whens
from .axes import Point
from .rules import GoodConfig
from .sweep import Sweep

Settings = dict[str, dict[str, Any]]
"""For each task, as text, this has each searched parameter's value, or None if it is unknown."""


class Sources(NamedTuple):
    """These give present settings from outside the experiment."""

    recorded: Mapping[str, Mapping[str, Any]]
    """An earlier launch found these. They stand, so that no edit takes away a candidate."""
    script_default: Callable[[str], Any]
    """This returns the script's default for a parameter, or None if that is unknown."""


class Present:
    """This finds what each task would run with if nothing were searched."""

    def __init__(self, sweep: Sweep, renderer: Renderer, sources: Sources) -> None:
        self._sweep = sweep
        self._renderer = renderer
        self._sources = sources
        self._good_config = GoodConfig(sweep, renderer, tuned_keys=())
        self._written = renderer.parameters({**sweep.defaults, **sweep.base}, "base")
        self.settings: Settings = {}
        self._allowed: Settings = {}

    def points(self, jobs: Iterable[Job], drawn_keys: Sequence[str]) -> list[Point]:
        """Return each point of these jobs' grid, with the present settings in place of a draw.

        There is none for a task unless every value is known and is one that `search` allows.
        """
        points: dict[tuple[int, ...], Point] = {}
        draws = set()
        # Seeds are numbered in the grid's order, so that all candidates start on the same one.
        for job in sorted(jobs, key=lambda job: job.position):
            place = tuple(each for each in job.point if each.key not in drawn_keys)
            # The renderer makes one object for each value, so objects tell places apart.
            identity = tuple(map(id, place))
            if identity not in points:
                draw = self._as_draw(self._task_of(job), job.params, drawn_keys)
                draws.add(tuple(map(id, draw)))
                points[identity] = draw and place + draw
        if read_tune(self._sweep.tune).across_tasks and len(draws) > 1:
            return []
        return [point for point in points.values() if point]

    def _task_of(self, job: Job) -> str:
        """Return a job's task as text, once its present settings have been looked up."""
        task = value_text(job.params.get(self._sweep.good_config_key, ""))
        if task not in self.settings:
            of_task = self._good_config.for_job({each.key: each for each in job.parameters})
            self.settings[task] = {
                key: self._value(task, key, self._written | of_task) for key in self._sweep.search
            }
            self._allowed[task] = {
                key: as_drawn(key, self._sweep.search[key], value)
                for key, value in self.settings[task].items()
            }
        return task

    def _value(self, task: str, key: str, written: Parameters) -> Any:
        recorded = self._sources.recorded.get(task, {})
        if key in recorded:
            return recorded[key]
        if key in written and written[key].value is not None:
            return written[key].value
        return self._sources.script_default(key)

    def _as_draw(self, task: str, params: Mapping[str, Any], drawn_keys: Sequence[str]) -> Point:
        """Return a task's present settings as if they had been drawn, or () if they cannot be."""
        search = self._sweep.search
        values = {key: self._allowed[task][key] for key in drawn_keys}
        known = {**params, **{key: self.settings[task][key] for key in drawn_keys}}
        needed = values.keys() - inactive_keys(read_whens(search), known)
        if any(values[key] is None for key in needed):
            return ()
        return tuple(
            self._renderer.parameter(key, value, "search")
            for key, value in values.items()
            if key in needed
        )
