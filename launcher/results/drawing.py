"""What the user has asked a figure to show."""

import math
from dataclasses import dataclass

from ..errors import SweepError, suggest

WIDTHS = {"column": 3.25, "page": 6.75}
"""The inches of one column and of both, in the two-column styles of ICML and AISTATS."""

_OPTIONS = {
    "curves": ("x", "smooth", "band", "seeds"),
    "aggregate": ("x", "smooth", "band"),
    "parameter": ("x", "band", "seeds"),
    "heatmap": ("x", "y"),
    "intervals": (),
    "profile": (),
}
"""The options that each kind of figure takes, besides its width."""
_OVER_TRAINING = ("curves", "aggregate")
_BANDS = ("std", "sem", "ci", "range", "none")
_LEAST_INCHES = 1.5
_MOST_INCHES = 30


@dataclass(frozen=True)
class Drawing:
    """The keywords of `report` that shape its figures. They are checked as this is made."""

    plot: str = "curves"
    x: str | None = None
    y: str | None = None
    smooth: int | None = None
    band: str | None = None
    seeds: bool = False
    width: str | int | float | None = None

    def __post_init__(self) -> None:
        if self.plot not in _OPTIONS:
            raise SweepError(f"there is no --plot {self.plot}. {suggest(self.plot, _OPTIONS)}")
        for option in self.given:
            if option not in ("plot", "width", *_OPTIONS[self.plot]):
                kinds = [kind for kind, options in _OPTIONS.items() if option in options]
                raise SweepError(
                    f"--{option} does not apply to --plot {self.plot}. It is for --plot "
                    f"{' or '.join(kinds)}."
                )
        if self.plot in _OVER_TRAINING and self.x not in (None, "step", "time"):
            raise SweepError(
                f"--x {self.x}: curves are drawn against step or time. For a parameter, add "
                "--plot parameter. For another key of the steps, give --step."
            )
        if self.x is not None and self.x == self.y:
            raise SweepError(f"--x and --y are both {self.x}. Name two parameters.")
        if self.smooth is not None and self.smooth < 1:
            raise SweepError(f"--smooth must be 1 or more values, not {self.smooth}.")
        if self.band not in (None, *_BANDS):
            raise SweepError(f"there is no --band {self.band}. {suggest(str(self.band), _BANDS)}")
        if self.plot == "aggregate" and self.band not in (None, "ci", "none"):
            raise SweepError(
                f"--band {self.band} is for a mean. --plot aggregate draws an interquartile mean, "
                "whose band is ci or none."
            )
        _read_width(self.width)

    @property
    def given(self) -> list[str]:
        """The names of the keywords that are not at their defaults."""
        return [name for name, value in vars(self).items() if value != getattr(Drawing, name)]

    @property
    def is_timed(self) -> bool:
        """Whether wall time runs along the axis."""
        return self.plot in _OVER_TRAINING and self.x == "time"

    @property
    def inches(self) -> float | None:
        """The figure's width, if the user has chosen it."""
        return _read_width(self.width)


def _read_width(given: str | float | None) -> float | None:
    if given is None:
        return None
    if given in WIDTHS:
        return WIDTHS[str(given)]
    try:
        inches = float(str(given).removesuffix("in"))
    except ValueError:
        inches = math.nan
    if not _LEAST_INCHES <= inches <= _MOST_INCHES:
        raise SweepError(
            f"--width must be column, page, or from {_LEAST_INCHES} to {_MOST_INCHES} inches, "
            f"not {given}."
        )
    return inches
