"""A machine that is reached over ssh, and its settings."""

import re
from dataclasses import dataclass, field

from ..errors import SweepError
from ..parameters import checks

# A name has no colon, no slash and no leading dash, so that neither ssh nor rsync can take it for
# anything else.
_NAME = re.compile(r"(\w[\w.-]{0,60}@)?\w[\w.-]{0,150}", re.ASCII)


@dataclass(frozen=True)
class Host:
    """A host is one machine of `--hosts`, with the settings that a hosts file may give it."""

    name: str
    """The name that `ssh` is given, such as gpu1 or me@gpu1."""
    directory: str | None = None
    """The folder where jobs run on the host. The default is the same path as on this machine."""
    python: str | None = None
    """The host's interpreter. The default is the same path as on this machine, or `python3`."""
    gpus: list[str] | None = None
    slots: int | None = None
    env: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not _NAME.fullmatch(self.name):
            raise SweepError(
                f"{self.name!r:.80} is not a host's name. Write gpu1 or me@gpu1, and put ports "
                "and other options in ~/.ssh/config."
            )
        for setting, path in (("directory", self.directory), ("python", self.python)):
            checks.check_type(setting, path, str | None, "a path")
            checks.passable(setting, path or "")
        if self.slots is not None:
            checks.worker_count("slots", self.slots)
        if self.gpus is not None:
            object.__setattr__(self, "gpus", checks.gpu_names("gpus", self.gpus))
        checks.variables("env", self.env)
        object.__setattr__(self, "env", {name: str(value) for name, value in self.env.items()})
