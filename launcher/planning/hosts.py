"""A machine that is reached over ssh, and its settings."""

import re
from dataclasses import dataclass, field

from ..errors import SweepError
from ..parameters import checks

# No leading dash, colon or slash, so that neither ssh nor rsync can take a name for anything else.
_NAME = re.compile(r"(\w[\w.-]{0,60}@)?\w[\w.-]{0,150}", re.ASCII)


@dataclass(frozen=True)
class Host:
    name: str
    """What `ssh` is given."""
    directory: str | None = None
    """Default: the same path as here."""
    python: str | None = None
    """Default: the same path as here, or else `python3`."""
    gpus: list[str] | None = None
    slots: int | None = None
    env: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not _NAME.fullmatch(self.name):
            raise SweepError(
                f"{self.name!r:.80} is not a host's name. Write gpu1 or me@gpu1, and put ports "
                "and other options in ~/.ssh/config."
            )
        for setting in ("directory", "python"):
            checks.check_type(setting, getattr(self, setting), str | None, "a path")
            checks.passable(setting, getattr(self, setting) or "")
        if self.slots is not None:
            checks.worker_count("slots", self.slots)
        if self.gpus is not None:
            object.__setattr__(self, "gpus", checks.gpu_names("gpus", self.gpus))
        checks.variables("env", self.env)
        object.__setattr__(self, "env", {name: str(value) for name, value in self.env.items()})
