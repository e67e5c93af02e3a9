"""`ablate`: named variants of every job, beside the unchanged one."""

from ..errors import SweepError
from ..parameters.jobs import Parameter, Parameters, Renderer
from ..parameters.overrides import Overrides
from ..parameters.values import Value
from .axes import Point
from .binding import Upstream
from .sweep import FULL, Sweep


class Variants:
    """This gives each variant its values, and a coordinate that holds its name.

    The coordinate has no arguments. So the program never sees it, and it is no part of an id.
    """

    def __init__(
        self, sweep: Sweep, overrides: Overrides, renderer: Renderer, continued: Upstream | None
    ) -> None:
        """A variant keeps the values that it had in a `continued` stage, unless it sets its own."""
        self.key: str | None = None
        """The key of the coordinate, or None if the sweep has no variants."""
        self._parameters: dict[str, Parameters] = {}
        if not sweep.ablate:
            return
        key = self.key = _free_key(sweep)
        if key in overrides:
            raise SweepError(f"{key} names one of ablate's variants. Choose one with --where.")
        for name, values in {FULL: {}, **sweep.ablate}.items():
            parameters = renderer.parameters(values, f"ablate[{name!r}]")
            if continued:
                kept = continued.variants.get(name, {})
                parameters = renderer.parameters(kept, f"ablate[{name!r}]") | parameters
            unpinned = {key: value for key, value in parameters.items() if key not in overrides}
            self._parameters[name] = unpinned | {key: Parameter(key, name, (), b"", "")}

    def parameters(self, name: str) -> Parameters:
        """Return a variant's parameters, with the one that names it."""
        return self._parameters[name]

    def values(self) -> dict[str, dict[str, Value]]:
        """Return the values that each variant changes, by its name."""
        return {
            name: {key: each.value for key, each in parameters.items() if key != self.key}
            for name, parameters in self._parameters.items()
        }

    def point(self, point: Point, name: str) -> Point:
        """Return a variant's point, given the point of the unchanged job."""
        assert self.key
        changed = self._parameters[name]
        on_axes = [changed.get(old.key, old) for old in point if old.key != self.key]
        return (*on_axes, changed[self.key])


def _free_key(sweep: Sweep) -> str:
    """Return the key for the variants' names, which must not be one of the sweep's parameters."""
    taken = {*sweep.base, *sweep.exclusive, *sweep.aligned, *sweep.search, *sweep.templates}
    taken.update(*sweep.good_config.values(), *sweep.ablate.values())
    for grid in sweep.grids:
        taken.update(*grid.values())
    return next(key for key in ("variant", "ablation", "ablate.variant") if key not in taken)
