"""Which setting a job's parameter comes from, and so which of two overlapping ones it gets."""

import enum
from collections.abc import Collection, Mapping
from typing import NamedTuple

from ..parameters.jobs import Parameter, Parameters
from ..parameters.overrides import Overrides
from .nesting import Rank, overlaps
from .replacements import Replacements
from .sweep import Sweep


class Layer(enum.IntEnum):
    """A layer is a source of values. Each overrides the ones before it."""

    BASE = enum.auto()
    GOOD_CONFIG_UNDER_WINNER = enum.auto()
    WINNER = enum.auto()
    AXIS = enum.auto()
    TEMPLATES = enum.auto()
    GRIDS = enum.auto()
    GOOD_CONFIG = enum.auto()
    SEARCH = enum.auto()
    REFINE = enum.auto()
    ABLATE = enum.auto()
    SET = enum.auto()


class Layers(NamedTuple):
    """These are the layers that differ from job to job."""

    coordinates: Parameters
    task_settings: Parameters
    """The parameters from `good_config`."""
    pinned: Parameters
    """The parameters from `ablate` and `--set`."""
    ruled_keys: Collection[str] = ()
    """The keys that `templates` or `refine` has set."""


class Precedence:
    """This finds the layers of the parameters of one sweep's jobs."""

    def __init__(
        self,
        sweep: Sweep,
        overrides: Overrides,
        winners: Mapping[str, str],
        replacements: Replacements,
    ) -> None:
        """`winners` has the placeholder of each parameter that is taken from a winner."""
        self._sweep = sweep
        self._overrides = overrides
        self._winners = winners
        self._replacements = replacements

    def of_job(self, layers: Layers) -> Rank:
        """Return a function that gives the layer of each of a job's parameters."""
        coordinates, task_settings, pinned, ruled_keys = layers

        def layer(parameter: Parameter) -> Layer:
            key = parameter.key
            if key in self._overrides:
                return Layer.SET
            if key in pinned:
                return Layer.ABLATE
            is_fixed = key in coordinates or key in task_settings
            if key in self._sweep.templates and not is_fixed:
                return Layer.TEMPLATES
            if key in ruled_keys:
                return Layer.REFINE
            if key in task_settings:
                return self._good_config_layer(key)
            if key in coordinates:
                return self._axis_layer(parameter)
            if key in self._winners:
                return Layer.WINNER
            return Layer.BASE

        return layer

    def _good_config_layer(self, key: str) -> Layer:
        # `good_config` overrides an axis, and an axis a winner, yet a winner overrides it.
        if any(key in (each.outer, each.inner) for each in overlaps((key, *self._winners))):
            return Layer.GOOD_CONFIG_UNDER_WINNER
        return Layer.GOOD_CONFIG

    def _axis_layer(self, parameter: Parameter) -> Layer:
        if parameter.key in self._sweep.search:
            return Layer.SEARCH
        if self._replacements.is_from_grids(parameter):
            return Layer.GRIDS
        return Layer.AXIS
