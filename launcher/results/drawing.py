"""What the user has asked a figure to show."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Drawing:
    """The keywords of `report` that shape its figures."""

    plot: str = "curves"
    x: str | None = None
    y: str | None = None
    smooth: int | None = None
    band: str | None = None
    seeds: bool = False
    width: str | int | float | None = None
