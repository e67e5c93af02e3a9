"""`--hosts`: the machines that a sweep runs on, by name or from a file."""

import os
import re
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from ..errors import SweepError, suggest
from . import checks

# No leading dash, colon or slash, so that neither ssh nor rsync can take a name for anything else.
_NAME = re.compile(r"(\w[\w.-]{0,60}@)?\w[\w.-]{0,150}", re.ASCII)
_FILE_ENDINGS = (".yaml", ".yml", ".json", ".txt")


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
            checks.check_text(setting, getattr(self, setting) or "")
        if self.slots is not None:
            checks.check_count("slots", self.slots)
        if self.gpus is not None:
            object.__setattr__(self, "gpus", checks.gpu_names("gpus", self.gpus))
        checks.check_mapping("env", self.env)
        checks.check_env(self.env, ())
        object.__setattr__(self, "env", {name: str(value) for name, value in self.env.items()})


def read_hosts(text: str) -> list[Host]:
    if "/" in text or text.lower().endswith(_FILE_ENDINGS) or os.path.isfile(text):
        hosts = _read_file(Path(text))
    else:
        hosts = [Host(name) for name in _split(text)]
    if not hosts:
        raise SweepError(f"--hosts {text} names no host. Write --hosts gpu1,gpu2.")
    names = [host.name for host in hosts]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise SweepError(f"--hosts names {repeated} twice. To give it more jobs, raise its slots.")
    return hosts


def _split(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _read_file(path: Path) -> list[Host]:
    from .documents import DocumentError, read_document, read_text  # yaml is slow to import

    bare = re.sub(r"#.*", "", read_text(path))
    is_yaml = re.search(r"""[:\[{"']|^\s*-""", bare, re.MULTILINE)
    document = read_document(path) if is_yaml else _split(bare)
    if not isinstance(document, dict | list):
        document = [document]
    lines = getattr(document, "lines", {})
    hosts = []
    for name in document:
        settings = document[name] if isinstance(document, dict) else None
        try:
            hosts.append(_host(name, settings))
        except DocumentError as error:
            raise error.in_file(path) from None
        except SweepError as error:
            raise DocumentError(lines.get(name) if lines else None, str(error)).in_file(
                path
            ) from None
    return hosts


def _host(name: Any, settings: Any) -> Host:
    from .documents import DocumentError

    if isinstance(name, list | dict):
        raise SweepError("give each host's settings under its name, as in `gpu1: {slots: 4}`.")
    settings = {} if settings is None else settings
    checks.check_type(str(name), settings, dict, "its settings, such as {slots: 4}")
    known = [setting.name for setting in fields(Host)[1:]]
    for key in settings:
        if key not in known:
            problem = f"a host has no setting {key!r}. {suggest(str(key), known)}"
            raise DocumentError(settings.lines[key], problem)
    return Host(str(name), **settings)
