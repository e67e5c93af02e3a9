"""The sweep launcher. An experiment file needs only `Sweep`."""

from .errors import SweepError
from .planning.sweep import Sweep

__all__ = ["Sweep", "SweepError"]
